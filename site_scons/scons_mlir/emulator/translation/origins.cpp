// What each access is for: where its address may come from, and how much of what it loads is used.

#include "draft.h"

#include <algorithm>

using namespace emulator;

namespace {

using Origins = std::vector<std::vector<Origin>>; ///< For each register, in order.

/// Adds the origins that `isWanted` takes, through the sources that `passes` takes.
void spread(const Draft &draft, Origins &origins, auto isWanted, auto passes) {
  std::vector<std::vector<Slot>> madeFrom(draft.registers.size());
  std::vector<std::pair<Slot, Origin>> pending;
  for (Slot slot = 0; slot < draft.registers.size(); ++slot)
    if (isWanted(draft.registers[slot].origin))
      pending.emplace_back(slot, draft.registers[slot].origin);
  for (const Instruction &instruction : draft.kernel.code)
    for (u32 result = 0; result < instruction.resultCount; ++result) {
      if (isWanted(instruction.origin))
        pending.emplace_back(instruction.operands[result], instruction.origin);
      for (const u32 position : Each{instruction.addressSources})
        if (passes(instruction, position))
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
}

} // namespace

void emulator::traceOrigins(Draft &draft) {
  Origins origins(draft.registers.size());
  spread(
      draft, origins, [](Origin origin) { return origin < loadedOrigin; },
      [](const Instruction &, u32) { return true; });
  // What is added to a shared array's address is an offset, even if it was loaded.
  const auto isInArray = [&](Slot slot) {
    return !origins[slot].empty() && origins[slot].back() >= draft.kernel.parameters.size();
  };
  spread(
      draft, origins, [](Origin origin) { return origin == loadedOrigin; },
      [&](const Instruction &instruction, u32 position) {
        return !instruction.isSum || !isInArray(instruction.source(1 - position)) ||
               isInArray(instruction.source(position));
      });
  for (const Instruction &instruction : draft.kernel.code)
    if (instruction.site)
      draft.kernel.sites[instruction.site].origins = origins[instruction.source(0)];
}

void emulator::findNeededBytes(Draft &draft) {
  std::vector<bool> isRead(draft.registers.size());
  for (const Instruction &instruction : draft.kernel.code)
    for (u32 operand = instruction.resultCount; operand < instruction.operands.size(); ++operand)
      isRead[instruction.operands[operand]] = true;
  for (const Instruction &instruction : draft.kernel.code)
    if (Site &site = draft.kernel.sites[instruction.site]; site.mayBeWidened) {
      u32 last = instruction.resultCount - 1;
      while (last && !isRead[instruction.operands[last]])
        --last;
      site.neededBytes = last * (site.bytes / instruction.resultCount) + 1;
    }
}
