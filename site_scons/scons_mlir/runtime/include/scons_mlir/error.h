#pragma once

#include <memory>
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

namespace detail {

/// Anything that a stream prints. Code for a stream in each message would be slow to compile.
struct Printable {
  Printable(const char *text)
      : value(text),
        print([](std::ostream &to, const void *text) { to << static_cast<const char *>(text); }) {}
  /// The casts are C's, as T may be a function such as std::hex.
  template <typename T>
  Printable(const T &given)
      : value((const void *)std::addressof(given)),
        print([](std::ostream &to, const void *given) { to << *(const T *)given; }) {}

  const void *value;
  void (*print)(std::ostream &, const void *);
};

[[gnu::noinline]] inline std::string join(std::initializer_list<Printable> parts) {
  std::ostringstream text;
  for (const Printable &part : parts)
    part.print(text, part.value);
  return text.str();
}

[[noreturn, gnu::noinline]] inline void raise(std::initializer_list<Printable> parts) {
  throw Error(join(parts));
}

} // namespace detail

/// The parts, one after another.
template <typename... Parts> std::string joined(const Parts &...parts) {
  return detail::join({parts...});
}

/// Throws an Error whose message is the parts, one after another.
template <typename... Parts> [[noreturn]] void fail(const Parts &...parts) {
  detail::raise({parts...});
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
