#pragma once

#include "scons_mlir/device.h"

#include <algorithm>
#include <chrono>
#include <vector>

namespace scons_mlir {

double secondsSince(std::chrono::steady_clock::time_point start);

double median(std::vector<double> values);

/// The seconds that `work` takes, with what it queues on the device.
double secondsOf(const device::Work &work);

/// Of `runs` runs by the device's clock, after two that warm up: a GPU records the second.
double medianSecondsOf(int64_t runs, const device::Work &work);

} // namespace scons_mlir
