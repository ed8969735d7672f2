// The main that `bench` and `tune` link with a model whose kernel calls go through probes.

#include "probe.h"
#include "scons_mlir/error.h"
#include "scons_mlir/peaks.h"
#include "scons_mlir/runner.h"
#include "scons_mlir/timing.h"

#include <cpuid.h>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sys/utsname.h>

// `tune` links other schedules of one kernel under these names.
extern "C" [[gnu::weak]] void sconsMlirCandidate0(), sconsMlirCandidate1(), sconsMlirCandidate2(),
    sconsMlirCandidate3();

namespace scons_mlir {
namespace {

using Clock = std::chrono::steady_clock;
using nlohmann::json;

void (*const candidates[])() = {sconsMlirCandidate0, sconsMlirCandidate1, sconsMlirCandidate2,
                                sconsMlirCandidate3};

constexpr int leastWarmUps = 2, leastRuns = 5, mostRuns = 2000, tracedCalls = 3;
constexpr double warmUpSeconds = 0.1;

struct Options {
  RunOptions run;
  std::string report, kernel;
  std::vector<std::string> candidates;
  int64_t runs = 0;
  double seconds = 1;
  bool peaks = false, identify = false;
};

struct KernelCall {
  const char *name;
  double seconds;
  std::vector<int64_t> indices;
};

struct {
  bool isTiming = false;
  /// For each kernel to finish, on a device that does not time its launches itself.
  bool waits = false;
  Clock::time_point start;
  std::vector<KernelCall> calls;
  std::string replaced;
  void (*candidate)() = nullptr;
  int tracesLeft = 0;
} probes;

void useCandidate(const std::string &number) {
  const size_t position = std::stoul(number);
  if (position >= std::size(candidates) || !(probes.candidate = candidates[position]))
    fail("no candidate ", number, " is linked");
}

/// Calls `once` --runs times, or else for --seconds.
void repeat(const Options &options, const std::function<void()> &once) {
  const auto start = Clock::now();
  const auto wantsMore = [&](int64_t done) {
    return done < leastRuns || (done < mostRuns && secondsSince(start) < options.seconds);
  };
  for (int64_t done = 0; options.runs ? done < options.runs : wantsMore(done); ++done)
    once();
}

void warmUp(Run &run) {
  secondsOf(std::ref(run)); // it may set weights up, which says nothing of the later runs
  const auto start = Clock::now();
  for (int done = 1; done < leastWarmUps || secondsSince(start) < warmUpSeconds; ++done)
    secondsOf(std::ref(run));
}

/// One run's seconds, by the name of the kernel or of what it launches.
std::map<std::string, double> timeKernels(Run &run) {
  device::synchronize();
  probes.calls.clear();
  probes.isTiming = true;
  const std::vector<device::KernelTime> launches = device::timeKernels(std::ref(run));
  probes.isTiming = false;
  std::map<std::string, double> seconds;
  for (const device::KernelTime &launch : launches)
    seconds[launch.name] += launch.seconds;
  if ((probes.waits = launches.empty()))
    for (const KernelCall &call : probes.calls)
      seconds[call.name] += call.seconds;
  return seconds;
}

std::vector<std::string> typesOf(const std::vector<Array> &arrays) {
  std::vector<std::string> types;
  for (const Array &array : arrays)
    types.push_back(array.type.spelling());
  return types;
}

json profile(const Options &options, Run &run) {
  json report = {{"kernels", json::array()}, {"calls", json::array()}};
  warmUp(run);
  report["inputs"] = typesOf(run.inputs());
  report["results"] = typesOf(run.results());
  repeat(options, [&] { report["seconds"].push_back(device::secondsOf(std::ref(run))); });
  device::mayRecord = false; // a replay would skip the probes
  timeKernels(run);
  repeat(options, [&] { report["kernels"].push_back(timeKernels(run)); });
  for (const KernelCall &call : probes.calls)
    report["calls"].push_back({call.name, call.indices});
  return report;
}

/// The candidates take turns, so that all meet the same noise.
json race(const Options &options, Run &run) {
  json report;
  const auto each = [&](const std::function<void(const std::string &)> &work) {
    for (const std::string &number : options.candidates) {
      useCandidate(number);
      work(number);
    }
  };
  each([&](const std::string &) { timeKernels(run); });
  repeat(options, [&] {
    each([&](const std::string &number) {
      report["candidates"][number].push_back(timeKernels(run));
    });
  });
  return report;
}

json measure(const Options &options) {
  if (options.identify)
    return json::object();
  if (options.peaks) {
    if (!measurePeaks)
      return {{"bytes", nullptr}, {"operations", json::object()}};
    const Peaks peaks = measurePeaks();
    return {{"bytes", peaks.bytes}, {"operations", peaks.operations}};
  }
  Run run(options.run);
  run.start(options.run);
  return options.candidates.empty() ? profile(options, run) : race(options, run);
}

/// One run, for its results and for what the replaced kernel writes.
void runOnce(const Options &options) {
  Run run(options.run);
  useCandidate(options.candidates.at(0));
  probes.tracesLeft = tracedCalls;
  run.start(options.run);
  saveResults(options.run.output, run.results());
}

/// From the CPU itself: under an emulator, /proc/cpuinfo describes the host.
std::string cpuName() {
  unsigned words[13] = {};
  for (unsigned part = 0; part < 3; ++part) {
    unsigned *four = words + 4 * part;
    __get_cpuid(0x80000002 + part, four, four + 1, four + 2, four + 3);
  }
  std::string name = reinterpret_cast<const char *>(words);
  name.erase(name.find_last_not_of(' ') + 1);
  return name.erase(0, name.find_first_not_of(' '));
}

std::string hostName() {
  utsname names = {};
  uname(&names);
  return names.nodename;
}

void run(const Options &options) {
  if (options.run.signature)
    return printSignature();
  device::start();
  if (device::isEmulated())
    fail("the driver in use is the emulator, whose speed says nothing about a GPU");
  probes.replaced = options.kernel;
  device::mayRecord = options.candidates.empty();
  if (options.report.empty())
    return runOnce(options);
  json report = measure(options);
  report["device"] = device::name();
  report["cpu"] = cpuName();
  report["host"] = hostName();
  if (!(std::ofstream(options.report) << report << std::flush))
    fail("cannot write ", options.report);
}

} // namespace
} // namespace scons_mlir

