// Writes the counts as JSON.

#include "counts.h"

#include <errno.h>
#include <span>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

using namespace emulator;

namespace {

constexpr int format = 1;

constexpr std::pair<const char *, u64 GlobalCounts::*> globalFields[] = {
    {"reads", &GlobalCounts::reads},
    {"writes", &GlobalCounts::writes},
    {"traffic", &GlobalCounts::traffic},
    {"traffic_used", &GlobalCounts::trafficUsed},
    {"requests", &GlobalCounts::requests},
    {"fetched", &GlobalCounts::fetched},
    {"fetched_used", &GlobalCounts::fetchedUsed},
};

FILE *file;
pid_t owner; // a forked child would write a second copy

void writeSums(std::span<const GlobalCounts> parts) {
  const char *separator = "";
  for (const auto &[name, field] : globalFields) {
    u64 sum = 0;
    for (const GlobalCounts &part : parts)
      sum += part.*field;
    fprintf(file, "%s\"%s\": %lu", separator, name, sum);
    separator = ", ";
  }
}

/// ptxas has accepted the name, so it needs no escapes.
void writeKernel(const std::string &name, const KernelCounts &kernel) {
  fprintf(file,
          "\n  \"%s\": {\"launches\": %lu, \"blocks\": %lu, \"multiply_adds\": %lu, "
          "\"tensor_multiply_adds\": %lu, ",
          name.c_str(), kernel.launches, kernel.blocks, kernel.multiplyAdds,
          kernel.tensorMultiplyAdds);
  writeSums(kernel.global);
  fprintf(file,
          ", \"shared_requests\": %lu, \"bank_conflicts\": %lu, \"bank_conflicts_in_loops\": %lu, "
          "\"arguments\": [",
          kernel.sharedRequests, kernel.bankConflicts, kernel.bankConflictsInLoops);
  for (u64 position = 0; position + 1 < kernel.global.size(); ++position) {
    fputs(position ? ",\n    {" : "\n    {", file);
    writeSums({&kernel.global[position], 1});
    fputc('}', file);
  }
  fputs("]}", file);
}

[[gnu::destructor]] void writeCounts() {
  if (!file || getpid() != owner)
    return;
  const Counts &all = counts();
  fprintf(file,
          "{\"format\": %d, \"direct_launches\": %lu, \"graph_launches\": %lu, \"waits\": %lu, "
          "\"uploads\": %lu, \"uploaded_bytes\": %lu, \"downloads\": %lu, "
          "\"downloaded_bytes\": %lu, \"kernels\": {",
          format, all.directLaunches, all.graphLaunches, all.waits, all.uploads, all.uploadedBytes,
          all.downloads, all.downloadedBytes);
  const char *separator = "";
  for (const auto &[name, kernel] : all.kernels) {
    fputs(separator, file);
    writeKernel(name, kernel);
    separator = ",";
  }
  fputs("}}\n", file);
  if (fclose(file))
    fprintf(stderr, "emulator: cannot write the counts: %s\n", strerror(errno));
}

} // namespace

void emulator::writeCountsAtExit(const char *path) {
  owner = getpid();
  file = fopen(path, "we");
  if (!file)
    refuse(CUDA_ERROR_INVALID_VALUE, "cannot write SCONS_MLIR_EMULATOR_COUNTS, %s: %s", path,
           strerror(errno));
}
