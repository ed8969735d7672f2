#pragma once

#include "scons_mlir/error.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

/// What a back end supplies. Work is done in the order of the calls; only `download` and
/// `synchronize` wait for it.
namespace scons_mlir::device {

using Address = uint64_t;

/// Whether kernels can read the host's memory as it is, so that weights need no copy.
extern const bool readsHostMemory;

/// The driver library to load in place of the installed one. Set it before `start`.
inline std::string driverPath;

/// Starts the device, or returns to it. Throws an Error if there is none.
void start();
std::string name();

/// What `allocate` may throw. The program adds how much the whole model needs.
struct OutOfMemory : Error {
  using Error::Error;
};

/// Zeroed, and aligned to at least 256 bytes. `bytes` is not 0.
Address allocate(size_t bytes);
void release(Address address, size_t bytes) noexcept;

/// The source may be reused as soon as this returns, unless the caller has pinned it with CUDA.
void upload(Address to, const void *from, size_t bytes);
void download(void *to, Address from, size_t bytes);
void synchronize();

// The rest have defaults, in device_defaults.cpp.

using Work = std::function<void()>;

/// Like `upload`, for memory that is slow to read, as a mapped file is. The device copies one piece
/// while the host reads the next.
void uploadWhileReading(Address to, const void *from, size_t bytes);

/// Lets `downloadLater` write to this memory without waiting. The memory is never freed.
void pin(void *memory, size_t bytes);
/// Like `download`, to pinned memory, but it need only have arrived after the next wait.
void downloadLater(void *to, Address from, size_t bytes);

/// Frees what the back end itself keeps for later calls, with the last call's results.
void trim() noexcept;

/// Whether `start` registers handlers with pthread_atfork, as OpenMP does.
bool hasForkHandlers();

/// Whether several threads may use the device at once.
bool isThreadSafe();

/// Whether a stand-in runs the kernels, so that times mean nothing.
bool isEmulated();

/// For code that does more around a kernel than to queue it on this device, to turn off.
inline bool mayRecord = true;

/// Whether to use `record`, and what it has returned, at this moment.
bool canReplay();
/// What `work` queues is not done, but kept. The result queues all of it, each time it is called.
/// `work` may only launch kernels that have been launched before.
Work record(const Work &work);

/// By the device's own clock. It waits before and after.
double secondsOf(const Work &work);

struct KernelTime {
  std::string name;
  double seconds;
};

/// Does `work`, and times each of its launches. Empty on a device that does not.
std::vector<KernelTime> timeKernels(const Work &work);

/// Gives a profiler a name for what is queued while this lives.
struct Range {
  explicit Range(const char *name);
  Range(const Range &) = delete;
  ~Range();
};

} // namespace scons_mlir::device
