#pragma once

#include <filesystem>

namespace scons_mlir {

/// The folder of the executable or the shared library that this code is in. Empty if that is gone.
std::filesystem::path ownFolder();

} // namespace scons_mlir
