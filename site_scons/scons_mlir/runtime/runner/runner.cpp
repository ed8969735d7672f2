#include "scons_mlir/runner.h"

#include "scons_mlir/timing.h"

#include <cinttypes>
#include <cstdio>
#include <cstring>

namespace scons_mlir {
namespace {

constexpr size_t shownElements = 8;

/// A double holds every element exactly, except integers of 64 bits.
void showElement(const Array &result, size_t position) {
  const Element &element = *result.type.element;
  const char *bytes = static_cast<const char *>(result.data) + position * element.width;
  const char kind = element.npy[0];
  if (element.name == "i64" || element.name == "ui64") {
    uint64_t bits;
    std::memcpy(&bits, bytes, sizeof bits);
    std::printf(kind == 'i' ? "%" PRId64 : "%" PRIu64, bits);
  } else if (kind == 'c') {
    const Array parts{{&Element::named(element.width == 8 ? "f32" : "f64"), {2}}, bytes, {}};
    std::printf("%.7g%+.7gj", parts.at(0), parts.at(1));
  } else {
    std::printf(kind == 'f' || kind == 'V' ? "%.7g" : "%.0f", result.at(position));
  }
}

void show(size_t position, const Array &result) {
  std::printf("%zu: %s [", position, result.type.spelling().c_str());
  for (size_t i = 0; i < std::min(result.type.count(), shownElements); ++i) {
    std::fputs(i ? ", " : "", stdout);
    showElement(result, i);
  }
  std::puts(result.type.count() > shownElements ? ", ...]" : "]");
}

void run(const RunOptions &options, int64_t benchmark) {
  if (options.signature)
    return printSignature();
  Run run(options);
  run.start(options);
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
