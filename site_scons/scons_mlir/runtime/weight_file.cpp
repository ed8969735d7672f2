#include "weight_file.h"

#include "scons_mlir/error.h"

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <thread>
#include <unistd.h>

namespace scons_mlir {
namespace {

using namespace std::chrono_literals;

/// The calls of a model this small would notice the system calls that watch a mapped file.
constexpr off_t largestCopied = 4 << 20;
/// A write within one tick of the file system's clock would leave the file's times as they are.
constexpr auto tick = 20ms, coarseTick = 2000ms;
/// A writer that has the file open is taken to have finished after this long.
constexpr auto longestPause = 1000ms;
constexpr auto longestWait = 5s;

struct Owner {
  std::shared_ptr<WeightFile> file;
  void operator()(const void *) { file.reset(); }
};

std::chrono::nanoseconds timeOf(const timespec &time) {
  return time.tv_sec * 1s + time.tv_nsec * 1ns;
}

enum class Writers { None, Some, Unknown };

/// The kernel refuses a read lease to a file that is open for writing. It tells only the file's
/// owner, and a network file system has other reasons to refuse.
Writers writersOf(int descriptor) {
  constexpr unsigned long xfs = 0x58465342, zfs = 0x2fc12fc1, overlay = 0x794c7630;
  constexpr unsigned long local[] = {EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC, xfs, zfs,
                                     overlay};
  struct statfs system;
  if (fstatfs(descriptor, &system) != 0 || !std::ranges::count(local, size_t(system.f_type)))
    return Writers::Unknown;
  // A writer that comes during the lease sends a signal, and the usual one would end the process.
  if (fcntl(descriptor, F_SETSIG, SIGURG) != 0)
    return Writers::Unknown;
  if (fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0)
    return errno == EAGAIN ? Writers::Some : Writers::Unknown;
  fcntl(descriptor, F_SETLEASE, F_UNLCK);
  return Writers::None;
}

/// There a write through a mapping never moves the times.
bool isInMemory(int descriptor) {
  struct statfs system;
  return fstatfs(descriptor, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

} // namespace

WeightFile::WeightFile(const std::string &given) {
  std::error_code error;
  path = std::filesystem::canonical(given, error);
  if (error)
    fail("cannot be opened: ", error.message());
  if (!std::filesystem::is_regular_file(path, error))
    fail("cannot be read: it is not a regular file");
  if ((descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC)) < 0)
    fail("cannot be opened: ", std::strerror(errno));
  try {
    // A writer's own mapping can change the bytes and leave the times.
    const bool isCopied = awaitWriters() || seen.st_size <= largestCopied || isInMemory(descriptor);
    if (seen.st_size == 0)
      return;
    const void *start = isCopied
                            ? mmap(nullptr, seen.st_size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                            : mmap(nullptr, seen.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (start == MAP_FAILED)
      fail("cannot be read: ", std::strerror(errno));
    content = {static_cast<const char *>(start), size_t(seen.st_size)};
    if (isCopied) {
      copy();
      return;
    }
    region = &bus_errors::Region::add(content);
    touches.emplace(descriptor);
    if (!isAsSeen()) // a later touch would hide it
      fail("it was written while it was being read. Try again when that has finished.");
  } catch (...) {
    release();
    throw;
  }
}

/// Returns whether one still has the file open.
bool WeightFile::awaitWriters() {
  const auto began = std::chrono::steady_clock::now();
  for (auto since = began;; std::this_thread::sleep_for(2ms)) {
    const auto now = std::chrono::steady_clock::now();
    const auto today = std::chrono::system_clock::now().time_since_epoch();
    const auto before = timeOf(seen.st_ctim);
    if (fstat(descriptor, &seen) != 0)
      fail("cannot be read: ", std::strerror(errno));
    if (timeOf(seen.st_ctim) != before)
      since = now;
    const bool isOpen = writersOf(descriptor) == Writers::Some;
    const auto needed = !seen.st_ctim.tv_nsec ? coarseTick : isOpen ? longestPause : tick;
    if (today - timeOf(seen.st_ctim) > needed || now - since > needed) // a server's clock may lead
      return isOpen;
    if (now - began > longestWait)
      fail("it is being written. Try again when that has finished.");
  }
}

void WeightFile::copy() {
  char *start = const_cast<char *>(content.data());
  size_t done = 0;
  while (done < content.size()) {
    const ssize_t count = pread(descriptor, start + done, content.size() - done, done);
    if (count < 0 && errno != EINTR)
      fail("cannot be read: ", std::strerror(errno));
    if (count == 0)
      break;
    done += std::max<ssize_t>(count, 0);
  }
  if (done < content.size() || !isAsSeen())
    fail("it was written while it was being read. Try again when that has finished.");
  close(descriptor);
  descriptor = -1;
}

bool WeightFile::isAsSeen() {
  struct stat now, named;
  if (fstat(descriptor, &now) != 0 || now.st_size != seen.st_size ||
      timeOf(now.st_mtim) != timeOf(seen.st_mtim))
    return false;
  if (timeOf(now.st_ctim) == timeOf(seen.st_ctim))
    return true;
  // `cp -p` may leave no other trace. But renaming, linking and chmod move this time too.
  const bool isMoved = stat(path.c_str(), &named) != 0 || named.st_ino != now.st_ino;
  if (!isMoved && now.st_nlink == seen.st_nlink && now.st_mode == seen.st_mode &&
      now.st_uid == seen.st_uid && now.st_gid == seen.st_gid)
    return false;
  seen = now;
  return true;
}

bool WeightFile::wasOnlyTouched() {
  if (fstat(descriptor, &seen) != 0 || size_t(seen.st_size) != content.size())
    return false;
  // The touch ends meanwhile, and any later write moves the times again.
  std::this_thread::sleep_for(tick);
  return seen.st_ctim.tv_nsec && writersOf(descriptor) == Writers::None && touches->wereAll();
}

void WeightFile::requireUnchanged() {
  if (region &&
      (hasChanged = hasChanged || region->isZeroed() || !(isAsSeen() || wasOnlyTouched())))
    throw ChangedWeights(path + " was changed while the model was using it. Open the model again. "
                                "To leave running models alone, rename a new file over the old.");
}

void WeightFile::release() noexcept {
  if (region)
    region->remove();
  if (!content.empty())
    munmap(const_cast<char *>(content.data()), content.size());
  if (descriptor >= 0)
    close(descriptor);
}

std::shared_ptr<const void> WeightFile::asOwner(std::shared_ptr<WeightFile> file) {
  return {file->content.data(), Owner{file}};
}

std::shared_ptr<WeightFile> WeightFile::mappedBy(const std::shared_ptr<const void> &owner) {
  const Owner *found = std::get_deleter<Owner>(owner);
  return found && found->file->region ? found->file : nullptr;
}

} // namespace scons_mlir
