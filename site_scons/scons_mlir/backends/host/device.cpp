#include "scons_mlir/device.h"

#include "scons_mlir/error.h"
#include "thread_count.h"

#include <cstring>
#include <sys/mman.h>

namespace scons_mlir::device {

const bool readsHostMemory = true;

void start() {}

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

} // namespace scons_mlir::device
