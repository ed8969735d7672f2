// Preloaded into the processes that a stage starts. It appends each file that they name to the log
// in SCONS_MLIR_READS, as a letter for its use, its absolute path and a zero byte.

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/fcntl.h>
#include <linux/limits.h>
#include <sys/syscall.h>

// The headers of these also declare the functions that are replaced below.
extern "C" {
long syscall(long, ...);
char *getenv(const char *);
int snprintf(char *, size_t, const char *, ...);
char *strchr(const char *, int);
}

namespace {

constexpr char Read = 'r', Look = 's', List = 'l', Write = 'w';
char logPath[64];

long resolveFolder(long folder, char *out) {
  if (int(folder) == AT_FDCWD)
    return syscall(SYS_getcwd, out, PATH_MAX) - 1;
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", int(folder));
  return syscall(SYS_readlink, link, out, PATH_MAX);
}

// The log is opened each time, as a program may close descriptors that it does not know.
void note(char use, long folder, const char *path) {
  if (!*logPath || !path || !*path)
    return;
  int earlier = errno;
  char record[2 * PATH_MAX + 3] = {use};
  long length = *path == '/' ? 0 : resolveFolder(folder, record + 1);
  long log = length < 0 ? -1 : syscall(SYS_open, logPath, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log >= 0) {
    int rest =
        snprintf(record + 1 + length, PATH_MAX + 2, "%s%.*s", length ? "/" : "", PATH_MAX, path);
    syscall(SYS_write, log, record, length + rest + 2);
    syscall(SYS_close, log);
  }
  errno = earlier;
}

char useOfFlags(long flags) {
  if (flags & (O_WRONLY | O_TRUNC | O_EXCL))
    return Write;
  return flags & (O_DIRECTORY | O_PATH) ? Look : Read;
}

char useOfMode(long mode) { return *reinterpret_cast<const char *>(mode) == 'r' ? Read : Write; }

// The loader opens libraries without the C library.
[[gnu::destructor]] void noteLibraries() {
  auto each = [](dl_phdr_info *library, size_t, void *) {
    if (strchr(library->dlpi_name, '/'))
      note(Look, AT_FDCWD, library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(each, nullptr);
}

[[gnu::constructor]] void start() {
  if (const char *log = getenv("SCONS_MLIR_READS"))
    snprintf(logPath, sizeof logPath, "%s", log);
  char program[PATH_MAX + 1] = {};
  syscall(SYS_readlink, "/proc/self/exe", program, PATH_MAX);
  note(Look, AT_FDCWD, program);
  noteLibraries();
}

} // namespace

// On x86-64 each of these takes at most six integers or pointers, and returns one.
#define WATCH(name, use, folder, path)                                                             \
  extern "C" long name(long a, long b, long c, long d, long e, long f) {                           \
    static decltype(&name) next;                                                                   \
    if (!next)                                                                                     \
      next = reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name));                           \
    note(use, folder, reinterpret_cast<const char *>(path));                                       \
    return next(a, b, c, d, e, f);                                                                 \
  }
#define WATCH_BOTH(name, ...) WATCH(name, __VA_ARGS__) WATCH(name##64, __VA_ARGS__)

WATCH_BOTH(open, useOfFlags(b), AT_FDCWD, a)
WATCH_BOTH(openat, useOfFlags(c), a, b)
WATCH(__open_2, useOfFlags(b), AT_FDCWD, a)
WATCH(__open64_2, useOfFlags(b), AT_FDCWD, a)
WATCH(__openat_2, useOfFlags(c), a, b)
WATCH(__openat64_2, useOfFlags(c), a, b)
WATCH_BOTH(fopen, useOfMode(b), AT_FDCWD, a)
WATCH_BOTH(freopen, useOfMode(b), AT_FDCWD, a)
WATCH_BOTH(creat, Write, AT_FDCWD, a)
WATCH(rename, Write, AT_FDCWD, b)
WATCH(renameat, Write, c, d)
WATCH(renameat2, Write, c, d)
WATCH(opendir, List, AT_FDCWD, a)
WATCH(fdopendir, List, a, ".")
WATCH_BOTH(scandir, List, AT_FDCWD, a)
WATCH_BOTH(stat, Look, AT_FDCWD, a)
WATCH_BOTH(lstat, Look, AT_FDCWD, a)
WATCH_BOTH(fstatat, Look, a, b)
WATCH_BOTH(__xstat, Look, AT_FDCWD, b)
WATCH_BOTH(__lxstat, Look, AT_FDCWD, b)
WATCH_BOTH(__fxstatat, Look, b, c)
WATCH(statx, Look, a, b)
WATCH(access, Look, AT_FDCWD, a)
WATCH(eaccess, Look, AT_FDCWD, a)
WATCH(faccessat, Look, a, b)
WATCH(execve, Look, AT_FDCWD, a)
