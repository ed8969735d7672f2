#include "scons_mlir/scons_mlir.h" // first, so that it is precompiled

#include "input.h"
#include "model.h"

using namespace scons_mlir;

namespace {

constexpr size_t benchmarkAnswer = 32; // tokens

struct Options {
  std::optional<std::string> prompt, promptFile, system;
  std::string checkpoint, logits;
  int64_t tokens = 128, seed = 0, benchmark = 0, length = 80;
  double temperature = 0, topP = 1;
  bool raw = false;
};

int32_t pick(Sampler &sampler, const Model &model) {
  const int32_t likeliest = model.likeliest();
  if (likeliest < 0)
    fail("the model's logits are not finite, so its weights are damaged. Fetch them again.");
  if (sampler.isGreedy())
    return likeliest;
  const Array logits = model.logits();
  return sampler.pick({static_cast<const float *>(logits.data), logits.type.count()});
}

std::string tokenizerFile(const std::string &folder) {
  const std::string file = "/tokenizer.json";
  return (fileExists(folder + file) ? folder : Checkpoint::builtFolder()) + file;
}

/// Answers one prompt, or each turn of a conversation.
class Session {
public:
  Session(const Options &options, const std::string &folder)
      : options(options), folder(folder), chat(folder, settings.built.find("chat")),
        asChat(!options.raw && chat.hasTemplate()), tokenizer(tokenizerFile(folder)),
        sampler(options.temperature, options.topP, options.seed) {}

  void run() {
    const bool converses = asChat && !options.prompt && !options.promptFile && isatty(STDIN_FILENO);
    if (options.system)
      requireUtf8(*options.system, "--system");
    if (!options.raw)
      chat.require(options.system, converses);
    if (converses)
      return converse();
    const std::vector<int32_t> ids = encode(
        {options.prompt ? *options.prompt : readPrompt(options.promptFile.value_or("-"), !asChat)});
    model.emplace(folder, settings);
    answer(ids);
  }

private:
  void converse() {
    model.emplace(folder, settings);
    std::fputs("Each line is a turn. Ctrl-C stops an answer, and Ctrl-D ends.\n", stderr);
    std::vector<std::string> messages;
    while (const std::optional<std::string> line = readTurn()) {
      std::vector<std::string> longer = messages;
      longer.push_back(*line);
      std::vector<int32_t> ids;
      if (!succeeds([&] {
            requireWholeLine(*line);
            requireUtf8(*line, "the line");
            ids = encode(longer);
          }))
        continue;
      const Interruption interruption;
      longer.push_back(answer(ids));
      if (Interruption::isHeard && longer.back().empty())
        continue;
      // An answer that the template cannot take back would spoil every later turn.
      longer.push_back(*line);
      if (succeeds([&] { chat.inTemplate(options.system, longer); }))
        messages.assign(longer.begin(), longer.end() - 1);
    }
  }

  static bool succeeds(const std::function<void()> &work) {
    try {
      work();
      return true;
    } catch (const Error &error) {
      std::fprintf(stderr, "error: %s\nThe conversation goes on without this turn.\n",
                   error.what());
      return false;
    }
  }

  std::vector<int32_t> encode(const std::vector<std::string> &messages) const {
    // A chat template spells out the special tokens that it wants.
    const std::vector<int32_t> ids =
        tokenizer.encode(asChat ? chat.inTemplate(options.system, messages) : messages[0], !asChat);
    if (ids.empty())
      fail("the prompt has no tokens. Give it some text.");
    if (ids.size() > settings.context && messages.size() > 1)
      fail("the conversation would have ", ids.size(), " tokens, more than the context of ",
           settings.context,
           ". Send a shorter line, start again, or build with a larger context=.");
    if (ids.size() > settings.context)
      fail("the prompt has ", ids.size(), " tokens, more than the context of ", settings.context,
           ". Shorten it, or build with a larger context=.");
    return ids;
  }

