#include "replays.h"

#include "scons_mlir/memory.h"

#include <algorithm>

namespace scons_mlir {

/// For each entry. A caller whose arguments never repeat must not fill the memory.
constexpr size_t mostRemembered = 16;

void Replays::run(int64_t entry, const Slots &arguments, Slots &results, const device::Work &call) {
  std::map<Slots, Seen> &remembered = byEntry[entry];
  if (const auto found = remembered.find(arguments); found != remembered.end()) {
    Seen &seen = found->second;
    if (!seen.replay)
      seen.replay = device::record(call);
    seen.replay();
    seen.lastUse = ++uses;
    results = seen.results;
    return;
  }
  // A first run loads kernels and uploads constants, which cannot be recorded. It may also be the
  // only one.
  const uint64_t before = memory::unrecordableCalls;
  call();
  if (memory::unrecordableCalls != before)
    return;
  if (remembered.size() == mostRemembered)
    remembered.erase(std::ranges::min_element(
        remembered, {}, [](const auto &each) { return each.second.lastUse; }));
  remembered[arguments] = {{}, results, ++uses};
}

} // namespace scons_mlir
