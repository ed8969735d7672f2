#pragma once

#include "scons_mlir/program.h"

#include <atomic>
#include <map>
#include <unordered_map>

/// The device's memory, for the runtime and for the generated program.
namespace scons_mlir::memory {

/// Blocks are kept for reuse, since freeing one would wait for the device. That is safe because all
/// work is in one queue: whatever takes a block next runs after its last user.
/// A global pool is never destroyed, as a static Program may end after any other static object.
class Pool {
public:
  using Source = device::Address (*)(size_t bytes);
  using Sink = void (*)(device::Address address, size_t bytes) noexcept;
  /// `release` and `endResults` work on the program's pools, which are global.
  enum class Owner { Program, Runtime };

  Pool(Source source, Sink sink, Owner owner);
  Pool(const Pool &) = delete;
  ~Pool();

  device::Address take(size_t bytes);
  /// False if the block is not one that was taken from here.
  bool give(device::Address address);
  /// At the start of a call.
  void giveAll();
  /// Returns every spare block to the device.
  void trim() noexcept;

private:
  void dropOutgrown(size_t size);

  Source source;
  Sink sink;
  uint64_t calls = 0;
  /// By size and address, so that the same requests get the same blocks and a call can be replayed.
  /// Each has the number of the call that last used it.
  std::map<std::pair<size_t, device::Address>, uint64_t> spare;
  std::unordered_map<device::Address, size_t> taken;
};

/// While this lives, the code that this thread runs allocates from the pool, unless that is null.
class UsingPool {
public:
  explicit UsingPool(Pool *pool);
  UsingPool(const UsingPool &) = delete;
  ~UsingPool();

private:
  Pool *outer;
};

/// Such as "1.5 GiB".
std::string spell(size_t bytes);

/// Zeroed, and given back to the device with its last copy.
Buffer allocate(size_t bytes);

/// The array where kernels can read it: a copy, or the array itself. `isMapped`: from a file.
Buffer place(const Array &array, bool isMapped = false);

/// Takes back a block that the program allocated. False if there is none at this address.
bool release(device::Address address);

/// Takes back what the program allocated in its last call and did not release, such as results.
void endResults();

/// Returns to the device what the pools keep for later calls.
void trim() noexcept;

/// How often generated code has allocated or downloaded, as the launcher of a script's kernel may.
extern std::atomic<uint64_t> unrecordableCalls;

} // namespace scons_mlir::memory
