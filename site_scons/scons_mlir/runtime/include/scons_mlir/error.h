#pragma once

#include <sstream>
#include <stdexcept>

namespace scons_mlir {

/// A fault that the user can mend. The message names the cause and the next step.
class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

/// A check in the model has failed, such as that of an index.
struct FailedCheck : Error {
  using Error::Error;
};

/// A file of weights was overwritten while in use. Load the weights again.
struct ChangedWeights : Error {
  using Error::Error;
};

/// Throws an Error whose message is the parts, one after another.
template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Error(message.str());
}

/// Does `work`, and puts `subject` in front of the message of an Error that it throws.
template <typename Work> auto concerning(const std::string &subject, Work work) {
  try {
    return work();
  } catch (const Error &error) {
    fail(subject, ": ", error.what());
  }
}

} // namespace scons_mlir
