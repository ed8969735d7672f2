#pragma once

#include <bit>
#include <cstdint>
#include <vector>

namespace scons_mlir::text {

struct Merge {
  uint32_t rank;
  int32_t result;
};

/// Finds the merge of two token ids. It is one flat hash table, because allocating a node for each
/// of tens of thousands of merges delays every start of the program.
class MergeTable {
public:
  explicit MergeTable(size_t capacity = 0) : slots(std::bit_ceil(2 * capacity + 1)) {}

  void set(int32_t left, int32_t right, Merge merge) {
    slots[slotOf(left, right)] = {left, right, merge};
  }

  const Merge *find(int32_t left, int32_t right) const {
    const Slot &slot = slots[slotOf(left, right)];
    return slot.isFree() ? nullptr : &slot.merge;
  }

private:
  struct Slot {
    int32_t left = -1;
    int32_t right = -1;
    Merge merge{};

    bool isFree() const { return left < 0; }
  };

  /// The pair's slot, or the free one where it belongs.
  size_t slotOf(int32_t left, int32_t right) const {
    constexpr uint64_t goldenRatio = 0x9E3779B97F4A7C15; // Spreads neighbouring ids apart.
    for (size_t i = (uint64_t(left) << 24 ^ right) * goldenRatio >> 32;; ++i) {
      i &= slots.size() - 1;
      if (slots[i].isFree() || (slots[i].left == left && slots[i].right == right))
        return i;
    }
  }

  std::vector<Slot> slots;
};

} // namespace scons_mlir::text
