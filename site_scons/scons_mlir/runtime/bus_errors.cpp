#include "bus_errors.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <pthread.h>
#include <sys/mman.h>
#include <utility>

namespace scons_mlir::bus_errors {
namespace {

/// Regions are reused and never freed, so that the handler needs no lock.
std::atomic<Region *> regions = nullptr;

/// The host may put a handler in front of ours, which may call ours in turn. So each installation
/// has a function of its own, and a signal only ever goes on to a handler that is older.
constexpr size_t mostInstallations = 32;
struct sigaction displaced[mostInstallations];
std::atomic<size_t> installations = 0;

void passOn(struct sigaction &older, siginfo_t *info, void *context) {
  const struct sigaction action = older;
  const bool wasSent = info->si_code <= 0;
  if (action.sa_handler == SIG_IGN && wasSent)
    return;
  if (action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL) {
    std::signal(SIGBUS, SIG_DFL);
    if (wasSent) // a fault comes again by itself
      std::raise(SIGBUS);
    return;
  }
  if (action.sa_flags & SA_RESETHAND)
    older.sa_handler = SIG_DFL;
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(SIGBUS, info, context);
  else
    action.sa_handler(SIGBUS);
}

template <size_t installation> void handle(int, siginfo_t *info, void *context) {
  const int cause = errno;
  const bool isOurs = info->si_code > 0 && Region::zeroAround(info->si_addr);
  errno = cause;
  if (!isOurs)
    passOn(displaced[installation], info, context);
}

constexpr auto handlers = []<size_t... each>(std::index_sequence<each...>) {
  return std::array{&handle<each>...};
}(std::make_index_sequence<mostInstallations>());

void install() {
  struct sigaction action;
  sigaction(SIGBUS, nullptr, &action);
  if (installations >= mostInstallations || std::ranges::count(handlers, action.sa_sigaction))
    return;
  if (const size_t number = installations++; number < mostInstallations) {
    displaced[number] = action; // whose mask and flags stay in force
    action.sa_sigaction = handlers[number];
    action.sa_flags = (action.sa_flags | SA_SIGINFO | SA_ONSTACK) & ~SA_RESETHAND;
    sigaction(SIGBUS, &action, &displaced[number]);
  }
}

/// Returns whether it was blocked.
bool mask(int how) {
  sigset_t only, before;
  sigemptyset(&only);
  sigaddset(&only, SIGBUS);
  pthread_sigmask(how, &only, &before);
  return sigismember(&before, SIGBUS);
}

} // namespace

Region &Region::add(std::string_view mapped) {
  Region *region = regions;
  while (region && region->isTaken.exchange(true))
    region = region->next;
  if (!region) {
    region = new Region;
    while (!regions.compare_exchange_weak(region->next, region)) {
    }
  }
  region->zeroed = false;
  region->bytes = mapped.size();
  region->start = mapped.data();
  install();
  return *region;
}

bool Region::zeroAround(const void *address) {
  for (Region *region = regions; region; region = region->next) {
    char *start = const_cast<char *>(region->start.load());
    if (start && uintptr_t(address) - uintptr_t(start) < region->bytes) {
      region->zeroed = true;
      constexpr int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
      return mmap(start, region->bytes, PROT_READ, flags, -1, 0) != MAP_FAILED;
    }
  }
  return false;
}

Catching::Catching() : wasBlocked(mask(SIG_UNBLOCK)) { install(); }

Catching::~Catching() {
  if (wasBlocked)
    mask(SIG_BLOCK);
}

} // namespace scons_mlir::bus_errors
