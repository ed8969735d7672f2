#include "scons_mlir/runner.h"

#include "scons_mlir/timing.h"

#include <cstdio>

namespace scons_mlir {
namespace {

constexpr size_t shownElements = 8;

void show(size_t position, const Array &result) {
  std::printf("%zu: %s [", position, result.type.spelling().c_str());
  for (size_t i = 0; i < std::min(result.type.count(), shownElements); ++i)
    std::printf("%s%.7g", i ? ", " : "", result.at(i));
  std::puts(result.type.count() > shownElements ? ", ...]" : "]");
}

void run(const RunOptions &options, int64_t benchmark) {
  if (options.signature)
    return printSignature();
  Run run(options);
  run();
  const std::vector<Array> results = run.results();
  if (!options.output.empty())
    saveResults(options.output, results);
  else if (!benchmark)
    for (size_t position = 0; position < results.size(); ++position)
      show(position, results[position]);

  if (benchmark)
    std::printf("P50 %.6f ms (%ld runs on %s)\n", medianSecondsOf(benchmark, std::ref(run)) * 1e3,
                benchmark, device::name().c_str());
}

} // namespace

int runGeneric(int argc, char **argv) {
  RunOptions options;
  int64_t benchmark = 0;
  CommandLine line("Runs the model. Without --output, prints the start of each result.");
  options.addTo(line);
  line.option("--benchmark", benchmark, 1, "Time this many runs, inputs on the device");
  return line.run(argc, argv, [&] { run(options, benchmark); });
}

} // namespace scons_mlir
