// Branches, calls and the end of a thread.

#include "../machine/faults.h"
#include "instructions.h"

#include <algorithm>
#include <string.h>

using namespace emulator;
using types::b64;

namespace {

/// Each call takes at least one aligned unit of a GPU's stack.
constexpr u64 deepestCalls = localCapacity / frameAlignment;

[[noreturn]] void faultOverflow(const Warp &warp, u32 lane) {
  raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "its stack has outgrown its local memory");
}

/// A function's registers are the same in each call, so one that is under way must save them.
void saveRegisters(const Warp &warp, u32 lane, CallFrame &call) {
  for (const Register &each : call.callee->registers)
    call.savedRegisters.push_back(each.isWide ? warp.lanesOf<u64>(each.slot)[lane]
                                              : warp.lanesOf(each.slot)[lane]);
}

void call(Warp &warp, const Instruction &instruction, u32 lanes) {
  const std::vector<Callee> &callees = warp.block->launch->kernel.callees;
  for (const u32 lane : Each{lanes}) {
    const u64 number = warp.lanesOf<u64>(instruction.source(0))[lane] - 1;
    if (number >= callees.size() || !callees[number].frame)
      raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_ADDRESS, "it calls %#lx, which is no function",
                 number + 1);
    const Callee &callee = callees[number];
    std::vector<CallFrame> &calls = warp.extras[lane].calls;
    if (calls.size() == deepestCalls)
      faultOverflow(warp, lane);
    const bool isUnderWay = std::find_if(calls.rbegin(), calls.rend(), [&](const CallFrame &each) {
                              return each.callee == &callee;
                            }) != calls.rend();
    calls.push_back({warp.next[lane], &callee, {}});
    if (isUnderWay)
      saveRegisters(warp, lane, calls.back());
    warp.lanesOf<u64>(callee.frame)[lane] = warp.lanesOf<u64>(instruction.source(1))[lane];
    warp.next[lane] = callee.start;
  }
}

void returnFromCall(Warp &warp, const Instruction &, u32 lanes) {
  for (const u32 lane : Each{lanes}) {
    std::vector<CallFrame> &calls = warp.extras[lane].calls;
    for (u32 position = 0; const u64 saved : calls.back().savedRegisters) {
      if (const Register &each = calls.back().callee->registers[position++]; each.isWide)
        warp.lanesOf<u64>(each.slot)[lane] = saved;
      else
        warp.lanesOf(each.slot)[lane] = saved;
    }
    warp.next[lane] = calls.back().returnTo;
    calls.pop_back();
  }
}

void copyLocal(Warp &warp, const Instruction &instruction, u32 lanes) {
  for (const u32 lane : Each{lanes}) {
    const u64 to = warp.lanesOf<u64>(instruction.source(0))[lane];
    const u64 from = warp.lanesOf<u64>(instruction.source(1))[lane], bytes = instruction.constant;
    if (!Range{0, localCapacity}.contains(std::max(to, from), bytes))
      faultOverflow(warp, lane);
    memmove(warp.localMemory(lane) + to, warp.localMemory(lane) + from, bytes);
  }
}

/// Copies parameters to the callee's frame, or from it. Returns the offset after them.
u64 passParameters(Decoder &d, const std::vector<ptx::Operand> &list, u64 offset, bool comeBack) {
  for (const ptx::Operand &item : list) {
    const ptx::Variable *variable = d.variableOf(item);
    if (!variable || variable->space != Space::Param)
      d.refuse("the emulator passes only .param variables to a function, and not", item.name);
    const Slot own = d.source(item, b64),
               theirs = sum(d, d.function.frameEnd, d.constant(offset, true));
    d.emit(copyLocal, {}, comeBack ? Slots{own, theirs} : Slots{theirs, own}).constant =
        variable->bytes;
    offset += roundUp(variable->bytes, frameAlignment);
  }
  return offset;
}

