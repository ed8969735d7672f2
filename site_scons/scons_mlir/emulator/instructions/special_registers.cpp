#include "instructions.h"

#include <time.h>

using namespace emulator;

namespace {

/// `Read` is a lambda of the warp, the axis and the lane.
template <typename Read> Slot read(Decoder &d, u32 axis, Read) {
  using T = decltype(Read{}(std::declval<Warp &>(), 0, 0));
  const Handler run = [](Warp &warp, const Instruction &instruction, u32 lanes) {
    T *result = warp.lanesOf<T>(instruction.operands[0]);
    const u32 axis = instruction.constant;
    forLanes(lanes, [&](u32 lane) { result[lane] = Read{}(warp, axis, lane); });
  };
  const Slot result = d.temporary(sizeof(T) == 8);
  d.emit(run, {result}, {}).constant = axis;
  return result;
}

u32 along(const Dim3 &sizes, u32 axis) {
  return axis == 0 ? sizes.x : axis == 1 ? sizes.y : sizes.z;
}

u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ul + now.tv_nsec;
}

} // namespace

#define READ(expression)                                                                           \
  read(d, axis, [](const Warp &warp, u32 axis, u32 lane) {                                         \
    [[maybe_unused]] const Launch &launch = *warp.block->launch;                                   \
    return expression;                                                                             \
  })

Slot emulator::readSpecialRegister(Decoder &d, const ptx::Operand &operand) {
  const ptx::Name name = operand.name;
  const u32 axis = operand.selector == "y" ? 1 : operand.selector == "z" ? 2 : 0;
  if (name == "%tid")
    return READ(warp.threadIndex[axis][lane]);
  if (name == "%ntid")
    return READ(along(launch.blockSize, axis));
  // Each block is a cluster of its own, and all run on one multiprocessor.
  if (name == "%ctaid" || name == "%clusterid")
    return READ(along(warp.block->index, axis));
  if (name == "%nctaid" || name == "%nclusterid")
    return READ(along(launch.gridSize, axis));
  if (name == "%cluster_ctaid" || name == "%cluster_ctarank" || name == "%smid" ||
      name == "%gridid")
    return d.constant(0);
  if (name == "%cluster_nctaid" || name == "%cluster_nctarank" || name == "%nsmid")
    return d.constant(1);
  if (name == "%laneid")
    return READ(lane);
  if (name == "%warpid")
    return READ(warp.number);
  if (name == "%nwarpid")
    return d.constant(mostWarps);
  if (name == "%lanemask_eq")
    return READ(1u << lane);
  if (name == "%lanemask_lt")
    return READ((1u << lane) - 1);
  if (name == "%lanemask_le")
    return READ((2u << lane) - 1);
  if (name == "%lanemask_ge")
    return READ(allLanes << lane);
  if (name == "%lanemask_gt")
    return READ(~1u << lane);
  if (name == "%dynamic_smem_size")
    return READ(launch.dynamicSharedBytes);
  if (name.starts_with("%reserved_smem_offset_") && !name.ends_with("end") &&
      !name.ends_with("cap")) {
    // Cooperative groups keep their scratch there.
    static const ptx::Variable reserved = {.space = Space::Shared, .bytes = 1024, .alignment = 16};
    return sum(d, d.draft.sharedAddress(reserved), d.constant(name.ends_with('1') ? 64 : 0, true));
  }
  if (name == "%total_smem_size")
    return READ(launch.sharedBytes());
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer" ||
      name == "%globaltimer_lo") {
    d.draft.kernel.mayPoll = true;
    return READ(nanoseconds());
  }
  d.refuse(name.starts_with('%') ? "the emulator does not have the register"
                                 : "there is no variable",
           name);
}
