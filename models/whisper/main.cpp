// Prints what is said in a WAV file.

#include "scons_mlir/scons_mlir.h" // first, so that it is precompiled

#include "transcriber.h"
#include "wav.h"

#include <utility>

using namespace scons_mlir;

namespace {

struct Options {
  std::string path, language, checkpoint, samples;
  int64_t benchmark = 0;
};

void transcribe(const Options &options) {
  if (options.path.empty())
    fail("name a WAV file. With scons, that is `run args=speech.wav`.");
  const std::vector<float> samples = loadWav(options.path, Transcriber::rate);
  if (!options.samples.empty())
    return writeNpy(options.samples,
                    {{&Element::named("f32"), {int64_t(samples.size())}}, samples.data(), nullptr});
  const Checkpoint weights(options.checkpoint.empty() ? Checkpoint::builtFolder()
                                                      : options.checkpoint);
  Program program;
  program.loadWeights(std::bind_front(&Checkpoint::tensor, weights));
  Transcriber transcriber(program, options.language);

  bool hasBegun = false;
  const auto print = [&](std::string_view text) {
    if (!std::exchange(hasBegun, true) && text.starts_with(' '))
      text.remove_prefix(1);
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
  const double seconds = secondsOf([&] { transcriber.transcribe(samples, print); });
  std::puts("");
  std::fflush(stdout);
  std::fprintf(stderr, "%.1f s of sound in %.3f s; calls: %zu of encode, %zu of decode; on %s\n",
               double(samples.size()) / Transcriber::rate, seconds, transcriber.encoded,
               transcriber.decoded, device::name().c_str());
  if (options.benchmark) {
    const auto again = [&] { transcriber.transcribe(samples, [](std::string_view) {}); };
    std::printf("P50 %.3f ms\n", medianSecondsOf(options.benchmark, again) * 1e3);
  }
}

} // namespace

int main(int argc, char **argv) {
  for (const std::string_view option : {"--entry", "--signature"})
    for (int i = 1; i < argc; ++i)
      if (std::string_view(argv[i]).starts_with(option))
        return runGeneric(argc, argv);

  Options options;
  CommandLine line("Prints what is said in a WAV file. With --entry, it is the generic runner.");
  line.option("sound,--sound", options.path, "A WAV file");
  line.option("--language", options.language, "Its code, such as de (default: detect it)");
  line.option("--checkpoint", options.checkpoint, "The folder of an export's weights");
  line.option("--samples", options.samples, "Only save the sound, at 16 kHz, in this .npy file");
  line.option("--benchmark", options.benchmark, 1, "Then time this many more runs");
  return line.run(argc, argv, [&] { transcribe(options); });
}
