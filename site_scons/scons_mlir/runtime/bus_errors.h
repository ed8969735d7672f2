#pragma once

#include <atomic>
#include <string_view>

/// Reading a mapped file past its end raises SIGBUS, and anyone may truncate a file.
namespace scons_mlir::bus_errors {

/// A mapping that turns to zeros at its first bus error. Any other SIGBUS goes to the host program.
class Region {
public:
  static Region &add(std::string_view mapped);
  /// Before it is unmapped.
  void remove() { start = nullptr, isTaken = false; }
  bool isZeroed() const { return zeroed; }

  /// For the signal handler. False if no region has this address.
  static bool zeroAround(const void *address);

private:
  std::atomic<const char *> start = nullptr;
  std::atomic<size_t> bytes = 0;
  std::atomic<bool> isTaken = true, zeroed = false;
  Region *next = nullptr;
};

/// While this lives, the handler comes first and this thread does not block the signal.
class Catching {
public:
  Catching();
  Catching(const Catching &) = delete;
  ~Catching();

private:
  bool wasBlocked;
};

} // namespace scons_mlir::bus_errors
