// What a run has done. docs/emulator.md defines each number.
#pragma once

#include "driver.h"

#include <map>
#include <string>
#include <vector>

namespace emulator {

struct GlobalCounts {
  u64 reads, writes, traffic, trafficUsed, requests, fetched, fetchedUsed;
};

struct KernelCounts {
  u64 launches, blocks, sharedRequests, bankConflicts, bankConflictsInLoops;
  u64 multiplyAdds, tensorMultiplyAdds;
  /// One for each parameter, and a last one for what came through none of them.
  std::vector<GlobalCounts> global;
};

struct Counts {
  u64 directLaunches, graphLaunches, waits, uploads, uploadedBytes, downloads, downloadedBytes;
  std::map<std::string, KernelCounts> kernels;
};

inline Counts &counts() { return immortal<Counts>(); }

/// Refuses at once a file that cannot be written.
void writeCountsAtExit(const char *path);

} // namespace emulator
