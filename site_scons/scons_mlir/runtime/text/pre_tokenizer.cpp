#include "pre_tokenizer.h"

#include "byte_level.h"
#include "metaspace.h"
#include "oniguruma.h"
#include "pattern.h"

namespace scons_mlir::text {

class PreTokenizer::Step {
public:
  virtual ~Step() = default;
  /// Appends what becomes of `word`. No word is ever empty.
  virtual void apply(Word word, std::vector<Word> &words) const = 0;
};

namespace {

using Steps = std::vector<std::unique_ptr<const PreTokenizer::Step>>;

constexpr std::string_view gpt2Words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Digits follows Rust's tables, which have Unicode 17's numerals; PCRE2's are of Unicode 16.
constexpr const char *numeral = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

/// What becomes of the matches that a word is cut at.
enum class Behavior { Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous };

Behavior readBehavior(const std::string &name) {
  if (name == "Removed")
    return Behavior::Removed;
  if (name == "Isolated")
    return Behavior::Isolated;
  if (name == "MergedWithPrevious")
    return Behavior::MergedWithPrevious;
  if (name == "MergedWithNext")
    return Behavior::MergedWithNext;
  if (name == "Contiguous")
    return Behavior::Contiguous;
  refuse("Split behavior", name,
         "Removed, Isolated, MergedWithPrevious, MergedWithNext, Contiguous");
}

class Split : public PreTokenizer::Step {
public:
  Split(Pattern pattern, Behavior behavior, bool invert = false)
      : pattern(std::move(pattern)), behavior(behavior), invert(invert) {}

  void apply(Word word, std::vector<Word> &words) const override {
    const std::vector<Span> spans = pattern.partition(word.text);
    for (size_t i = 0; i < spans.size(); ++i) {
      const size_t begin = spans[i].begin;
      while (i + 1 < spans.size() && joins(isDelimiter(spans[i]), isDelimiter(spans[i + 1])))
        ++i;
      const bool removed = behavior == Behavior::Removed && isDelimiter(spans[i]);
      if (!removed && begin < spans[i].end)
        words.push_back(
            {word.text.substr(begin, spans[i].end - begin), word.startsInput && begin == 0});
    }
  }

private:
  bool isDelimiter(const Span &span) const { return span.matched != invert; }

  bool joins(bool leftIsDelimiter, bool rightIsDelimiter) const {
    switch (behavior) {
    case Behavior::MergedWithPrevious:
      return !leftIsDelimiter && rightIsDelimiter;
    case Behavior::MergedWithNext:
      return leftIsDelimiter && !rightIsDelimiter;
    case Behavior::Contiguous:
      return leftIsDelimiter == rightIsDelimiter;
    default:
      return false;
    }
  }

  Pattern pattern;
  Behavior behavior;
  bool invert;
};

class PrefixSpace : public PreTokenizer::Step {
public:
  void apply(Word word, std::vector<Word> &words) const override {
    if (!word.text.starts_with(' '))
      word.text.insert(0, " ");
    words.push_back(std::move(word));
  }
};

class SpellBytes : public PreTokenizer::Step {
public:
  void apply(Word word, std::vector<Word> &words) const override {
    words.push_back({spellBytes(word.text), word.startsInput});
  }
};

class MarkSpaces : public PreTokenizer::Step {
public:
  explicit MarkSpaces(Metaspace settings) : settings(std::move(settings)) {}

  void apply(Word word, std::vector<Word> &words) const override {
    word.text = space.replaceAll(word.text, settings.marker);
    const bool prepend = settings.prepend == Metaspace::Prepend::Always ||
                         (settings.prepend == Metaspace::Prepend::First && word.startsInput);
    if (prepend && !word.text.starts_with(settings.marker))
      word.text.insert(0, settings.marker);
    words.push_back(std::move(word));
  }

private:
  Metaspace settings;
  Pattern space = Pattern::literal(" ");
};

void addSteps(const Json &step, Steps &steps) {
  const std::string &type = step["type"].string();
  if (type == "Split") {
    steps.emplace_back(new Split(Pattern::read(step["pattern"]),
                                 readBehavior(step["behavior"].string()),
                                 step.flag("invert", false)));
  } else if (type == "Digits") {
    const bool individual = step["individual_digits"].boolean();
    steps.emplace_back(
        new Split(Pattern(numeral), individual ? Behavior::Isolated : Behavior::Contiguous));
  } else if (type == "ByteLevel") {
    if (step["add_prefix_space"].boolean())
      steps.emplace_back(new PrefixSpace);
    if (step.flag("use_regex", true))
      steps.emplace_back(new Split(Pattern(translateOniguruma(gpt2Words)), Behavior::Isolated));
    steps.emplace_back(new SpellBytes);
  } else if (type == "Metaspace") {
    const Metaspace settings(step);
    steps.emplace_back(new MarkSpaces(settings));
    if (step.flag("split", true))
      steps.emplace_back(new Split(Pattern::literal(settings.marker), Behavior::MergedWithNext));
  } else {
    refuse("pre_tokenizer", type, "ByteLevel, Digits, Metaspace, Split");
  }
}

} // namespace

PreTokenizer::PreTokenizer(const Json &file) {
  for (const Json *step : stepsOf(file, "pre_tokenizer", "pretokenizers"))
    addSteps(*step, steps);
}

PreTokenizer::~PreTokenizer() = default;

std::vector<Word> PreTokenizer::apply(Word whole) const {
  std::vector<Word> words;
  words.push_back(std::move(whole));
  for (const auto &step : steps) {
    std::vector<Word> next;
    for (Word &word : words)
      step->apply(std::move(word), next);
    words = std::move(next);
  }
  return words;
}

} // namespace scons_mlir::text
