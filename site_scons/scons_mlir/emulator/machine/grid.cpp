// Spreads a launch's blocks over the cores.

#include "faults.h"
#include "order.h"

#include <pthread.h>
#include <sched.h>

using namespace emulator;

namespace {

/// Most launches are so short that more would only wait for one another.
constexpr u32 mostCores = 16;
/// Enough for the cores to end at about the same time.
constexpr u64 chunksPerCore = 16;

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t launchPosted = PTHREAD_COND_INITIALIZER, helpersDone = PTHREAD_COND_INITIALIZER;

// Under `lock`.
const Launch *openLaunch; ///< The launch that helpers may still join.
u32 busyHelpers;
Fault firstFault;

u64 chunkSize;
u64 nextBlock; ///< Atomic.

/// Chunks go out in order and each runs to its end, so the first faulty block is always reached.
void runChunks(const Launch &launch) {
  const Dim3 &grid = launch.gridSize;
  prepareBlocks(launch);
  for (u64 first;
       (first = __atomic_fetch_add(&nextBlock, chunkSize, __ATOMIC_RELAXED)) < grid.count();) {
    for (u64 number = first; number < std::min(first + chunkSize, grid.count()); ++number)
      runBlock(number);
  }
}

void runInTurn(const Launch &launch) {
  prepareBlocks(launch);
  const BlockTurns turns(launch.gridSize.count());
  for (u64 turn = 0; turn < turns.count; ++turn)
    runBlock(turns.at(turn));
}

/// Takes `lock` held, and releases it while it works.
void takePart(const Launch &launch) {
  pthread_mutex_unlock(&lock);
  Fault fault;
  catchFault(launch, fault, runChunks);
  if (fault.error)
    __atomic_store_n(&nextBlock, launch.gridSize.count(), __ATOMIC_RELAXED);
  pthread_mutex_lock(&lock);
  openLaunch = nullptr;
  if (fault.error && (!firstFault.error || fault.block < firstFault.block))
    firstFault = fault;
}

void *help(void *) {
  pthread_mutex_lock(&lock);
  for (;;) {
    while (!openLaunch)
      pthread_cond_wait(&launchPosted, &lock);
    ++busyHelpers;
    takePart(*openLaunch);
    if (--busyHelpers == 0)
      pthread_cond_signal(&helpersDone);
  }
}

/// Returns how many cores will work, with the caller's.
u32 startHelpers() {
  cpu_set_t allowed;
  const u32 available = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
  u32 cores = 1;
  for (pthread_t helper; cores < available && cores < mostCores; ++cores) {
    if (pthread_create(&helper, nullptr, help, nullptr))
      break;
    pthread_detach(helper);
  }
  return cores;
}

} // namespace

Fault emulator::runGrid(const Launch &launch) {
  if (launch.kernel.dependsOnOrder || settings.watches || settings.order > Order::Forward) {
    Fault fault;
    catchFault(launch, fault, runInTurn);
    return fault;
  }
  static const u32 cores = startHelpers();
  const u64 blocks = launch.gridSize.count();
  pthread_mutex_lock(&lock);
  nextBlock = 0;
  chunkSize = blocks / (cores * chunksPerCore) + 1;
  if (blocks > 1) {
    openLaunch = &launch;
    pthread_cond_broadcast(&launchPosted);
  }
  takePart(launch);
  while (busyHelpers)
    pthread_cond_wait(&helpersDone, &lock);
  const Fault fault = firstFault;
  pthread_mutex_unlock(&lock);
  return fault;
}
