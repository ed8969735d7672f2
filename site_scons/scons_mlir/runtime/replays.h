#pragma once

#include "scons_mlir/device.h"

#include <map>

namespace scons_mlir {

/// The recordings of a program's replayable entries, whose slots decide all that they queue.
class Replays {
public:
  using Slots = std::vector<int64_t>;

  /// Does `call`, which fills `results`, or replays what it did with the same arguments.
  void run(int64_t entry, const Slots &arguments, Slots &results, const device::Work &call);

private:
  struct Seen {
    /// Empty until the second run.
    device::Work replay;
    Slots results;
    uint64_t lastUse;
  };

  std::map<int64_t, std::map<Slots, Seen>> byEntry;
  uint64_t uses = 0;
};

} // namespace scons_mlir
