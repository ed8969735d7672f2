// The parts of device.h that a back end may leave out.

#include "scons_mlir/device.h"

#include <chrono>

namespace scons_mlir::device {

[[gnu::weak]] void uploadWhileReading(Address to, const void *from, size_t bytes) {
  upload(to, from, bytes);
}

[[gnu::weak]] void pin(void *, size_t) {}

[[gnu::weak]] void downloadLater(void *to, Address from, size_t bytes) {
  download(to, from, bytes);
}

[[gnu::weak]] void trim() noexcept {}

[[gnu::weak]] bool hasForkHandlers() { return false; }

[[gnu::weak]] bool isThreadSafe() { return false; }

[[gnu::weak]] bool isEmulated() { return false; }

[[gnu::weak]] bool canReplay() { return false; }

[[gnu::weak]] Work record(const Work &work) { return work; }

[[gnu::weak]] double secondsOf(const Work &work) {
  synchronize();
  const auto start = std::chrono::steady_clock::now();
  work();
  synchronize();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

[[gnu::weak]] std::vector<KernelTime> timeKernels(const Work &work) {
  work();
  return {};
}

[[gnu::weak]] Range::Range(const char *) {}

[[gnu::weak]] Range::~Range() {}

} // namespace scons_mlir::device
