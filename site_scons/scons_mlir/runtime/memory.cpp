#include "memory.h"

#include "scons_mlir/error.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

namespace scons_mlir::memory {
namespace {

constexpr size_t smallestBlock = 256;
constexpr size_t largestSize = size_t(1) << 48;

/// Blocks are kept for reuse, since freeing one would wait for the device. That is safe because all
/// work is in one queue: whatever takes a block next runs after its last user.
class Pool {
public:
  device::Address take(size_t bytes) {
    // Four sizes between powers of two, so a quarter is wasted at most.
    const size_t step = std::max(std::bit_floor(bytes) / 4, smallestBlock);
    const size_t size = std::max((bytes + step - 1) / step * step, smallestBlock);
    auto block = spare.lower_bound(size);
    if (block == spare.end() || block->first > 2 * size)
      block = spare.emplace(size, device::allocate(size));
    const device::Address address = block->second;
    taken[address] = block->first;
    spare.erase(block);
    return address;
  }

  void give(device::Address address) { spare.emplace(taken.extract(address).mapped(), address); }

  void giveAll() {
    while (!taken.empty())
      give(taken.begin()->first);
  }

private:
  std::multimap<size_t, device::Address> spare;
  std::unordered_map<device::Address, size_t> taken;
};

Pool forProgram, forInputs;

/// Small inputs come with every call, so they are pooled.
constexpr size_t largestPooledInput = 1 << 20;

Buffer owning(device::Address address, std::function<void()> release) {
  return {address, std::shared_ptr<const void>(nullptr, [release](const void *) { release(); })};
}

} // namespace

Buffer allocate(size_t bytes) {
  bytes = std::max(bytes, smallestBlock);
  const device::Address address = device::allocate(bytes);
  return owning(address, [=] { device::release(address, bytes); });
}

Buffer place(const Array &array) {
  const size_t bytes = array.type.bytes();
  const auto host = reinterpret_cast<device::Address>(array.data);
  if (device::readsHostMemory && array.owner && bytes && host % array.type.element->width == 0)
    return {host, array.owner};
  Buffer buffer;
  if (bytes <= largestPooledInput) {
    const device::Address address = forInputs.take(bytes);
    buffer = owning(address, [=] { forInputs.give(address); });
  } else {
    buffer = allocate(bytes);
  }
  device::upload(buffer.address, array.data, bytes);
  return buffer;
}

void endResults() { forProgram.giveAll(); }

// What the stage 'addresses' makes the program call.
extern "C" {

device::Address sconsMlirAllocate(size_t bytes) {
  if (bytes > largestSize)
    fail("a tensor's size came out negative or too large; check the inputs' shapes and values");
  return forProgram.take(bytes);
}

void sconsMlirRelease(device::Address address) { forProgram.give(address); }

device::Address sconsMlirConstant(const void *host, size_t bytes) {
  if (device::readsHostMemory)
    return reinterpret_cast<device::Address>(host);
  static std::map<std::pair<const void *, size_t>, device::Address> uploaded;
  device::Address &address = uploaded[{host, bytes}];
  if (!address) {
    address = device::allocate(std::max(bytes, smallestBlock));
    device::upload(address, host, bytes);
  }
  return address;
}

void sconsMlirUpload(device::Address address, const void *host, size_t bytes) {
  device::upload(address, host, bytes);
}

void sconsMlirDownload(device::Address address, void *host, size_t bytes) {
  device::download(host, address, bytes);
}

void sconsMlirFail(const char *message) { fail(message); }
}

} // namespace scons_mlir::memory
