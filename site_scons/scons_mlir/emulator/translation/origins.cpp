// Follows addresses from parameters and shared arrays to the accesses that use them.

#include "draft.h"

#include <algorithm>

using namespace emulator;

void emulator::traceOrigins(Draft &draft) {
  std::vector<std::vector<Origin>> origins(draft.registers.size());
  std::vector<std::vector<Slot>> madeFrom(draft.registers.size());
  std::vector<std::pair<Slot, Origin>> pending;
  for (Slot slot = 0; slot < draft.registers.size(); ++slot)
    if (draft.registers[slot].origin != noOrigin)
      pending.emplace_back(slot, draft.registers[slot].origin);
  for (const Instruction &instruction : draft.kernel.code)
    for (u32 result = 0; result < instruction.resultCount; ++result) {
      if (instruction.origin != noOrigin)
        pending.emplace_back(instruction.operands[result], instruction.origin);
      for (const u32 position : Each{instruction.addressSources})
        madeFrom[instruction.source(position)].push_back(instruction.operands[result]);
    }

  while (!pending.empty()) {
    const auto [slot, origin] = pending.back();
    pending.pop_back();
    const auto place = std::ranges::lower_bound(origins[slot], origin);
    if (place != origins[slot].end() && *place == origin)
      continue;
    origins[slot].insert(place, origin);
    for (const Slot made : madeFrom[slot])
      pending.emplace_back(made, origin);
  }
  for (const Instruction &instruction : draft.kernel.code)
    if (instruction.site)
      draft.kernel.sites[instruction.site].origins = origins[instruction.source(0)];
}
