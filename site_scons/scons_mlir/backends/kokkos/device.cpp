// The runtime's device, on Kokkos's default execution space. It is compiled in one unit with the
// emitted program, whose types it uses. Nothing here may run before start.cpp has checked the CPU.

#include "scons_mlir/device.h"

#include <cstdlib>
#include <map>

// A Kokkos that was compiled against glibc 2.32 or later reads this. 0 is always safe.
extern "C" {
[[gnu::weak, gnu::visibility("hidden")]] char __libc_single_threaded = 0;
}

namespace scons_mlir::device {
namespace {

constexpr Address alignment = 256;

/// Never destroyed: a View must not be freed after Kokkos has ended.
std::map<Address, Block> &blocks() {
  static auto &made = *new std::map<Address, Block>;
  return made;
}

Pool &pool() {
  static Pool &made = *new Pool;
  return made;
}

View<char> onDevice(Address address, size_t bytes) {
  return View<char>(reinterpret_cast<char *>(address), bytes);
}

} // namespace

const bool readsHostMemory = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

void startKokkos() {
  if (!Kokkos::is_initialized()) {
    char program[] = "", quiet[] = "--kokkos-disable-warnings"; // of threads that are not pinned
    char *arguments[] = {program, quiet, nullptr};
    int count = 2;
    Kokkos::initialize(count, arguments);
  }
#if defined(KOKKOS_ENABLE_OPENMP) && KOKKOS_VERSION < 30700
  // These releases serve only the thread that started them. Calls come from any, one at a time.
  static const auto started = Kokkos::Impl::t_openmp_instance;
  Kokkos::Impl::t_openmp_instance = started;
#endif
}

std::string name() {
  start();
  return std::string("Kokkos ") + Space::name() + ", " + std::to_string(Space().concurrency()) +
         " threads";
}

Address allocate(size_t bytes) {
  start();
  const Block block("scons_mlir::memory", bytes + alignment);
  const Address address = (Address(block.data()) + alignment - 1) / alignment * alignment;
  blocks()[address] = block;
  return address;
}

void release(Address address, size_t) noexcept {
  start();
  blocks().erase(address);
}

void trim() noexcept {
  start();
  pool() = Pool();
}

void upload(Address to, const void *from, size_t bytes) {
  start();
  Kokkos::deep_copy(onDevice(to, bytes),
                    HostView<const char>(static_cast<const char *>(from), bytes));
}

void download(void *to, Address from, size_t bytes) {
  start();
  Kokkos::deep_copy(HostView<char>(static_cast<char *>(to), bytes), onDevice(from, bytes));
}

void synchronize() {
  start();
  Kokkos::fence();
}

} // namespace scons_mlir::device
