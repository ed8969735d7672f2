#include "decoder.h"

#include "byte_level.h"
#include "metaspace.h"
#include "pattern.h"

#include <charconv>
#include <optional>

namespace scons_mlir::text {

/// Tokens; or, once ByteLevel or Fuse has joined them, successive parts of the one text.
using Pieces = std::vector<std::string>;

class Decoder::Step {
public:
  virtual ~Step() = default;
  virtual std::unique_ptr<Step> clone() const = 0;
  virtual void push(std::string piece, Pieces &output) = 0;
  /// Appends whatever is still held back.
  virtual void flush(Pieces &) {}
};

namespace {

template <typename Derived> class Cloneable : public Decoder::Step {
  std::unique_ptr<Step> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived &>(*this));
  }
};

class Replace : public Cloneable<Replace> {
public:
  explicit Replace(const Json &step)
      : pattern(Pattern::read(step["pattern"])), content(step["content"].string()) {}

  void push(std::string piece, Pieces &output) override {
    output.push_back(pattern.replaceAll(piece, content));
  }

private:
  Pattern pattern;
  std::string content;
};

class UnmarkSpaces : public Cloneable<UnmarkSpaces> {
public:
  explicit UnmarkSpaces(const Metaspace &settings)
      : marker(Pattern::literal(settings.marker)),
        dropsMarkers(settings.prepend != Metaspace::Prepend::Never) {}

  void push(std::string piece, Pieces &output) override {
    output.push_back(marker.replaceAll(piece, dropsMarkers ? "" : " "));
    dropsMarkers = false;
  }

private:
  Pattern marker;
  bool dropsMarkers; ///< The first token loses all its markers, not only the prepended one.
};

class Strip : public Cloneable<Strip> {
public:
  Strip(const Json &step, bool joined)
      : content(characterOf(step["content"])), count(step["start"].index()), remaining(count),
        joined(joined) {
    if (const int32_t stop = step["stop"].index())
      refuse("the Strip decoder's stop", std::to_string(stop), "0");
  }

  void push(std::string piece, Pieces &output) override {
    for (; remaining > 0 && piece.starts_with(content); --remaining)
      piece.erase(0, content.size());
    if (!joined)
      remaining = count;
    else if (!piece.empty())
      remaining = 0;
    output.push_back(std::move(piece));
  }

private:
  std::string content;
  int32_t count;
  int32_t remaining;
  bool joined;
};

/// One invalid byte turns a whole run of byte tokens into U+FFFD, so even a complete character is
/// not certain before its run ends.
class ByteFallback : public Cloneable<ByteFallback> {
public:
  void push(std::string piece, Pieces &output) override {
    if (const std::optional<char> byte = byteOf(piece))
      return run.push_back(*byte);
    flush(output);
    output.push_back(std::move(piece));
  }

  void flush(Pieces &output) override {
    if (validUtf8Length(run) < run.size())
      for (size_t i = 0; i < run.size(); ++i)
        output.emplace_back(replacementCharacter);
    else if (!run.empty())
      output.push_back(run);
    run.clear();
  }

private:
  static std::optional<char> byteOf(std::string_view token) {
    unsigned char byte;
    if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
        std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5])
      return byte;
    return std::nullopt;
  }

  std::string run;
};

class ByteLevel : public Cloneable<ByteLevel> {
public:
  void push(std::string piece, Pieces &output) override {
    const std::string bytes = unfinished + bytesSpeltBy(piece);
    std::string_view rest = bytes;
    std::string text;
    while (!rest.empty()) {
      const Utf8Sequence next = readUtf8(rest);
      if (next.status == Utf8Sequence::CutOff)
        break;
      text += next.status == Utf8Sequence::Valid ? firstCharacter(rest) : replacementCharacter;
      rest.remove_prefix(next.length);
    }
    unfinished = rest;
    output.push_back(std::move(text));
  }

  void flush(Pieces &output) override {
    if (!unfinished.empty())
      output.emplace_back(replacementCharacter);
    unfinished.clear();
  }

private:
  std::string unfinished;
};

} // namespace

Decoder::Decoder(const Json &file) {
  const char *covered = "ByteFallback, ByteLevel, Fuse, Metaspace, Replace, Strip";
  if (!file.find("decoder")) // The library would then put a space between tokens.
    refuse("decoder", "null", covered);
  bool joined = false;
  for (const Json *step : stepsOf(file, "decoder", "decoders")) {
    const std::string &type = (*step)["type"].string();
    if (type == "Fuse")
      joined = true;
    else if (type == "Strip")
      steps.emplace_back(new Strip(*step, joined));
    else if (joined) // The others would have to see the whole text at once.
      refuse("after Fuse or ByteLevel, decoder", type, "Strip");
    else if (type == "Replace")
      steps.emplace_back(new Replace(*step));
    else if (type == "Metaspace")
      steps.emplace_back(new UnmarkSpaces(Metaspace(*step)));
    else if (type == "ByteFallback")
      steps.emplace_back(new ByteFallback);
    else if (type == "ByteLevel")
      steps.emplace_back(new ByteLevel);
    else
      refuse("decoder", type, covered);
    joined |= type == "ByteLevel";
  }
}

Decoder::Decoder(const Decoder &other) {
  for (const auto &step : other.steps)
    steps.push_back(step->clone());
}

Decoder &Decoder::operator=(Decoder &&) noexcept = default;
Decoder::~Decoder() = default;

std::string Decoder::push(const std::string &token) { return run({token}, false); }

std::string Decoder::finish() { return run({}, true); }

std::string Decoder::run(Pieces pieces, bool last) {
  for (const auto &step : steps) {
    Pieces output;
    for (std::string &piece : pieces)
      step->push(std::move(piece), output);
    if (last)
      step->flush(output);
    pieces = std::move(output);
  }
  std::string text;
  for (const std::string &piece : pieces)
    text += piece;
  return text;
}

} // namespace scons_mlir::text
