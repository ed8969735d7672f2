// What the environment asks of a run.
#pragma once

#include "driver.h"

#pragma GCC visibility push(hidden)

namespace emulator {

enum class Order { Forward, Reverse, Shuffle };

struct Settings {
  /// Of a grid's blocks, a block's warps and a warp's lanes.
  Order order;
  u64 seed;
  /// Whether kernels run in the form that reports each access to watch.cpp.
  bool watches;
  u64 memoryBytes;
};

extern Settings settings;

/// Refuses a value that it does not understand.
void readSettings();

} // namespace emulator

#pragma GCC visibility pop
