// For a program that has the user's own chain and main, and only our functions of the gpu dialect.

#include <cstdio>
#include <cstdlib>
#include <exception>

extern "C" const char sconsMlirOwnChain = 1;

namespace {

/// The caller expects no exception. This C++ library is private, so the program keeps its handler.
[[noreturn]] void reportError() {
  try {
    if (const std::exception_ptr error = std::current_exception())
      std::rethrow_exception(error);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    std::fflush(nullptr);
    std::_Exit(1);
  }
  std::abort();
}

[[maybe_unused]] const std::terminate_handler earlier = std::set_terminate(reportError);

} // namespace