void *enterKernel(const char *name, void *function) {
  using scons_mlir::probes;
  if (probes.candidate && probes.replaced == name)
    function = reinterpret_cast<void *>(probes.candidate);
  if (probes.isTiming)
    probes.start = scons_mlir::Clock::now();
  return function;
}

bool leaveKernel(const char *name, std::initializer_list<int64_t> indices) {
  using scons_mlir::probes;
  if (probes.isTiming && probes.waits)
    scons_mlir::device::synchronize();
  if (probes.isTiming)
    probes.calls.push_back({name, scons_mlir::secondsSince(probes.start), indices});
  return probes.tracesLeft && probes.replaced == name && probes.tracesLeft--;
}

int main(int argc, char **argv) {
  scons_mlir::Options options;
  scons_mlir::CommandLine line("Measures a model for `bench` and `tune`.");
  options.run.addTo(line);
  line.option("--report", options.report, "The file for what it measures, as JSON");
  line.option("--runs", options.runs, 1, "How many runs to time");
  line.option("--seconds", options.seconds, 0, 3600, "Without --runs, for how long");
  line.flag("--peaks", options.peaks, "Measure the device instead");
  line.flag("--identify", options.identify, "Only name the device and the machine");
  line.option("--kernel", options.kernel, "The kernel that the candidates stand in for");
  line.option("--candidate", options.candidates, "The number of a candidate; one for each");
  return line.run(argc, argv, [&] { scons_mlir::run(options); });
}
