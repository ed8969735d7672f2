// The wgmma that a warp has issued and not yet waited for.
//
// Each is computed when it is issued, but its registers get only placeholders, which are signalling
// NaNs that say where the sums are kept. A move copies a placeholder, a later wgmma looks through
// it, and the wait replaces it in whichever registers it has reached. Any other use gives NaN.
#pragma once

#include "kernel.h"

namespace emulator {

/// The unit in which wgmma reads shared memory.
struct Chunk {
  u32 words[4];
};

struct PendingProduct {
  u32 group;
  u64 phase;                ///< Of a watched launch, when it was issued.
  std::vector<float> sums;  ///< For each register, and then each lane.
  std::vector<u32> offsets; ///< Of the chunks that it has read.
  std::vector<Chunk> chunks;
};

class ProductsInFlight {
public:
  bool hasFence = false;

  void reset();
  /// It has room for its sums, and has read nothing yet.
  PendingProduct &issue(const Warp &warp, u32 registerCount);
  /// The lanes that an accumulator of the last product stands for.
  const float *lookThrough(const u32 *accumulator) const;
  /// For one register of the last product.
  void writePlaceholder(u32 *accumulator, u32 position) const;
  void commit() { ++committedGroups; }
  /// Completes all but this many of the latest groups.
  void await(Warp &warp, u64 groupsLeft);

private:
  struct Held {
    const PendingProduct *product = nullptr;
    const float *sums = nullptr;
  };

  Held heldBy(const u32 *words, u32 stride, u32 productCount) const;

  /// From the oldest on. Those after `count` are kept for their memory.
  std::vector<PendingProduct> products;
  u32 count = 0, firstSerial = 0, committedGroups = 0;
};

} // namespace emulator
