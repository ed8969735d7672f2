#pragma once

#include "scons_mlir/device.h"

namespace scons_mlir::cuda {

/// Whether a kernel may have written memory that the host reads without a copy.
extern bool hostSharesMemory;

/// Zeroed pages of the host that no other buffer shares. Registering any part registers them all.
device::Address allocatePages(size_t bytes);
void releasePages(device::Address address) noexcept;

} // namespace scons_mlir::cuda