/// Returns the handler of a system call, and otherwise null.
Handler noteCallee(Decoder &d, const ptx::Operand &target) {
  const ptx::Module &module = d.draft.module.source;
  const bool isDirect = !d.variableOf(target);
  for (const auto &[name, number] : module.functionNumbers) {
    const ptx::Function &function = module.functions[number];
    if (function.hasBody() && !function.isKernel && (!isDirect || name == target.name)) {
      d.draft.mayCall(number);
      if (isDirect)
        return nullptr;
    }
  }
  const Handler systemCall = isDirect ? systemCallNamed(target.name) : nullptr;
  if (isDirect && !systemCall)
    d.refuse("the emulator does not have the function", target.name);
  return systemCall;
}

void decodeCall(Decoder &d) {
  const bool hasResults = d.operand(0).kind == ptx::Operand::List;
  const u32 target = hasResults;
  const bool hasArguments =
      d.operandCount() > target + 1 && d.operand(target + 1).kind == ptx::Operand::List;
  const std::vector<ptx::Operand> none, &results = hasResults ? d.operand(0).items : none;
  u64 offset = 0;
  for (const ptx::Operand &item : results)
    offset += roundUp(d.variableOf(item) ? d.variableOf(item)->bytes : 0, frameAlignment);
  passParameters(d, hasArguments ? d.operand(target + 1).items : none, offset, false);
  d.draft.hasStack = true;
  if (const Handler systemCall = noteCallee(d, d.operand(target))) {
    d.emit(systemCall, {}, {d.function.frameEnd});
    d.draft.kernel.dependsOnOrder |= d.operand(target).name != "__assertfail";
  } else {
    d.emit(call, {}, {d.source(target, b64), d.function.frameEnd}).flow = Flow::Call;
  }
  passParameters(d, results, 0, true);
}

void decodeBranch(Decoder &d) {
  if (d.is("bra")) {
    Instruction &branch = d.emit(nullptr, {}, {});
    branch.flow = Flow::Branch;
    branch.target = d.targetsOf(0)[0];
    return;
  }
  d.require({"idx"});
  const Slot index = d.source(0, types::b32);
  for (u32 position = 0; const u32 target : d.targetsOf(1)) {
    const Slot matches =
        d.compute([](u32 a, u32 b) { return a == b; }, index, d.constant(position++));
    Instruction &branch = d.emit(nullptr, {}, {});
    if (branch.guard) // compilers write none, and a branch can have only one
      d.refuse();
    branch.flow = Flow::Branch;
    branch.guard = matches;
    branch.target = target;
  }
}

void decodeStack(Decoder &d) {
  const Type type = d.takeType();
  const Slot end = d.function.frameEnd;
  d.draft.hasStack = true;
  if (d.is("stacksave"))
    return d.assign(0, type, resized(d, end, type.isWide()));
  if (d.is("stackrestore"))
    return d.assign(end, d.source(0, b64));
  const auto aligned = [](u64 offset, u64 unit) { return (offset + unit - 1) & -unit; };
  const Slot start = d.compute(
      aligned, end, d.constant(d.operandCount() > 2 ? std::max(d.integer(2), 1ul) : 8, true));
  d.assign(0, type, resized(d, start, type.isWide()));
  d.assign(end,
           d.compute(aligned, sum(d, start, d.source(1, b64)), d.constant(frameAlignment, true)));
}

void trap(Warp &warp, const Instruction &, u32 lanes) {
  raiseFault(warp, firstOf(lanes), CUDA_ERROR_LAUNCH_FAILED, "it trapped");
}

} // namespace

bool emulator::decodeControl(Decoder &d) {
  if (d.isAny({"bra", "brx", "call", "ret"}))
    d.ignore({"uni"});
  d.draft.kernel.mayPoll |= d.is("nanosleep");
  if (d.isAny({"bra", "brx"}))
    decodeBranch(d);
  else if (d.is("call"))
    decodeCall(d);
  else if (d.is("ret") && !d.owner().isKernel)
    d.emit(returnFromCall, {}, {}).flow = Flow::Return;
  else if (d.isAny({"ret", "exit"}))
    d.emit(nullptr, {}, {}).flow = Flow::Exit;
  else if (d.isAny({"trap", "brkpt"}))
    d.emit(trap, {}, {});
  else if (d.isAny({"alloca", "stacksave", "stackrestore"}))
    decodeStack(d);
  else if (d.isAny(
               {"nanosleep", "pmevent", "setmaxnreg", "griddepcontrol"})) // launches never overlap
    d.ignoreAll();
  else
    return false;
  return true;
}
