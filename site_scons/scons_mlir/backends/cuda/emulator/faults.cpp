// Turns the host's signals into the errors that a GPU gives.

#include "faults.h"
#include "memory.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

using namespace emulator;

namespace {

struct Catcher {
  const Launch &launch;
  Fault &fault;
  sigjmp_buf escape;
};

[[gnu::tls_model("initial-exec")]] __thread Catcher *catcher;
struct sigaction earlierActions[NSIG];

[[noreturn]] void faultAt(u64 address) {
  const Launch &launch = catcher->launch;
  if (trapAddresses.contains(address) && launch.invisibleCount) {
    const u64 which = (address - trapAddresses.start) * launch.invisibleCount / trapAddresses.size;
    const InvisibleArgument &argument = launch.invisible[which];
    raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS, "the device cannot see argument %u (%#lx): it is %s",
               argument.position, argument.address, describeInvisible(argument.address));
  }
  if (deviceAddresses.contains(address))
    raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS,
               "device address %#lx did not come as a pointer argument, the only kind that the "
               "emulator follows",
               address);
  raiseFault(CUDA_ERROR_ILLEGAL_ADDRESS,
             "illegal access at %#lx: outside every buffer, or a store to read-only memory",
             address);
}

void handleSignal(int number, siginfo_t *details, void *context) {
  const u64 address = reinterpret_cast<u64>(details->si_addr);
  const bool wasSent = details->si_code <= 0;
  if (catcher && !wasSent) {
    if (number == SIGFPE)
      raiseFault(CUDA_ERROR_LAUNCH_FAILED, "an integer division by zero, or one that overflows");
    if (number == SIGILL)
      raiseFault(CUDA_ERROR_LAUNCH_FAILED, "it trapped, or reached code marked unreachable");
    faultAt(address);
  }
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

/// A thread that overflows its fiber's stack leaves the handler no room there.
void provideSignalStack() {
  static __thread bool provided;
  if (provided)
    return;
  provided = true;
  stack_t stack;
  if (sigaltstack(nullptr, &stack) || !(stack.ss_flags & SS_DISABLE))
    return;
  constexpr u64 size = 128 << 10;
  stack = {.ss_sp = mapGuarded(size), .ss_flags = 0, .ss_size = size};
  if (stack.ss_sp)
    sigaltstack(&stack, nullptr);
}

} // namespace

void emulator::installFaultHandlers() {
  struct sigaction action = {};
  action.sa_sigaction = handleSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER; // we jump out, so nothing would unblock
  const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
  for (int number : signals)
    sigaction(number, &action, &earlierActions[number]);
}

void emulator::catchFault(const Launch &launch, Fault &fault, void (*work)(const Launch &)) {
  provideSignalStack();
  Catcher here = {launch, fault, {}};
  catcher = &here;
  if (!sigsetjmp(here.escape, false))
    work(launch);
  catcher = nullptr;
}

void emulator::raiseFault(CUresult error, const char *format, ...) {
  Fault &fault = catcher->fault;
  const Dim3 &block = currentBlock.index, &grid = currentBlock.gridSize;
  fault.error = error;
  fault.block = (u64(block.z) * grid.y + block.y) * grid.x + block.x;

  char cause[400], thread[48] = "";
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(cause, sizeof cause, format, arguments);
  va_end(arguments);
  if (const Thread *culprit = currentThread)
    snprintf(thread, sizeof thread, ", thread %u,%u,%u", culprit->index.x, culprit->index.y,
             culprit->index.z);
  snprintf(fault.message, sizeof fault.message, "%s (block %u,%u,%u%s)", cause, block.x, block.y,
           block.z, thread);
  siglongjmp(catcher->escape, 1);
}

void emulator::faultMisaligned(u64 address, u64 alignment) {
  raiseFault(CUDA_ERROR_MISALIGNED_ADDRESS,
             "an access that must be %lu-byte aligned is %lu bytes past such an address", alignment,
             address % alignment);
}

void emulator::faultBadBarrier(u32 id, u32 threads) {
  raiseFault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
             "barrier %u for %u threads: barriers are numbered 0 to 15 and count whole warps", id,
             threads);
}

void emulator::faultInstruction(const char *cause) {
  raiseFault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "%s", cause);
}

void emulator::faultAssertion(const char *message, const char *file, u32 line) {
  raiseFault(CUDA_ERROR_ASSERT, "assertion failed at %s:%u: %s", file, line, message);
}
