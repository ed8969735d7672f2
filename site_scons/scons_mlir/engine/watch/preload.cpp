// Preloaded into the processes that a stage starts. It appends each file that they name to the log
// in SCONS_MLIR_READS.

#include "log.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <linux/fcntl.h>
#include <linux/limits.h>
#include <sys/syscall.h>

// The headers of these also declare the functions that are replaced below.
extern "C" {
extern char **environ;
long syscall(long, ...);
char *getenv(const char *);
int snprintf(char *, size_t, const char *, ...);
char *strchr(const char *, int);
char *strchrnul(const char *, int);
int strncmp(const char *, const char *, size_t);
}

const char *logPath;

namespace {

/// As `NAME=value`. A child that is given an environment without them gets them back.
char logVariable[96], preloadVariable[96];

long pathOf(long descriptor, char *out) {
  if (int(descriptor) == AT_FDCWD)
    return syscall(SYS_getcwd, out, PATH_MAX) - 1;
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", int(descriptor));
  return syscall(SYS_readlink, link, out, PATH_MAX);
}

// The log is opened each time, as a program may close descriptors that it does not know.
void append(char use, long folder, const char *path) {
  char record[2 * PATH_MAX + 32];
  char *end = record + snprintf(record, 16, "%c%ld ", use, syscall(SYS_gettid));
  const long length = *path == '/' || use == Variable ? 0 : pathOf(folder, end);
  const long log = length < 0 ? -1 : syscall(SYS_open, logPath, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log < 0)
    return;
  end += length;
  end += snprintf(end, PATH_MAX + 2, "%s%.*s", length ? "/" : "", PATH_MAX, path);
  syscall(SYS_write, log, record, end + 1 - record);
  syscall(SYS_close, log);
}

bool isProgram(const char *path) {
  constexpr int executable = 1;
  return syscall(SYS_access, path, executable) == 0;
}

/// Notes each place where execvp would look, and returns the last, which it has written to `out`.
const char *search(const char *name, char (&out)[PATH_MAX]) {
  if (!name || strchr(name, '/'))
    return name;
  const char *folders = getenv("PATH");
  for (folders = folders ? folders : "/bin:/usr/bin";; ++folders) {
    const char *end = strchrnul(folders, ':');
    snprintf(out, PATH_MAX, "%.*s%s%s", int(end - folders), folders, end > folders ? "/" : "",
             name);
    note(Look, AT_FDCWD, out);
    if (isProgram(out) || !*(folders = end))
      return out;
  }
}

void noteSearch(const char *name) {
  char found[PATH_MAX];
  note(Start, AT_FDCWD, search(name, found));
}

char useOfFlags(long flags) {
  if (flags & (O_TRUNC | O_EXCL))
    return Write;
  return flags & O_WRONLY ? Append : flags & (O_DIRECTORY | O_PATH) ? Look : Read;
}

char useOfMode(long mode) {
  const char letter = *reinterpret_cast<const char *>(mode);
  return letter == 'r' ? Read : letter == 'a' ? Append : Write;
}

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
  const char *log = getenv("SCONS_MLIR_READS");
  Dl_info library;
  if (!log || !dladdr(logVariable, &library))
    return;
  snprintf(logVariable, sizeof logVariable, "SCONS_MLIR_READS=%s", log);
  snprintf(preloadVariable, sizeof preloadVariable, "LD_PRELOAD=%s", library.dli_fname);
  logPath = strchr(logVariable, '=') + 1;
  char program[PATH_MAX + 1] = {};
  syscall(SYS_readlink, "/proc/self/exe", program, PATH_MAX);
  note(Look, AT_FDCWD, program);
  noteLibraries();
}

using Function = long (*)(long, long, long, long, long, long);

/// Without a version, some releases of glibc would give a function's oldest.
Function next(const char *name, const char *version = nullptr) {
  void *found = version ? dlvsym(RTLD_NEXT, name, version) : dlsym(RTLD_NEXT, name);
  return reinterpret_cast<Function>(found);
}

