#pragma once

#include <map>
#include <string>

namespace scons_mlir {

/// The most that the device does in a second, by plain loops that no schedule has touched. Each is
/// a median, as the times that they are compared with are.
struct Peaks {
  /// Read from memory that no cache holds.
  double bytes;
  /// By the type that is multiplied. A fused multiply-add counts as two.
  std::map<std::string, double> operations;
};

/// From a back end's peaks.cpp, if it has one.
[[gnu::weak]] Peaks measurePeaks();

} // namespace scons_mlir
