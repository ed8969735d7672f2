// Turns what goes wrong in a kernel into the errors that a GPU gives.

#include "faults.h"

#include "../driver/memory.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>
#include <xmmintrin.h>

using namespace emulator;

namespace {

struct Catcher {
  const Launch &launch;
  Fault &fault;
  sigjmp_buf escape;
};

// A signal handler reads it, so it must not be allocated on first use.
[[gnu::tls_model("initial-exec")]] __thread Catcher *catcher;
struct sigaction earlierActions[NSIG];

void handleSignal(int number, siginfo_t *details, void *context) {
  const u64 address = reinterpret_cast<u64>(details->si_addr);
  const bool wasSent = details->si_code <= 0;
  if (catcher && !wasSent)
    raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS,
               "illegal access at %#lx: the host has unmapped memory that is still registered",
               address);
  if (number == SIGSEGV && !wasSent && deviceAddresses.contains(address)) {
    dprintf(STDERR_FILENO,
            "emulator: the host accessed device memory at %#lx; only kernels and copies may\n",
            address);
    _exit(1);
  }
  // Not ours. It may be that of another model's emulator, after which the process goes on.
  const struct sigaction &earlier = earlierActions[number];
  if (earlier.sa_flags & SA_SIGINFO)
    return earlier.sa_sigaction(number, details, context);
  sigaction(number, &earlier, nullptr); // a faulting instruction runs again, and meets it
  if (wasSent)
    raise(number);
}

[[noreturn]] void leave(CUresult error, const char *thread, const char *format, va_list arguments) {
  Fault &fault = catcher->fault;
  const Dim3 block = catcher->launch.gridSize.indexOf(fault.block);
  char cause[400];
  vsnprintf(cause, sizeof cause, format, arguments);
  snprintf(fault.message, sizeof fault.message, "%s (block %u,%u,%u%s)", cause, block.x, block.y,
           block.z, thread);
  fault.error = error;
  siglongjmp(catcher->escape, 1);
}

} // namespace

void emulator::installFaultHandlers() {
  struct sigaction action = {};
  action.sa_sigaction = handleSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER; // we jump out, so nothing would unblock
  for (const int number : {SIGSEGV, SIGBUS})
    sigaction(number, &action, &earlierActions[number]);
}

void emulator::catchFault(const Launch &launch, Fault &fault, void (*work)(const Launch &)) {
  // The host may flush subnormal numbers, round another way, or trap on a NaN.
  const u32 hostControl = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  Catcher here = {launch, fault, {}};
  catcher = &here;
  if (!sigsetjmp(here.escape, false))
    work(launch);
  catcher = nullptr;
  _mm_setcsr(hostControl);
}

void emulator::enterBlock(u64 number) { catcher->fault.block = number; }

void emulator::raiseFault(CUresult error, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  leave(error, "", format, arguments);
}

void emulator::raiseFault(const Warp &warp, u32 lane, CUresult error, const char *format, ...) {
  char thread[48];
  snprintf(thread, sizeof thread, ", thread %u,%u,%u", warp.threadIndex[0][lane],
           warp.threadIndex[1][lane], warp.threadIndex[2][lane]);
  va_list arguments;
  va_start(arguments, format);
  leave(error, thread, format, arguments);
}
