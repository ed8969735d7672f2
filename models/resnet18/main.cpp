// Prints the likeliest classes of a photograph.

#include "scons_mlir/scons_mlir.h" // first, so that it is precompiled

#include "image.h"
#include "settings.h"

using namespace scons_mlir;

namespace {

void classify(const std::string &path, size_t top) {
  if (path.empty())
    fail("name a JPEG or PNG file. With scons, that is `run args=photo.jpg`.");
  const std::vector<float> pixels = loadImage(path);
  Program program;
  program.loadWeights(std::bind_front(&Checkpoint::tensor, Checkpoint(Checkpoint::builtFolder())));
  const Entry &entry = program.entry("forward");
  Call call = program.prepare(entry, {Array{entry.inputs()[0].type, pixels.data(), nullptr}});
  call.run();
  const Array logits = call.result(0);

  std::vector<size_t> classes(logits.type.count());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, std::greater(), [&](size_t i) { return logits.at(i); });
  const auto odds = [&](size_t i) { return std::exp(logits.at(i) - logits.at(classes[0])); };
  const double total =
      std::transform_reduce(classes.begin(), classes.end(), 0.0, std::plus(), odds);
  classes.resize(std::min(top, classes.size()));
  for (const size_t i : classes)
    std::printf("%.4f  %s\n", odds(i) / total, labels[i]);
}

} // namespace

int main(int argc, char **argv) {
  for (const std::string_view option : {"--input", "--random", "--benchmark", "--signature"})
    for (int i = 1; i < argc; ++i)
      if (std::string_view(argv[i]).starts_with(option))
        return runGeneric(argc, argv);

  std::string path;
  int64_t top = 5;
  CommandLine line("Prints the likeliest classes of a photograph, with their probabilities. "
                   "With --input, --random or --benchmark, it is the generic runner.");
  line.option("image,--image", path, "A JPEG or PNG file");
  line.option("--top", top, 1, "How many classes to print");
  return line.run(argc, argv, [&] { classify(path, top); });
}
