#pragma once

#include <string>
#include <string_view>

namespace scons_mlir::text {

/// Unicode's normalisation form C, by Unicode 9 as in the `tokenizers` library.
std::string toNfc(std::string_view text);

} // namespace scons_mlir::text
