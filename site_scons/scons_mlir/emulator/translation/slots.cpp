// Compilers give nearly every value a register of its own, and each takes 128 bytes here.

#include "draft.h"

using namespace emulator;

namespace {

struct Usage {
  u32 block = 0, last = 0;
  bool isSeen = false;
  /// One block writes it, and only then reads it. No lane needs it outside that block.
  bool isBrief = false;
};

bool endsBlock(Flow flow) { return flow >= Flow::Branch && flow <= Flow::Exit; }

std::vector<Usage> findUsages(const Draft &draft) {
  const std::vector<Instruction> &code = draft.kernel.code;
  std::vector<bool> isTarget(code.size());
  for (const Instruction &instruction : code)
    if (instruction.flow == Flow::Branch || instruction.flow == Flow::Loop)
      isTarget[instruction.target] = true;
  std::vector<Usage> usages(draft.registers.size());
  for (u32 position = 0, block = 0; position < code.size(); ++position) {
    const Instruction &instruction = code[position];
    block += isTarget[position];
    const auto note = [&](Slot slot, bool isWritten) {
      Usage &usage = usages[slot];
      const bool isTemporary = draft.registers[slot].life == DraftRegister::Temporary;
      if (!usage.isSeen)
        usage = {block, position, true, isWritten && (isTemporary || !instruction.guard)};
      usage.isBrief &= usage.block == block;
      usage.last = position;
    };
    note(instruction.guard, false);
    for (u32 operand = instruction.operands.size(); operand--;) // sources are read first
      note(instruction.operands[operand], operand < instruction.resultCount);
    block += endsBlock(instruction.flow);
  }
  return usages;
}

} // namespace

void emulator::assignSlots(Draft &draft) {
  Kernel &kernel = draft.kernel;
  std::vector<Usage> usages = findUsages(draft);
  std::vector<Slot> places(draft.registers.size());
  std::vector<Slot> unused[2]; // narrow and wide
  kernel.registerBytes = 64;   // so that none is `noSlot`
  const auto placeOf = [&](Slot slot) {
    if (places[slot] || slot == noSlot)
      return places[slot];
    const DraftRegister &known = draft.registers[slot];
    if (std::vector<Slot> &free = unused[known.isWide]; usages[slot].isBrief && !free.empty()) {
      places[slot] = free.back();
      free.pop_back();
      return places[slot];
    }
    places[slot] = kernel.registerBytes;
    kernel.registerBytes += warpSize * (known.isWide ? sizeof(u64) : sizeof(u32));
    if (known.life != DraftRegister::Constant)
      kernel.variables.push_back({places[slot], known.isWide});
    if (known.life == DraftRegister::Constant)
      kernel.constants.push_back({places[slot], known.isWide, known.value});
    else if (!usages[slot].isBrief && known.function < kernel.callees.size())
      kernel.callees[known.function].registers.push_back({places[slot], known.isWide});
    return places[slot];
  };

  for (u32 position = 0; position < kernel.code.size(); ++position) {
    Instruction &instruction = kernel.code[position];
    std::vector<Slot> used = instruction.operands;
    used.push_back(instruction.guard);
    instruction.guard = placeOf(instruction.guard);
    for (Slot &operand : instruction.operands)
      operand = placeOf(operand);
    for (const Slot slot : used)
      if (Usage &usage = usages[slot]; usage.isBrief && usage.last == position) {
        unused[draft.registers[slot].isWide].push_back(places[slot]);
        usage.isBrief = false;
      }
  }
  for (Callee &callee : kernel.callees)
    callee.frame = placeOf(callee.frame);
}
