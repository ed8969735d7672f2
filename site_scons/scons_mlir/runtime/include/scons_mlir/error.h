#pragma once

#include <sstream>
#include <stdexcept>

namespace scons_mlir {

/// A fault that the user can mend. The message names the cause and the next step.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// Throws an Error whose message is the parts, one after another.
template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

} // namespace scons_mlir
