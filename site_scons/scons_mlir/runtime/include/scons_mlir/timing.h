#pragma once

#include "scons_mlir/device.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace scons_mlir {

inline double secondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// The seconds that `work` takes, with what it queues on the device.
template <typename Work> double secondsOf(Work work) {
  device::synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  device::synchronize();
  return secondsSince(start);
}

/// Of `runs` runs by the device's clock, after two that warm up: a GPU records the second.
template <typename Work> double medianSecondsOf(int64_t runs, Work work) {
  work();
  work();
  std::vector<double> seconds;
  for (int64_t run = 0; run < runs; ++run)
    seconds.push_back(device::secondsOf(work));
  return median(seconds);
}

} // namespace scons_mlir
