// Everything that a kernel may call. It is linked into each model's kernels as bitcode.
// llvm.nvvm.a.b is nvvm_a_b here, or nvvm_a_b_into where it returns a struct.

#include "../abi.h"

using namespace emulator;

#define INLINED extern "C" [[gnu::always_inline]]

#include "libdevice.h"
#include "matrix.h"
#include "warp.h"

// Special registers

#define REGISTER(name, value)                                                                      \
  INLINED u32 nvvm_read_ptx_sreg_##name() { return value; }
#define REGISTERS(name, value)                                                                     \
  REGISTER(name##_x, value.x) REGISTER(name##_y, value.y) REGISTER(name##_z, value.z)

REGISTERS(tid, currentThread->index)
REGISTERS(ntid, currentBlock.size)
REGISTERS(ctaid, currentBlock.index)
REGISTERS(nctaid, currentBlock.gridSize)
REGISTER(warpsize, warpSize)
REGISTER(laneid, currentThread->lane)
REGISTER(lanemask_eq, 1u << currentThread->lane)
REGISTER(lanemask_lt, (1u << currentThread->lane) - 1)
REGISTER(lanemask_le, (2u << currentThread->lane) - 1)
REGISTER(lanemask_ge, allLanes << currentThread->lane)
REGISTER(lanemask_gt, allLanes << 1 << currentThread->lane)

// Barriers and fences

INLINED void nvvm_barrier_cta_sync_aligned_all(u32 id) {
  if (id > 15)
    faultBadBarrier(id, currentBlock.size.count());
  waitFor(Request::barrier(id, 0), 0);
}
INLINED void nvvm_barrier0() { nvvm_barrier_cta_sync_aligned_all(0); } // its name in LLVM 20

INLINED void nvvm_barrier_cta_sync_aligned_count(u32 id, u32 threads) {
  if (id > 15 || threads == 0 || threads > 1024 || threads % warpSize)
    faultBadBarrier(id, threads);
  waitFor(Request::barrier(id, threads), 0);
}

INLINED void nvvm_membar_cta() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
INLINED void nvvm_membar_gl() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
INLINED void nvvm_membar_sys() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

// System calls

INLINED int device_vprintf(const char *format, const char *arguments) {
  return printFromKernel(format, arguments);
}
INLINED void *device_malloc(u64 bytes) { return __builtin_malloc(bytes); }
INLINED void device_free(void *pointer) { __builtin_free(pointer); }
INLINED void __assertfail(const char *message, const char *file, u32 line, const char *, u64) {
  faultAssertion(message, file, line);
}

// What kernels.py and alignment.py add to a kernel

INLINED char *sharedMemory(u32 offset) { return currentBlock.shared + offset; }

INLINED void checkAlignment(u64 address, u64 alignment) {
  if (address % alignment)
    faultMisaligned(address, alignment);
}
