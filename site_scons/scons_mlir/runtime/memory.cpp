#include "scons_mlir/memory.h"

#include "scons_mlir/error.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <utility>

namespace scons_mlir::memory {
namespace {

constexpr size_t smallestBlock = 256;
/// A smaller one is not worth a wait for the device.
constexpr size_t smallestDropped = 64 << 10;
constexpr size_t largestSize = size_t(1) << 48;

/// Pools live in several files, so this must not depend on the order of their construction.
std::vector<Pool *> &programPools() {
  static auto &pools = *new std::vector<Pool *>;
  return pools;
}

Pool &forProgram = *new Pool(device::allocate, device::release, Pool::Owner::Program);
Pool &forInputs = *new Pool(device::allocate, device::release, Pool::Owner::Runtime);
std::mutex inputsInUse;

thread_local Pool *ownPool = nullptr;

/// Small inputs come with every call, so they are pooled.
constexpr size_t largestPooledInput = 1 << 20;

Buffer owning(device::Address address, std::function<void()> release) {
  return {address, std::shared_ptr<const void>(nullptr, [release](const void *) { release(); })};
}

} // namespace

Pool::Pool(Source source, Sink sink, Owner owner) : source(source), sink(sink) {
  if (owner == Owner::Program)
    programPools().push_back(this);
}

Pool::~Pool() {
  giveAll();
  trim();
}

device::Address Pool::take(size_t bytes) {
  if (bytes > largestSize)
    fail("a tensor's size came out negative or too large; check the inputs' shapes and values");
  // Four sizes between powers of two, so a quarter is wasted at most.
  const size_t step = std::max(std::bit_floor(bytes) / 4, smallestBlock);
  const size_t size = std::max((bytes + step - 1) / step * step, smallestBlock);
  auto block = spare.lower_bound({size, 0});
  if (block == spare.end() || block->first.first > 2 * size) {
    dropOutgrown(size);
    block = spare.emplace(std::pair(size, source(size)), calls).first;
  }
  const auto [found, address] = block->first;
  taken[address] = found;
  spare.erase(block);
  return address;
}

/// Smaller blocks that only earlier calls have used. Larger ones stay, so that calls which
/// alternate between shapes soon stop allocating.
void Pool::dropOutgrown(size_t size) {
  auto block = spare.lower_bound({smallestDropped, 0});
  while (block != spare.end() && block->first.first < size) {
    const bool isStale = block->second != calls;
    if (isStale)
      sink(block->first.second, block->first.first);
    block = isStale ? spare.erase(block) : std::next(block);
  }
}

bool Pool::give(device::Address address) {
  const auto block = taken.extract(address);
  if (block)
    spare.emplace(std::pair(block.mapped(), address), calls);
  return bool(block);
}

void Pool::giveAll() {
  while (!taken.empty())
    give(taken.begin()->first);
  ++calls;
}

void Pool::trim() noexcept {
  for (const auto &[block, _] : spare)
    sink(block.second, block.first);
  spare.clear();
}

UsingPool::UsingPool(Pool *pool) : outer(std::exchange(ownPool, pool)) {}

UsingPool::~UsingPool() { ownPool = outer; }

std::string spell(size_t bytes) {
  const char *units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const int unit = (std::bit_width(bytes | 1) - 1) / 10;
  char text[32];
  std::snprintf(text, sizeof text, "%.*f %s", unit ? 1 : 0, std::ldexp(bytes, -10 * unit),
                units[unit]);
  return text;
}

Buffer allocate(size_t bytes) {
  bytes = std::max(bytes, smallestBlock);
  const device::Address address = device::allocate(bytes);
  return owning(address, [=] { device::release(address, bytes); });
}

Buffer place(const Array &array, bool isMapped) {
  const size_t bytes = array.type.bytes();
  const auto host = reinterpret_cast<device::Address>(array.data);
  if (device::readsHostMemory && array.owner && bytes && host % array.type.element->width == 0)
    return {host, array.owner};
  Buffer buffer;
  if (bytes <= largestPooledInput) {
    const std::lock_guard lock(inputsInUse);
    const device::Address address = forInputs.take(bytes);
    buffer = owning(address, [=] {
      const std::lock_guard lock(inputsInUse);
      forInputs.give(address);
    });
  } else {
    buffer = allocate(bytes);
  }
  (isMapped ? device::uploadWhileReading : device::upload)(buffer.address, array.data, bytes);
  return buffer;
}

bool release(device::Address address) {
  if (ownPool)
    return ownPool->give(address);
  return std::ranges::any_of(programPools(), [&](Pool *pool) { return pool->give(address); });
}

void endResults() {
  if (ownPool)
    return ownPool->giveAll();
  std::ranges::for_each(programPools(), &Pool::giveAll);
}

void trim() noexcept {
  std::ranges::for_each(programPools(), &Pool::trim);
  const std::lock_guard lock(inputsInUse);
  forInputs.trim();
}

std::atomic<uint64_t> unrecordableCalls = 0;

// What the stage 'addresses' makes the program call.
extern "C" {

device::Address sconsMlirAllocate(size_t bytes) {
  ++unrecordableCalls;
  return (ownPool ? *ownPool : forProgram).take(bytes);
}

void sconsMlirRelease(device::Address address) { release(address); }

// The reference pipelines' memref.alloc and memref.dealloc.
device::Address _mlir_memref_to_llvm_alloc(size_t bytes) { return forProgram.take(bytes); }
void _mlir_memref_to_llvm_free(device::Address address) { release(address); }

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

// The name under which a chain calls it after llvm-request-c-wrappers.
device::Address _mlir_ciface_sconsMlirConstant(const void *host, size_t bytes) {
  return sconsMlirConstant(host, bytes);
}

void sconsMlirUpload(device::Address address, const void *host, size_t bytes) {
  device::upload(address, host, bytes);
}

void sconsMlirDownload(device::Address address, void *host, size_t bytes) {
  ++unrecordableCalls;
  device::download(host, address, bytes);
}

void sconsMlirFail(const char *message) { throw FailedCheck(message); }
}

} // namespace scons_mlir::memory
