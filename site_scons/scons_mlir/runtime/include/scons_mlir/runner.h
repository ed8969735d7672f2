#pragma once

#include "scons_mlir/command_line.h"
#include "scons_mlir/program.h"

namespace scons_mlir {

/// The options that say which entry to call, with what, and where its results go.
struct RunOptions {
  std::vector<std::string> inputs;
  std::string output, entry, checkpoint;
  bool random = false, signature = false;
  int64_t seed = 0, size = 8;

  void addTo(CommandLine &line);
};

/// One entry of the model, ready to be called.
class Run {
public:
  explicit Run(const RunOptions &options);

  /// The first run. If random integers fail one of the model's checks, it goes on with others.
  void start(const RunOptions &options);
  /// Queues the work. It does not wait. State starts again once the repeats make it fail a check.
  void operator()();
  const std::vector<Array> &inputs() const { return given; }
  /// Those of a first call.
  std::vector<Array> results();

private:
  void restart();

  Program program;
  const Entry &entry;
  std::vector<Array> given;
  Call call;
  /// Whether the state has seen more than one call.
  bool hasAdvanced = false;
};

/// The generic runner, with --input, --output, --random and --benchmark. Returns the exit status.
int runGeneric(int argc, char **argv);

void printSignature();
/// As 0.npy, 1.npy, ... An earlier run's further results are removed, unless this run read them.
void saveResults(const std::string &folder, const std::vector<Array> &results);

} // namespace scons_mlir
