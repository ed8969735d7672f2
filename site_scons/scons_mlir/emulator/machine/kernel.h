// A kernel as the machine runs it. Each statement of PTX has become a few simple instructions.
#pragma once

#include "../ptx/types.h"

#include <memory>
#include <string>
#include <vector>

namespace emulator {

struct Warp;
struct Instruction;

/// Runs an instruction for these lanes of a warp.
using Handler = void (*)(Warp &warp, const Instruction &instruction, u32 lanes);

/// A register's number during translation, and then its offset among a warp's registers. It holds
/// 32 lanes of 32 bits or, if it is wide, of 64. Bits above those of a value's type mean nothing.
using Slot = u32;
constexpr Slot noSlot = 0;

enum class Flow : u8 {
  Next,
  Branch,
  Loop,   ///< The one branch back to a loop's start.
  Call,   ///< Its handler says where each lane goes on.
  Return, ///< The same.
  Exit,
  Meet,    ///< Offers its first source, and waits for the lanes in its last.
  Barrier, ///< Its sources are the barrier's number, a count of threads and a predicate.
  Arrive,  ///< The same, but it waits only for its own warp.
};

/// Where an address comes from: a parameter's position, or the next number for each shared array.
using Origin = u32;
constexpr Origin noOrigin = ~0u, loadedOrigin = ~1u;

enum class Access : u8 { Load, Store, Atomic };

/// How an instruction touches memory. The address is its first source, plus `offset`.
struct Site {
  Space space;
  Access kind;
  u32 bytes; ///< For each lane. The address must be a multiple of this.
  u64 offset;
  bool isStrong = false; ///< It has a memory order of its own, and so needs no barrier.
  bool isInLoop = false;
  /// Compilers widen an aligned load past the end of its buffer, and leave the rest unused. Only so
  /// many of its bytes must then be inside: up to the first of the last register that is read.
  bool mayBeWidened = false;
  u32 neededBytes = bytes;
  std::vector<Origin> origins = {};
};

struct Instruction {
  Handler run = nullptr;
  std::vector<Slot> operands = {}; ///< The results, and then the sources.
  u32 resultCount = 0;
  Flow flow = Flow::Next;
  bool isGuardNegated = false;
  /// The sources that, if they are addresses, make the result one into the same buffer.
  u8 addressSources = 0;
  bool isSum = false;
  Slot guard = noSlot;
  u32 target = 0; ///< Of a branch.
  u32 site = 0;   ///< Its position in `Kernel::sites`, or 0.
  Origin origin = noOrigin;
  u64 constant = 0;                         ///< For its handler.
  std::shared_ptr<const void> details = {}; ///< The same.
  const char *name = "";                    ///< What messages call a meeting.

  Slot source(u32 position) const { return operands[resultCount + position]; }
};

struct Parameter {
  u32 offset, bytes;
  u32 pointerAlignment; ///< What it promises, or 0.
  /// If they are known: the bytes of an element, the sizes and the strides of its buffer. A
  /// negative number is the complement of the position of the parameter that holds the value.
  std::vector<i64> extents = {};
};

struct Register {
  Slot slot;
  bool isWide;
  u64 value = 0; ///< Of a constant.
};

/// A function that the kernel may call. Its address is its number in the module, plus 1.
struct Callee {
  u32 start;
  Slot frame = noSlot;
  std::vector<Register> registers = {}; ///< What a recursive call must save.
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
  u32 parameterBytes = 0;
  u32 maxThreads = 0;      ///< maxntid, or 0
  Dim3 requiredBlock = {}; ///< reqntid, or zeros

  std::vector<Instruction> code;
  u32 start = 0;
  std::vector<Callee> callees;
  std::vector<Site> sites = {{}};
  std::vector<Register> constants, variables;
  u32 registerBytes = 0;

  /// An array of size 0 is the dynamic shared memory.
  std::vector<Range> sharedArrays;
  u32 staticSharedBytes = 0, dynamicSharedOffset = 0;
  u32 localBytes = 0;

  bool dependsOnOrder = false; ///< It prints, allocates or uses atomics.
  bool mayPoll = false;        ///< A loop of it may wait for another thread's store.
  bool usesExtras = false;     ///< It calls functions, or has cp.async.
};

/// The most local memory that CUDA gives a thread.
constexpr u32 localCapacity = 512 << 10;
/// Of each function's frame in local memory, and of each parameter in it.
constexpr u32 frameAlignment = 16;

/// The generic address of a state space's first byte. These are addresses that no process has.
constexpr u64 windowOf(Space space) { return space >= Space::Shared ? u64(space) << 56 : 0; }
constexpr u64 windowSize = 1ul << 32;

} // namespace emulator
