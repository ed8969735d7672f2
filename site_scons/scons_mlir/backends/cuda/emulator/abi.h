// What the driver and a model's kernels share. It includes nothing, so kernels compile quickly.
#pragma once

#pragma GCC visibility push(hidden)

namespace emulator {

using u32 = unsigned;
using u64 = unsigned long;

constexpr u32 warpSize = 32;
constexpr u32 allLanes = ~0u;
/// Memory and lanes that hold nothing yet are all ones: NaN in every float type.
constexpr u32 poison = ~0u;

struct Dim3 {
  u32 x, y, z;
  u64 count() const { return u64(x) * y * z; }
};

/// Runs one thread. It takes the parameters as cuLaunchKernel does.
using Entry = void (*)(void *const *parameters);

// catalog.py writes the next four.

struct Parameter {
  u32 bytes;
  u32 pointerAlignment; ///< What it promises, or 0 where it is no pointer.
  u32 elementBytes;     ///< 0 where the buffer's shape is unknown.
  u32 rank;
  /// A negative one is the complement of the position of the parameter that holds it.
  const long *sizesAndStrides;
};

struct Kernel {
  const char *name;
  Entry entry, watchedEntry;
  const Parameter *parameters;
  u32 parameterCount;
  u32 staticSharedBytes;
  u32 dynamicSharedOffset;
  u32 maxThreads;     ///< maxntid, or 0
  Dim3 requiredBlock; ///< reqntid, or zeros
  bool synchronises;
  bool dependsOnOrder; ///< It prints or uses atomics.
};

struct Image {
  u64 size, digest;
  const Kernel *kernels;
  u32 kernelCount;
};

struct Catalog {
  const Image *images;
  u32 imageCount;
  u32 capability; ///< 80 for sm_80
};

enum class Access : u32 { Load, Store, Atomic };

/// A place where a watched kernel touches memory, or starts a turn of a loop. watched.py writes it.
struct Site {
  /// Of the lanes that wait at sites, those with the lowest rank go on. So lanes that took
  /// different branches meet again where they would on a GPU.
  u32 rank;
  Access kind;
  u32 width; ///< The most bytes that one instruction moves for a lane.
  u32 lanes; ///< Only this many of a warp's first lanes have an address.
  u32 isInLoop;
  // Where the pointer comes from, or -1.
  int parameter, sharedOffset;
  u32 sharedBytes; ///< 0 for dynamic shared memory.
};

/// Why a thread has stopped. Lanes meet only where they stop for the same reason.
enum class Stop : u32 {
  Exit,
  Barrier,
  Access,
  // The rest wait for the lanes of a mask, and exchange a word with them.
  WarpBarrier,
  ShuffleUp,
  ShuffleDown,
  ShuffleButterfly,
  ShuffleIndex,
  Vote,
  Reduce,
  Multiply,
  LoadMatrix,
};

/// A reason, and its lane mask, barrier or rank, in one word so that a warp's compare quickly.
struct Request {
  u64 bits;
  static Request of(Stop stop, u32 operand) { return {u64(stop) << 32 | operand}; }
  /// A thread count of 0 is the whole block.
  static Request barrier(u32 id, u32 threads) { return of(Stop::Barrier, id << 16 | threads); }
  Stop stop() const { return Stop(bits >> 32); }
  u32 mask() const { return u32(bits); }
  u32 barrierId() const { return u32(bits) >> 16; }
  u32 barrierThreads() const { return bits & 0xffff; }
};

/// Those of one mma.sync, with k last.
struct alignas(64) Factors {
  float rows[16][16], columns[8][16];
};

struct alignas(64) Warp {
  Request requests[warpSize];
  u32 offered[warpSize];
  /// `offered` as it was when the running lanes were released.
  u32 exchanged[warpSize];
  u32 liveLanes, number;
  /// They alternate, as the first lane reaches the next mma.sync before the last has left this one.
  unsigned char factorsInUse[warpSize];
  Factors factors[2];
  unsigned short matrixRows[warpSize][8];
};

struct alignas(64) Thread {
  void *stack, *frame, *base; ///< rsp, rbp and rbx, which the compiler may reserve
  void (*resume)();
  Thread *next; ///< What runs when this one stops.
  Warp *warp;
  Dim3 index;
  u32 lane;
};

struct Block {
  Dim3 index, size, gridSize;
  char *shared;
};

extern "C" {
extern const Catalog catalog;
[[gnu::tls_model("initial-exec")]] extern __thread Thread *currentThread;
[[gnu::tls_model("initial-exec")]] extern __thread Block currentBlock;

[[noreturn, gnu::cold]] void faultMisaligned(u64 address, u64 alignment);
[[noreturn, gnu::cold]] void faultBadBarrier(u32 id, u32 threads);
[[noreturn, gnu::cold]] void faultAssertion(const char *message, const char *file, u32 line);
[[noreturn, gnu::cold]] void faultInstruction(const char *cause);
int printFromKernel(const char *format, const char *arguments);

void startCopy(char *to, const char *from, u32 size, u32 sourceSize);
void commitCopies();
void awaitCopies(u32 groupsLeft);

extern char watchedShared[];
void watchAccess(const Site *site, const char *address, u64 bytes);
}

/// Stops `from` and runs `to`; returns `from` when something runs it again.
///
/// Unlike a library's switch it is inlined, so the compiler saves only the registers that are live.
[[gnu::always_inline]] inline Thread *switchThread(Thread *from, Thread *to) {
  currentThread = to;
  asm volatile("lea 1f(%%rip), %%rax\n"
               "mov %%rsp, 0(%0)\n"
               "mov %%rbp, 8(%0)\n"
               "mov %%rbx, 16(%0)\n"
               "mov %%rax, 24(%0)\n"
               "mov 0(%1), %%rsp\n"
               "mov 8(%1), %%rbp\n"
               "mov 16(%1), %%rbx\n"
               "jmp *24(%1)\n"
               "1:"
               : "+D"(from), "+S"(to)
               :
               : "rax", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
                 "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10",
                 "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "memory", "cc");
  return to; // now the `to` of the switch that came back here
}

/// Stops the running thread until its request is met, and returns it.
[[gnu::always_inline]] inline Thread *waitFor(Request request, u32 offer) {
  Thread *self = currentThread;
  Warp *warp = self->warp;
  const u32 lane = self->lane;
  warp->requests[lane] = request;
  warp->offered[lane] = offer;
  return switchThread(self, self->next);
}

} // namespace emulator

#pragma GCC visibility pop
