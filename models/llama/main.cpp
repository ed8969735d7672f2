#include "scons_mlir/scons_mlir.h" // first, so that it is precompiled

#include "weights.h"

#include <utility>

/// JSON from llama_chat.py.
extern "C" const char llamaSettings[];

using namespace scons_mlir;

namespace {

constexpr size_t benchmarkAnswer = 32; // tokens
/// So few tokens take `prefill` no longer than a padded chunk takes `extend`.
constexpr size_t shortPrompt = 48;

struct Options {
  std::string prompt = "What is the capital of France?";
  std::string checkpoint, logits;
  int64_t tokens = 128, seed = 0, benchmark = 0, length = 80;
  double temperature = 0, topP = 1;
  bool raw = false;
};

/// What the executable was built for.
struct Settings {
  const Json built = Json::parse(llamaSettings);
  const size_t context = built["context"].integer();
  const bool isTied = built["config"]["tie_word_embeddings"].boolean();
};

/// Each step predicts the token that comes next. Its results stay on the device until asked for.
class Model {
public:
  Model(const std::string &folder, const Settings &settings) {
    program.startsQuickly = true;
    loadWeights(program, folder, settings.isTied);
  }

  size_t vocabulary() const { return program.entry("decode").results[1].type.count(); }

  /// Each returns the likeliest token, or a negative number if a logit is not finite.
  int32_t prefill(const std::vector<int32_t> &ids) {
    const bool hasExtend = std::ranges::count(program.entries(), "extend", &Entry::name);
    if (hasExtend && ids.size() > shortPrompt)
      takeInChunks(ids);
    else
      run("prefill", ids);
    return likeliest();
  }
  int32_t decode(int32_t token, int32_t position) {
    run("decode", {token, position});
    return likeliest();
  }

  Array logits() const { return last->result(1); }

private:
  int32_t likeliest() const { return *static_cast<const int32_t *>(last->result(0).data); }

  /// The odd tokens go first, so that later ones overwrite their padding and none leaves the cache.
  void takeInChunks(const std::vector<int32_t> &ids) {
    const size_t chunk = program.entry("extend").arguments[0].type.count() - 2;
    size_t count = (ids.size() - 1) % chunk + 1;
    for (size_t position = 0; position < ids.size(); position += std::exchange(count, chunk)) {
      std::vector<int32_t> step(&ids[position], &ids[position] + count);
      if (count <= shortPrompt) {
        run("prefill", step);
        continue;
      }
      step.resize(chunk, step.back());
      step.insert(step.end(), {int32_t(position), int32_t(count - 1)});
      run("extend", step);
    }
    lastShape = {};
    last = program.prepare(program.entry("predict"), {});
    last->run();
  }

  void run(const std::string &entry, const std::vector<int32_t> &input) {
    const Array array{{&Element::named("i32"), {int64_t(input.size())}}, input.data(), {}};
    if (const std::pair shape(entry, input.size()); shape == lastShape) {
      last->setInput(0, array); // a GPU would be idle while `prepare` looks up every weight
    } else {
      last.reset(); // frees its input, so that the next has the same address and can be replayed
      last = program.prepare(program.entry(entry), {array});
      lastShape = shape;
    }
    last->run();
  }

