#pragma once

#include "scons_mlir/device.h"

namespace scons_mlir::cuda {

/// Whether a kernel may have written memory that the host reads without a copy.
extern bool hostSharesMemory;

/// Zeroed pages of the host that no other buffer shares. Registering any part registers them all.
device::Address allocatePages(size_t bytes);
void releasePages(device::Address address) noexcept;

/// Whether the address is in the runtime's memory, which is then made visible to the device, or in
/// memory that the program has registered.
bool makeKnownVisible(device::Address address);
/// Where the first such memory after this address starts.
device::Address nextKnown(device::Address address);
/// False if other code in the process has registered some of it.
bool tryToRegister(device::Address start, size_t bytes, bool isWritable);

} // namespace scons_mlir::cuda
