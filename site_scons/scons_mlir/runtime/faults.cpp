#include "faults.h"

#include <mutex>
#include <new>
#include <utility>

namespace scons_mlir {
namespace {

constexpr size_t pageBytes = 4096; // memory is pinned by the page

/// A pinned page is kept for the next program, as a copy to it may still be queued.
auto &sparePages = *new std::vector<uint32_t *>; // a static Program may end after this file
std::mutex sparePagesInUse;

uint32_t *takePage() {
  const std::lock_guard lock(sparePagesInUse);
  if (sparePages.empty()) {
    void *page = operator new(pageBytes, std::align_val_t(pageBytes));
    device::pin(page, pageBytes);
    return static_cast<uint32_t *>(page);
  }
  uint32_t *page = sparePages.back();
  sparePages.pop_back();
  return page;
}

} // namespace

Faults::~Faults() {
  const std::lock_guard lock(sparePagesInUse);
  if (codes)
    sparePages.push_back(codes);
}

void Faults::expect(device::Address flag, const std::vector<std::string> &messages) {
  if (!codes)
    codes = takePage();
  device::downloadLater(codes + expected.size(), flag, sizeof *codes);
  expected.push_back(&messages);
  if (expected.size() == pageBytes / sizeof *codes) {
    device::synchronize();
    report();
  }
}

void Faults::report() {
  const uint32_t *code = codes;
  for (const std::vector<std::string> *messages : std::exchange(expected, {}))
    if (const uint32_t number = *code++; number < messages->size())
      throw FailedCheck((*messages)[number]);
}

} // namespace scons_mlir
