// cp.async. PTX leaves the destination undefined until the thread has waited for the copy's group,
// so it holds poison until then.

#include "../driver/settings.h"
#include "../machine/faults.h"
#include "../machine/watch.h"
#include "instructions.h"

#include <string.h>

using namespace emulator;

namespace {

void read(Warp &warp, const Instruction &instruction, u32 lanes) {
  // The source of a copy that reads nothing is often past the end of its buffer.
  const u32 *sizes = warp.lanesOf(instruction.source(1)), reading = lanes & ~lanesWith(sizes, 0);
  for (const u32 lane : Each{reading})
    if (sizes[lane] > instruction.constant)
      raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "cp.async is to read more bytes than it copies");
  Places places;
  locate(warp, {instruction.site, reading, warp.lanesOf<u64>(instruction.source(0)), sizes},
         places);
  for (const u32 lane : Each{lanes}) {
    ThreadExtras &thread = warp.extras[lane];
    PendingCopy &copy = thread.copies.emplace_back();
    copy.bytes = instruction.constant;
    copy.group = thread.committedGroups;
    if (sizes[lane])
      memcpy(copy.words, places.of[lane], sizes[lane]);
  }
}

void reserve(Warp &warp, const Instruction &instruction, u32 lanes) {
  Places places;
  locate(warp, instruction, lanes, places);
  for (const u32 lane : Each{lanes}) {
    PendingCopy &copy = warp.extras[lane].copies.back();
    copy.to = places.of[lane];
    memset(copy.to, poison, copy.bytes);
  }
}

void commit(Warp &warp, const Instruction &, u32 lanes) {
  for (const u32 lane : Each{lanes})
    ++warp.extras[lane].committedGroups;
}

void await(Warp &warp, const Instruction &instruction, u32 lanes) {
  for (const u32 lane : Each{lanes}) {
    auto &[calls, copies, committedGroups] = warp.extras[lane];
    auto copy = copies.begin();
    for (; copy != copies.end() && committedGroups - copy->group > instruction.constant; ++copy) {
      memcpy(copy->to, copy->words, copy->bytes);
      if (settings.watches)
        watchArrival(warp, lane, *copy);
    }
    copies.erase(copies.begin(), copy);
  }
}

void start(Decoder &d) {
  d.require({"ca", "cg"});
  const bool hasPolicy = d.take("L2::cache_hint");
  d.ignore({"L2::"});
  const Address to = d.address(0, d.takeSpace()), from = d.address(1, d.takeSpace());
  const u64 bytes = d.integer(2);
  if (to.space != Space::Shared || bytes > sizeof(PendingCopy::words))
    d.refuse();
  Slot size = d.constant(bytes);
  if (d.operandCount() - hasPolicy > 3) { // a size, or whether to ignore the source
    const ptx::Variable *given = d.variableOf(d.operand(3));
    size = given && given->type == types::pred
               ? selection(d, d.source(3, types::pred), d.constant(0), size)
               : d.source(3, types::b32);
  }
  d.emitAccess(read, Access::Load, from, bytes, {}, {size}).constant = bytes;
  d.emitAccess(reserve, Access::Store, to, bytes, {}, {});
}

} // namespace

bool emulator::decodeAsyncCopy(Decoder &d) {
  if (!d.is("cp"))
    return false;
  d.require({"async"});
  d.draft.kernel.usesExtras = true;
  const int step = d.choose({"commit_group", "wait_all", "wait_group"});
  if (step < 0)
    start(d);
  if (step == 0 || step == 1)
    d.emit(commit, {}, {});
  if (step >= 1)
    d.emit(await, {}, {}).constant = step == 2 ? d.integer(0) : 0;
  return true;
}
