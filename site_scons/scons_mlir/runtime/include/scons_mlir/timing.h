#pragma once

#include "scons_mlir/device.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace scons_mlir {

/// The seconds that `work` takes, with what it queues on the device.
template <typename Work> double secondsOf(Work work) {
  device::synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  device::synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Of `runs` timed runs, after one that warms up.
template <typename Work> double medianSecondsOf(int64_t runs, Work work) {
  work();
  std::vector<double> seconds;
  for (int64_t run = 0; run < runs; ++run)
    seconds.push_back(secondsOf(work));
  std::sort(seconds.begin(), seconds.end());
  return (seconds[(runs - 1) / 2] + seconds[runs / 2]) / 2;
}

} // namespace scons_mlir
