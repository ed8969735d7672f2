#pragma once

#include "scons_mlir/program.h"

/// The device's memory, for the runtime and for the generated program.
namespace scons_mlir::memory {

/// Zeroed, and given back to the device with its last copy.
Buffer allocate(size_t bytes);

/// The array where kernels can read it: a copy, or the array itself.
Buffer place(const Array &array);

/// Takes back what the program allocated in its last call and did not release, such as results.
void endResults();

} // namespace scons_mlir::memory
