#pragma once

#include <string>
#include <string_view>

namespace scons_mlir::text {

/// Rewrites a regular expression for Oniguruma, the engine that tokenizer files are written for, so
/// that PCRE2 finds the same matches. Throws an Error on syntax that the two may read differently.
std::string translateOniguruma(std::string_view regex);

} // namespace scons_mlir::text
