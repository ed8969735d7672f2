#pragma once

#include <cstdlib>
#include <sched.h>
#include <unistd.h>

namespace scons_mlir {

/// OMP_NUM_THREADS, which --threads sets, or else the cores that this process may use.
inline int threadCount() {
  const char *given = std::getenv("OMP_NUM_THREADS");
  if (given && std::atoi(given) > 0)
    return std::atoi(given);
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : sysconf(_SC_NPROCESSORS_ONLN);
}

} // namespace scons_mlir
