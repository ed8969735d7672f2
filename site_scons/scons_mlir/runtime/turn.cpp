#include "scons_mlir/turn.h"

#include "scons_mlir/device.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <thread>

namespace scons_mlir {
namespace {

using namespace std::chrono_literals;

/// A device that is starting may itself wait for the fork, to register its own handlers.
constexpr auto longestWaitForStart = 1s;
constexpr auto poll = 100us;

std::mutex oneAtATime;
/// New turns wait for these, or a thread that calls in a loop would never let a fork in.
std::atomic<int> waitingForks = 0;
std::atomic<int> sharedTurns = 0;
std::atomic<bool> isStarting = false, hasStarted = false;
bool isDeviceLost = false;

thread_local bool hasTurn = false;
/// This thread's fork. The handlers may be registered twice.
thread_local struct {
  int depth;
  bool isLocked, cutsStart;
} forking;

void beforeFork() {
  if (forking.depth++ || hasTurn) // a driver may start a helper
    return;
  ++waitingForks;
  const bool hadStarted = hasStarted;
  for (auto waited = 0us; !(forking.isLocked = oneAtATime.try_lock()); waited += poll) {
    if (isStarting && waited > longestWaitForStart)
      break;
    std::this_thread::sleep_for(poll);
  }
  while (sharedTurns)
    std::this_thread::sleep_for(poll);
  // Handlers that were registered meanwhile do not run for this fork.
  forking.cutsStart = !forking.isLocked || (hasStarted != hadStarted && device::hasForkHandlers());
}

void inParent() {
  if (--forking.depth || hasTurn)
    return;
  if (forking.isLocked)
    oneAtATime.unlock();
  --waitingForks;
}

void inChild() {
  if (--forking.depth || hasTurn)
    return;
  if (forking.isLocked)
    oneAtATime.unlock();
  waitingForks = 0;
  isDeviceLost |= forking.cutsStart || (hasStarted && !device::readsHostMemory);
}

[[maybe_unused]] const int registered = pthread_atfork(beforeFork, inParent, inChild);

} // namespace

Turn::Turn() {
  if (isDeviceLost)
    fail("this process was forked after the model's device had started, and cannot use it. Fork "
         "before the first model is opened, or start a new process (in Python, with 'spawn').");
  while (waitingForks)
    std::this_thread::sleep_for(poll);
  oneAtATime.lock();
  hasTurn = true;
}

Turn::~Turn() {
  hasTurn = false;
  if (isShared)
    --sharedTurns;
  else
    oneAtATime.unlock();
}

void Turn::share() {
  isShared = true;
  ++sharedTurns;
  oneAtATime.unlock();
}

void Turn::startDevice() {
  isStarting = !hasStarted;
  const std::shared_ptr<void> end(nullptr, [](void *) { isStarting = false; });
  device::start();
  // The last to be registered runs first. OpenMP's takes locks that a call in progress needs.
  if (!hasStarted && device::hasForkHandlers())
    pthread_atfork(beforeFork, inParent, inChild);
  hasStarted = true;
}

bool Turn::hasDeviceStarted() { return hasStarted; }

} // namespace scons_mlir
