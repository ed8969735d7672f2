#include "scons_mlir/device.h"

#include "cpu_features.h"
#include "scons_mlir/error.h"
#include "thread_count.h"

#include <cstring>
#include <sys/mman.h>

extern "C" {
/// What the kernels were compiled for. Plain x86-64 code lacks it.
[[gnu::weak]] extern const char sconsMlirCpuFeatures[];
/// A package has a second set of kernels. fallback.py makes each call look at the flag.
[[gnu::weak]] extern const char sconsMlirFasterCpuFeatures[];
[[gnu::visibility("hidden")]] bool sconsMlirUsesFasterKernels = false;
}

namespace scons_mlir::device {
namespace {

/// Returns the features that this CPU lacks to run any of them.
std::string chooseKernels() {
  sconsMlirUsesFasterKernels =
      sconsMlirFasterCpuFeatures && host::missingFeatures(sconsMlirFasterCpuFeatures).empty();
  const bool fits = sconsMlirUsesFasterKernels || !sconsMlirCpuFeatures;
  return fits ? "" : host::missingFeatures(sconsMlirCpuFeatures);
}

} // namespace

const bool readsHostMemory = true;

void start() {
  static const std::string missing = chooseKernels();
  if (!missing.empty())
    fail("this CPU lacks features that the model was compiled for: ", missing,
         ". Build it on this machine, or for this CPU with target=cpu-<name>, such as "
         "cpu-x86-64-v3 (AVX2) or cpu-x86-64-v2.");
}

std::string name() { return "the CPU, " + std::to_string(threadCount()) + " threads"; }

Address allocate(size_t bytes) {
  // Pages come zeroed, and only when touched: a long KV cache costs what is filled.
  void *start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    fail("out of memory: cannot allocate ", bytes, " bytes");
  return reinterpret_cast<Address>(start);
}

void release(Address address, size_t bytes) noexcept {
  munmap(reinterpret_cast<void *>(address), bytes);
}

void upload(Address to, const void *from, size_t bytes) {
  std::memcpy(reinterpret_cast<void *>(to), from, bytes);
}

void download(void *to, Address from, size_t bytes) {
  std::memcpy(to, reinterpret_cast<const void *>(from), bytes);
}

void synchronize() {}

bool isThreadSafe() { return true; }

} // namespace scons_mlir::device
