#pragma once

#include "scons_mlir/array.h"

namespace scons_mlir {

/// Reads a .npy file, or maps a raw file of exactly the type's size.
/// NumPy has no bf16: such a file holds float32, or the 2-byte values that ml_dtypes saves.
Array readArray(const std::string &path, const Type &expected);

/// Whether `readArray` has read this file, by any name.
bool wasRead(const std::string &path);

/// Writes the whole file or none of it. bf16 is widened to float32.
void writeNpy(const std::string &path, const Array &array);

} // namespace scons_mlir