  Program program;
  std::optional<Call> last;
  /// Its entry, and the length of its input.
  std::pair<std::string, size_t> lastShape;
};

int32_t pick(Sampler &sampler, const Model &model, int32_t likeliest) {
  if (likeliest < 0)
    fail("the model's logits are not finite, so its weights are damaged. Fetch them again.");
  if (sampler.isGreedy())
    return likeliest;
  const Array logits = model.logits();
  return sampler.pick({static_cast<const float *>(logits.data), logits.type.count()});
}

void print(const std::string &text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

std::vector<int32_t> encode(const Options &options, const Settings &settings, const Chat &chat,
                            const Tokenizer &tokenizer) {
  // A chat template spells out the special tokens that it wants.
  const bool asChat = !options.raw && chat.hasTemplate();
  const std::vector<int32_t> ids =
      tokenizer.encode(asChat ? chat.inTemplate(options.prompt) : options.prompt, !asChat);
  if (ids.empty())
    fail("the prompt has no tokens. Give --prompt some text.");
  if (ids.size() > settings.context)
    fail("the prompt has ", ids.size(), " tokens, more than the context of ", settings.context,
         ". Shorten it, or build with a larger context=.");
  return ids;
}

void generate(const Options &options, const std::string &folder) {
  const Settings settings;
  const Chat chat(folder, settings.built.find("chat"));
  const std::string file = "/tokenizer.json";
  const Tokenizer tokenizer((fileExists(folder + file) ? folder : Checkpoint::builtFolder()) +
                            file);
  const std::vector<int32_t> prompt = encode(options, settings, chat, tokenizer);
  Model model(folder, settings);
  if (const size_t largest = std::ranges::max(prompt); largest >= model.vocabulary())
    fail("the tokenizer gave token ", largest, ", but the model has only ", model.vocabulary(),
         ". Use the tokenizer.json that belongs to these weights.");

  int32_t likeliest = 0;
  const double prefillSeconds = secondsOf([&] { likeliest = model.prefill(prompt); });
  if (!options.logits.empty())
    writeNpy(options.logits, model.logits());

  Sampler sampler(options.temperature, options.topP, options.seed);
  TextStream text(tokenizer);
  size_t position = prompt.size();
  bool isFull = false;
  const double decodeSeconds = secondsOf([&] {
    for (int64_t left = options.tokens; left-- > 0;) {
      const int32_t token = pick(sampler, model, likeliest);
      if (chat.endsText(token))
        break;
      print(text.push(token));
      isFull = left > 0 && position == settings.context;
      if (left == 0 || isFull)
        break;
      likeliest = model.decode(token, position++);
    }
  });
  print(text.finish() + "\n");

  if (isFull)
    std::fprintf(stderr, "stopped: the context of %zu tokens is full\n", position);
  std::fprintf(stderr, "prefill: %zu tokens in %.3f s; decode: %zu tokens in %.3f s; on %s\n",
               prompt.size(), prefillSeconds, position - prompt.size(), decodeSeconds,
               device::name().c_str());
}

void benchmark(const Options &options, const std::string &folder) {
  const Settings settings;
  const size_t benchmarkPrompt = options.length;
  if (settings.context < benchmarkPrompt + benchmarkAnswer)
    fail("--benchmark needs a build with context=", benchmarkPrompt + benchmarkAnswer, " or more");
  Model model(folder, settings);
  std::vector<int32_t> prompt(benchmarkPrompt);
  for (size_t position = 0; position < prompt.size(); ++position)
    prompt[position] = position % model.vocabulary();
  int32_t first = 0;
  const double prefill = medianSecondsOf(options.benchmark, [&] { first = model.prefill(prompt); });
  Sampler greedy(0, 1, 0);
  const double decode = medianSecondsOf(options.benchmark, [&] {
    int32_t likeliest = first;
    for (size_t step = 0; step < benchmarkAnswer; ++step)
      likeliest = model.decode(pick(greedy, model, likeliest), benchmarkPrompt + step);
  });
  std::printf("prefill %.2f tok/s\ndecode %.2f tok/s\n", benchmarkPrompt / prefill,
              benchmarkAnswer / decode);
  std::fprintf(stderr, "on %s\n", device::name().c_str());
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line("Generates text. Only the text goes to stdout; timings go to stderr.");
  line.option("--prompt", options.prompt, "What to answer or, with --raw, to continue");
  line.option("--tokens", options.tokens, 0, "The most tokens to generate");
  line.flag("--raw", options.raw, "Leave out the chat template");
  line.option("--temperature", options.temperature, 0, 100, "0 always takes the likeliest token");
  line.option("--top-p", options.topP, 0, 1, "Sample from the likeliest tokens that reach this");
  line.option("--seed", options.seed, 0, "For sampling");
  line.option("--checkpoint", options.checkpoint, "A folder with other weights of the same shape");
  line.option("--logits", options.logits, "Save the logits of the prompt's last token as .npy");
  line.option("--benchmark", options.benchmark, 1, "Time this many prefills and answers");
  line.option("--length", options.length, 1, "The tokens in the prompt of --benchmark");
  return line.run(argc, argv, [&] {
    const std::string folder =
        options.checkpoint.empty() ? Checkpoint::builtFolder() : options.checkpoint;
    if (!fileExists(folder))
      fail("there is no checkpoint at ", folder, ". Give --checkpoint its folder.");
    (options.benchmark ? benchmark : generate)(options, folder);
  });
}
