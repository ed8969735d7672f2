#pragma once

#include <sys/types.h>

namespace scons_mlir {

/// Tells `touch` and `chmod` from a write, which moves a file's times in the same way. It goes by
/// inotify, and so holds only on a local file system, once no writer has the file open.
class Touches {
public:
  explicit Touches(int file);
  Touches(const Touches &) = delete;
  ~Touches();

  /// Whether attributes were set since the last call, and nothing else. False if that is unknown.
  bool wereAll();

private:
  int events;
  /// A forked child shares the queue, and must leave it to its parent.
  pid_t reader;
};

} // namespace scons_mlir
