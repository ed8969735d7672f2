// What the environment asks of a run.
#pragma once

#include "driver.h"

namespace emulator {

/// All but the first run a warp's lanes one at a time.
enum class Order { Together, Forward, Reverse, Shuffle };

struct Settings {
  /// Of a grid's blocks, a block's warps and a warp's lanes.
  Order order;
  u64 seed;
  /// Whether each access goes to watch.cpp.
  bool watches;
  u64 memoryBytes;
};

extern Settings settings;

/// Refuses a value that it does not understand.
void readSettings();

} // namespace emulator
