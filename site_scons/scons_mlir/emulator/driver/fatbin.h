#pragma once

#include <string>

namespace emulator {

/// The PTX of what cuModuleLoadData is given: a fatbin, or the text itself.
std::string ptxOf(const void *image);

} // namespace emulator
