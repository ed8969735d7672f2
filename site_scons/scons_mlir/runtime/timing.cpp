#include "scons_mlir/timing.h"

namespace scons_mlir {

double secondsSince(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

double secondsOf(const device::Work &work) {
  device::synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  device::synchronize();
  return secondsSince(start);
}

double medianSecondsOf(int64_t runs, const device::Work &work) {
  work();
  work();
  std::vector<double> seconds;
  for (int64_t run = 0; run < runs; ++run)
    seconds.push_back(device::secondsOf(work));
  return median(seconds);
}

} // namespace scons_mlir