  /// Prints the answer as it comes, and returns it.
  std::string answer(const std::vector<int32_t> &ids) {
    if (const size_t largest = std::ranges::max(ids); largest >= model->vocabulary())
      fail("the tokenizer gave token ", largest, ", but the model has only ", model->vocabulary(),
           ". Use the tokenizer.json that belongs to these weights.");
    size_t prefilled = 0;
    const double prefillSeconds = secondsOf([&] { prefilled = model->prefill(ids); });
    if (!options.logits.empty())
      writeNpy(options.logits, model->logits());

    std::string said;
    const auto print = [&](const std::string &text) {
      said += text;
      std::fwrite(text.data(), 1, text.size(), stdout);
      std::fflush(stdout);
    };
    TextStream text(tokenizer);
    bool isFull = false;
    const double decodeSeconds = secondsOf([&] {
      for (int64_t left = options.tokens; left-- > 0 && !Interruption::isHeard;) {
        const int32_t token = pick(sampler, *model);
        if (chat.endsText(token))
          break;
        print(text.push(token));
        isFull = left > 0 && model->length() == settings.context;
        if (left == 0 || isFull)
          break;
        model->decode(token);
      }
    });
    print(text.finish());
    std::puts("");
    std::fflush(stdout);

    if (isFull)
      std::fprintf(stderr, "stopped: the context of %zu tokens is full\n", settings.context);
    std::fprintf(stderr, "prefill: %zu tokens in %.3f s; decode: %zu tokens in %.3f s; on %s\n",
                 prefilled, prefillSeconds, model->length() - ids.size(), decodeSeconds,
                 device::name().c_str());
    return said;
  }

  const Options &options;
  const std::string folder;
  const Settings settings;
  const Chat chat;
  const bool asChat;
  const Tokenizer tokenizer;
  Sampler sampler;
  /// It is loaded last, so that a mistake in the prompt is reported at once.
  std::optional<Model> model;
};

void benchmark(const Options &options, const std::string &folder) {
  const Settings settings;
  const size_t benchmarkPrompt = options.length;
  if (settings.context < benchmarkPrompt + benchmarkAnswer)
    fail("--benchmark needs a build with context=", benchmarkPrompt + benchmarkAnswer, " or more");
  Model model(folder, settings);
  std::vector<int32_t> prompt(benchmarkPrompt);
  for (size_t position = 0; position < prompt.size(); ++position)
    prompt[position] = position % model.vocabulary();
  Sampler greedy(0, 1, 0);
  int32_t first = 0;
  const double prefill = medianSecondsOf(options.benchmark, [&] {
    model.keepFirst(0);
    model.prefill(prompt);
    first = pick(greedy, model);
  });
  const double decode = medianSecondsOf(options.benchmark, [&] {
    model.keepFirst(benchmarkPrompt);
    int32_t token = first;
    for (size_t step = 0; step < benchmarkAnswer; ++step) {
      model.decode(token);
      token = pick(greedy, model);
    }
  });
  std::printf("prefill %.2f tok/s\ndecode %.2f tok/s\n", benchmarkPrompt / prefill,
              benchmarkAnswer / decode);
  std::fprintf(stderr, "on %s\n", device::name().c_str());
}

} // namespace

int main(int argc, char **argv) {
  Options options;
  CommandLine line(
      "Answers a prompt: that of an option, or else standard input. On a terminal, it\n"
      "holds a conversation. Only the text goes to stdout; timings go to stderr.");
  line.option("--prompt", options.prompt, "What to answer or, with --raw, to continue");
  line.option("--prompt-file", options.promptFile, "A file with the prompt, or - for stdin");
  line.option("--system", options.system, "The system prompt");
  line.option("--tokens", options.tokens, 0, "The most tokens in an answer");
  line.flag("--raw", options.raw, "Leave out the chat template");
  line.option("--temperature", options.temperature, 0, 100, "0 always takes the likeliest token");
  line.option("--top-p", options.topP, 0, 1, "Sample from the likeliest tokens that reach this");
  line.option("--seed", options.seed, 0, "For sampling");
  line.option("--checkpoint", options.checkpoint, "A folder with other weights of the same shape");
  line.option("--logits", options.logits, "Save the logits of the prompt's last token as .npy");
  line.option("--benchmark", options.benchmark, 1, "Time this many prefills and answers");
  line.option("--length", options.length, 1, "The tokens in the prompt of --benchmark");
  line.conflict("--prompt", "--prompt-file", "each gives the whole prompt");
  line.conflict("--system", "--raw", "a system prompt is part of the chat template");
  for (const char *text : {"--prompt-file", "--system"})
    line.conflict(text, "--benchmark", "a benchmark makes its own prompt");
  return line.run(argc, argv, [&] {
    const std::string folder =
        options.checkpoint.empty() ? Checkpoint::builtFolder() : options.checkpoint;
    if (folder.ends_with(".gguf") && !std::filesystem::is_directory(folder))
      fail("--checkpoint takes a folder. Give a GGUF file to the build, as checkpoint=", folder);
    if (!fileExists(folder))
      fail("there is no checkpoint at ", folder, ". Give --checkpoint its folder.");
    if (options.benchmark)
      benchmark(options, folder);
    else
      Session(options, folder).run();
  });
}
