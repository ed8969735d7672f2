#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

/// What a back end supplies. Work is done in the order of the calls; only `download` and
/// `synchronize` wait for it.
namespace scons_mlir::device {

using Address = uint64_t;

/// Whether kernels can read the host's memory as it is, so that weights need no copy.
extern const bool readsHostMemory;

/// The driver library to load in place of the installed one. Set it before `start`.
inline std::string driverPath;

/// Starts the device. Throws an Error if there is none.
void start();
std::string name();

/// Zeroed, and aligned to at least 256 bytes. `bytes` is not 0.
Address allocate(size_t bytes);
void release(Address address, size_t bytes) noexcept;

/// The source may be reused as soon as this returns.
void upload(Address to, const void *from, size_t bytes);
void download(void *to, Address from, size_t bytes);
void synchronize();

} // namespace scons_mlir::device
