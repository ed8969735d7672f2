#pragma once

#include "scons_mlir/json.h"

namespace scons_mlir::text {

/// A string of exactly one character.
const std::string &characterOf(const Json &value);

/// The steps of a tokenizer's `section`, in order, with every Sequence opened. `listName` is what a
/// Sequence calls its steps there.
std::vector<const Json *> stepsOf(const Json &file, std::string_view section,
                                  std::string_view listName);

/// Throws an Error which says that `feature` is not covered, and what is.
[[noreturn]] void refuse(std::string_view feature, std::string_view name, std::string_view covered);

} // namespace scons_mlir::text
