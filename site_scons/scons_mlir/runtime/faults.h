#pragma once

#include "scons_mlir/device.h"

#include <string>
#include <vector>

namespace scons_mlir {

/// The flags of the calls that the host has not waited for. passes/faults.py says what sets one.
class Faults {
public:
  Faults() = default;
  Faults(const Faults &) = delete;
  ~Faults();

  /// Just after a call has been queued. The messages must outlive this.
  void expect(device::Address flag, const std::vector<std::string> &messages);
  /// Just after a wait. Throws the message of the first flag that is set, and forgets them all.
  void report();

private:
  uint32_t *codes = nullptr;
  std::vector<const std::vector<std::string> *> expected;
};

} // namespace scons_mlir