/// Calls `run` with this environment and our variables. It may not allocate, after a vfork.
template <class Run> long withOurVariables(long environment, Run run) {
  char **given = reinterpret_cast<char **>(environment);
  size_t count = 0;
  while (given && given[count])
    ++count;
  auto **all = static_cast<char **>(__builtin_alloca((count + 3) * sizeof(char *)));
  for (size_t n = 0; n < count; ++n)
    all[n] = given[n];
  char *ours[] = {logVariable, preloadVariable};
  for (char *variable : ours) {
    bool isThere = !*variable;
    for (size_t n = 0; n < count && !isThere; ++n)
      isThere = !strncmp(all[n], variable, strchr(variable, '=') - variable + 1);
    if (!isThere)
      all[count++] = variable;
  }
  all[count] = nullptr;
  return run(reinterpret_cast<long>(all));
}

const char *text(long argument) { return reinterpret_cast<const char *>(argument); }

} // namespace

void note(char use, long folder, const char *path) {
  if (!logPath || !path || !*path)
    return;
  const int earlier = errno;
  append(use == Start && !isProgram(path) ? Look : use, folder, path);
  // The links on the way may be gone when the stage ends.
  if (long file; use == Read && (file = syscall(SYS_openat, folder, path, O_PATH)) >= 0) {
    append(use, file, "");
    syscall(SYS_close, file);
  }
  errno = earlier;
}

// On x86-64 each of these takes integers or pointers, and returns one. A tail call passes on those
// after the sixth.
#define REPLACE(name) extern "C" long name(long a, long b, long c, long d, long e, long f)
#define BEFORE(name, action, ...)                                                                  \
  REPLACE(name) {                                                                                  \
    static Function usual;                                                                         \
    usual = usual ? usual : next(#name __VA_OPT__(, ) __VA_ARGS__);                                \
    action;                                                                                        \
    [[clang::musttail]] return usual(a, b, c, d, e, f);                                            \
  }
#define WATCH(name, use, folder, path, ...)                                                        \
  BEFORE(name, note(use, folder, text(long(path))), __VA_ARGS__)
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
WATCH(link, Look, AT_FDCWD, a)
WATCH(linkat, Look, a, b)
WATCH(unlink, Write, AT_FDCWD, a)
WATCH(unlinkat, int(c) == AT_REMOVEDIR ? Look : Write, a, b)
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
WATCH(realpath, Look, AT_FDCWD, a, "GLIBC_2.3")
WATCH(__realpath_chk, Look, AT_FDCWD, a)
WATCH_BOTH(glob, Match, AT_FDCWD, a, "GLIBC_2.27")
WATCH(system, Start, AT_FDCWD, "/bin/sh")
WATCH(popen, Start, AT_FDCWD, "/bin/sh")
WATCH(execl, Start, AT_FDCWD, a)
WATCH(execle, Start, AT_FDCWD, a)
BEFORE(execlp, noteSearch(text(a)))

// Allocators call it as they start, when dlsym cannot work yet.
REPLACE(readlink) {
  note(Look, AT_FDCWD, text(a));
  return syscall(SYS_readlink, a, b, c);
}

REPLACE(execve) {
  note(Start, AT_FDCWD, text(a));
  return withOurVariables(c, [&](long all) { return syscall(SYS_execve, a, b, all); });
}
REPLACE(execv) { return execve(a, b, long(environ), 0, 0, 0); }
REPLACE(execvpe) {
  noteSearch(text(a));
  return withOurVariables(c, [&](long all) { return next("execvpe")(a, b, all, 0, 0, 0); });
}
REPLACE(execvp) { return execvpe(a, b, long(environ), 0, 0, 0); }

#define SPAWN(name, action)                                                                        \
  REPLACE(name) {                                                                                  \
    const Function usual = next(#name, "GLIBC_2.15");                                              \
    action;                                                                                        \
    return withOurVariables(f, [&](long all) { return usual(a, b, c, d, e, all); });               \
  }
SPAWN(posix_spawn, note(Start, AT_FDCWD, text(b)))
SPAWN(posix_spawnp, noteSearch(text(b)))
