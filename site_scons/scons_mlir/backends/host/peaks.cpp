#include "scons_mlir/peaks.h"

#include "scons_mlir/error.h"
#include "scons_mlir/timing.h"
#include "thread_count.h"

#include <barrier>
#include <cstring>
#include <functional>
#include <sched.h>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace scons_mlir {
namespace {

constexpr int runs = 5;
constexpr size_t megabyte = 1 << 20;
constexpr int64_t steps = 1 << 21;
constexpr int chains = 12; // enough to hide the latency of two units, in 16 registers

template <int Bytes> using Vector [[gnu::vector_size(Bytes)]] = float;
template <typename T> [[gnu::always_inline]] inline void keep(T &value) {
  asm volatile("" : "+m"(value));
}

template <int Bytes, int Streams>
[[gnu::always_inline]] inline void read(const char *start, size_t bytes) {
  const auto *data = reinterpret_cast<const Vector<Bytes> *>(start);
  // A little less, or streams that are a power of two apart would meet in the caches.
  const size_t length = bytes / Bytes / Streams - 34;
  Vector<Bytes> sums[Streams] = {}, total = {};
  for (size_t at = 0; at + 1 < length; at += 2)
#pragma unroll
    for (int stream = 0; stream < Streams; ++stream)
      sums[stream] += data[stream * length + at] + data[stream * length + at + 1];
  for (int stream = 0; stream < Streams; ++stream)
    total += sums[stream];
  keep(total);
}

template <int Bytes> [[gnu::always_inline]] inline void multiplyAndAdd() {
  Vector<Bytes> sums[chains], factor = Vector<Bytes>{} + 0.5f, total = {};
  keep(factor);
  for (int chain = 0; chain < chains; ++chain)
    sums[chain] = factor + float(chain);
  for (int64_t step = 0; step < steps; ++step)
#pragma unroll
    for (Vector<Bytes> &sum : sums)
      sum = sum * factor + factor;
  for (const Vector<Bytes> &sum : sums)
    total += sum;
  keep(total);
}

/// The loops for one width of vectors. Prefetchers differ in how many streams suit them.
struct Loops {
  int bytes;
  void (*multiplyAndAdd)();
  std::vector<void (*)(const char *, size_t)> reads;
};

#define READ(BYTES, FEATURES, STREAMS)                                                             \
  [](const char *start, size_t bytes)                                                              \
      __attribute__((target(FEATURES))) { read<BYTES, STREAMS>(start, bytes); }
#define LOOPS(BYTES, FEATURES)                                                                     \
  Loops {                                                                                          \
    BYTES, []() __attribute__((target(FEATURES))) { multiplyAndAdd<BYTES>(); }, {                  \
      READ(BYTES, FEATURES, 2), READ(BYTES, FEATURES, 4), READ(BYTES, FEATURES, 8)                 \
    }                                                                                              \
  }

Loops widestLoops() {
  if (__builtin_cpu_supports("avx512f"))
    return LOOPS(64, "avx512f");
  return __builtin_cpu_supports("fma") ? LOOPS(32, "avx,fma") : LOOPS(16, "sse2");
}

/// The median seconds from the first thread's start to the last one's end.
double secondsOnAll(int count, const std::function<void(int)> &part) {
  std::vector<std::chrono::steady_clock::time_point> starts(count);
  std::vector<double> seconds;
  std::barrier before(count);
  std::barrier after(count,
                     [&]() noexcept { seconds.push_back(secondsSince(std::ranges::min(starts))); });
  const auto work = [&](int thread) {
    for (int run = -1; run < runs; ++run) {
      before.arrive_and_wait();
      starts[thread] = std::chrono::steady_clock::now();
      part(thread);
      after.arrive_and_wait();
    }
  };
  std::vector<std::jthread> others;
  for (int thread = 1; thread < count; ++thread)
    others.emplace_back(work, thread);
  work(0);
  return median({seconds.begin() + 1, seconds.end()}); // the first warms up
}

double bandwidth(const Loops &loops, int threads) {
  const size_t cache = std::max(sysconf(_SC_LEVEL3_CACHE_SIZE), 0L);
  const size_t each =
      std::clamp(8 * cache, 256 * megabyte, 1024 * megabyte) / threads / 4096 * 4096;
  const size_t bytes = each * threads;
  void *mapped = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED)
    fail("out of memory: measuring the bandwidth takes ", bytes / megabyte, " MB");
  madvise(mapped, bytes, MADV_HUGEPAGE);
  char *data = static_cast<char *>(mapped);
  { // Each page is first written by its reader, which puts it near that core.
    std::vector<std::jthread> writers;
    for (int thread = 0; thread < threads; ++thread)
      writers.emplace_back([=] { std::memset(data + thread * each, 0x3c, each); });
  }
  double best = 0;
  for (const auto read : loops.reads)
    best =
        std::max(best, bytes / secondsOnAll(threads, [&](int n) { read(data + n * each, each); }));
  munmap(mapped, bytes);
  return best;
}

} // namespace

Peaks measurePeaks() {
  const Loops loops = widestLoops();
  const int threads = threadCount();
  const double operations = 2.0 * threads * steps * chains * loops.bytes / sizeof(float);
  return {bandwidth(loops, threads),
          {{"f32", operations / secondsOnAll(threads, [&](int) { loops.multiplyAndAdd(); })}}};
}

} // namespace scons_mlir
