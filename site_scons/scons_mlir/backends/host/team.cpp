// The threads that share a kernel's points.
//
// A decoded token is hundreds of kernels of a few microseconds. OpenMP takes five times as long as
// this to start and end each, and waits for every thread, even one that the system has put aside.

#include "thread_count.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <immintrin.h>
#include <mutex>
#include <thread>
#include <unistd.h>

namespace scons_mlir {
namespace {

using Range = void (*)(intptr_t arguments, int64_t begin, int64_t end);

/// Longer than the gaps within a call, and short enough to leave the cores to others after it.
constexpr std::chrono::microseconds longestSpin{1000};
constexpr int spinsBetweenYields = 256;

struct Share {
  Range range;
  intptr_t arguments;
  int64_t begin, end;
  /// If set, all threads take from this count as they become free.
  std::atomic<int64_t> *taken;
  int threads;

  void run() const {
    if (!taken)
      return range(arguments, begin, end);
    for (int64_t first = taken->load(); first < end;) {
      const int64_t last = first + std::max<int64_t>((end - first) / (2 * threads), 1);
      if (taken->compare_exchange_weak(first, last)) {
        range(arguments, first, last);
        first = taken->load();
      }
    }
  }
};

/// Spins until `isDone`, or until the time is up.
template <typename Condition> bool spin(Condition isDone) {
  std::chrono::steady_clock::time_point start{};
  for (int spins = 1; !isDone(); ++spins) {
    _mm_pause();
    if (spins % spinsBetweenYields)
      continue;
    const auto now = std::chrono::steady_clock::now();
    if (spins == spinsBetweenYields)
      start = now;
    if (now - start > longestSpin)
      return false;
    std::this_thread::yield();
  }
  return true;
}

/// A thread and its mailbox, which is one cache line.
class alignas(128) Worker {
public:
  Worker() : thread([this] { serve(); }) {}

  ~Worker() {
    set(State::Stopped);
    thread.join();
  }

  void post(const Share &next) {
    share = next;
    set(State::Posted);
  }

  /// Whoever comes first does the share, so a thread that is asleep or put aside delays nothing.
  void runIfUnclaimed() {
    State posted = State::Posted;
    if (state.load() == posted && state.compare_exchange_strong(posted, State::Running)) {
      share.run();
      set(State::Idle);
    }
  }

  void awaitShare() { waitWhile(State::Running); }

private:
  enum class State : int { Idle, Posted, Running, Stopped };

  void serve() {
    for (State seen; (seen = state.load()) != State::Stopped;)
      seen == State::Posted ? runIfUnclaimed() : waitWhile(seen);
  }

  void set(State next) {
    state.store(next);
    state.notify_all();
  }

  void waitWhile(State seen) {
    if (!spin([&] { return state.load() != seen; }))
      state.wait(seen);
  }

  std::atomic<State> state{State::Idle};
  Share share;
  std::thread thread;
};

class Team {
public:
  /// After a fork the threads are gone, and the caller does their shares.
  ~Team() {
    if (getpid() == owner && busy.try_lock())
      delete &workers;
  }

  void run(Range range, intptr_t arguments, int64_t count, bool onDemand) {
    const std::unique_lock lock(busy, std::try_to_lock);
    if (!lock) // another program of this process has the threads
      return range(arguments, 0, count);
    try {
      while (std::ssize(workers) + 1 < std::min<int64_t>(size, count))
        workers.emplace_back();
    } catch (const std::system_error &) { // a limit on processes
      size = workers.size() + 1;
    }
    const int threads = std::min<int64_t>(size, count);
    alignas(128) std::atomic<int64_t> taken = 0;
    const auto share = [&](int thread) -> Share {
      if (onDemand)
        return {range, arguments, 0, count, &taken, threads};
      const int64_t begin = count * thread / threads, end = count * (thread + 1) / threads;
      return {range, arguments, begin, end, nullptr, threads};
    };
    for (int thread = 1; thread < threads; ++thread)
      workers[thread - 1].post(share(thread));
    share(0).run();
    for (int thread = 1; thread < threads; ++thread)
      workers[thread - 1].runIfUnclaimed();
    for (int thread = 1; thread < threads; ++thread)
      workers[thread - 1].awaitShare();
  }

private:
  int size = threadCount();
  const pid_t owner = getpid();
  std::mutex busy;
  std::deque<Worker> &workers = *new std::deque<Worker>;
};

} // namespace

/// What the stage 'threads' makes a kernel call. `count` is at least 2.
extern "C" void sconsMlirShare(Range range, intptr_t arguments, int64_t count, int64_t onDemand) {
  static Team team;
  team.run(range, arguments, count, onDemand);
}

} // namespace scons_mlir
