#pragma once

#include "scons_mlir/device.h"

#include <span>

/// Defined for code from the user's own chain, whose kernels may get any memory of the host.
extern "C" [[gnu::weak]] const char sconsMlirOwnChain;

namespace scons_mlir::cuda {

/// While it lives, a kernel can reach the host memory that these parameters point into.
class Exposure {
public:
  Exposure() = default;
  Exposure(const Exposure &) = delete;
  ~Exposure();

  void add(std::span<void *> parameters);

private:
  std::vector<device::Address> registered;
};

} // namespace scons_mlir::cuda
