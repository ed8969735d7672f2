// From sound to text, a window of 30 seconds at a time.
#pragma once

#include "rules.h"

class Transcriber {
public:
  static constexpr size_t rate = 16000;

  /// Without a language's code, it tells the language from the first window.
  Transcriber(scons_mlir::Program &program, const std::string &language)
      : program(program), rules(run("vocabulary", {})),
        wantedLanguage(language.empty() ? unknown : rules.language(language)),
        bands(inputOf("encode").shape[1]), window(inputOf("encode").shape[2]) {}

  /// Gives `write` the text of each window as it is done.
  void transcribe(std::vector<float> samples, const std::function<void(std::string_view)> &write) {
    samples.resize(std::max(samples.size(), window * hop));
    const std::vector<float> features = featuresOf(samples);
    const size_t frames = samples.size() / hop;
    int64_t language = wantedLanguage;
    encoded = decoded = 0;
    for (size_t seek = 0; seek < frames;) {
      std::vector<float> part(bands * window);
      for (size_t band = 0; band < bands; ++band)
        std::copy_n(&features[band * frames + seek], std::min(window, frames - seek),
                    &part[band * window]);
      run("encode", {part.data()});
      ++encoded;
      Tokens said = generate(language, frames > window);
      seek += dropUnfinished(said);
      for (const int64_t token : said)
        if (token < rules.end)
          write(rules.spelling(token));
    }
  }

  /// How often the last `transcribe` called the encoder and the decoder.
  size_t encoded = 0, decoded = 0;

private:
  static constexpr size_t hop = 160, frameSize = 400;
  static constexpr int64_t unknown = -1;

  scons_mlir::Type inputOf(const char *entry) const {
    return program.entry(entry).inputs()[0].type;
  }

  /// It keeps each call, so that its inputs stay in place and a GPU can replay it.
  const scons_mlir::Call &run(const char *name, const std::vector<const void *> &data) {
    const scons_mlir::Entry &entry = program.entry(name);
    std::vector<scons_mlir::Array> inputs;
    for (const scons_mlir::Parameter &input : entry.inputs())
      inputs.push_back({input.type, data[inputs.size()], nullptr});
    if (!calls.contains(name))
      calls.emplace(name, program.prepare(entry, inputs));
    scons_mlir::Call &call = calls.at(name);
    for (size_t position = 0; position < inputs.size(); ++position)
      call.setInput(position, inputs[position]);
    call.run();
    return call;
  }

  /// The log-mel spectrogram of the whole sound, by band, scaled as the feature extractor does.
  std::vector<float> featuresOf(const std::vector<float> &samples) {
    const size_t frames = samples.size() / hop;
    const int64_t last = samples.size() - 1;
    std::vector<float> features(bands * frames), part(inputOf("spectrogram").count());
    for (size_t first = 0; first < frames; first += window) {
      for (size_t i = 0; i < part.size(); ++i) { // the sound is mirrored at both ends
        const int64_t at = std::abs(int64_t(first * hop + i - frameSize / 2));
        part[i] = samples[std::max<int64_t>(last - std::abs(last - at), 0)];
      }
      const scons_mlir::Array made = run("spectrogram", {part.data()}).result(0);
      for (size_t band = 0; band < bands; ++band)
        std::copy_n(static_cast<const float *>(made.data) + band * window,
                    std::min(window, frames - first), &features[band * frames + first]);
    }
    const float quietest = std::ranges::max(features) - 8;
    for (float &feature : features)
      feature = (std::max(feature, quietest) + 4) / 4;
    return features;
  }

  /// Greedily, for the window that was encoded last. It sets the language if that is unknown.
  Tokens generate(int64_t &language, bool withTimestamps) {
    int64_t position = 0;
    std::vector<float> logits;
    const auto decode = [&](int64_t token) {
      logits = elementsOf<float>(run("decode", {&token, &position}).result(0));
      ++position, ++decoded;
    };
    decode(rules.start);
    if (!rules.languages.empty()) {
      if (language == unknown)
        language = std::ranges::max(rules.languages, {}, [&](int64_t l) { return logits.at(l); });
      decode(language);
      decode(rules.transcribe);
    }
    if (!withTimestamps)
      decode(rules.noTimestamps);
    Tokens said;
    for (int64_t token; (token = rules.pick(logits, said, withTimestamps)) != rules.end;) {
      said.push_back(token);
      if (position + 1 >= rules.positions)
        break;
      decode(token);
    }
    return said;
  }

  /// The window may end within a sentence, which the next one then starts with. Returns the frames
  /// that the rest covers.
  size_t dropUnfinished(Tokens &said) const {
    const auto isTimestamp = [&](size_t i) { return rules.isTimestamp(said[i]); };
    const size_t count = said.size();
    if (count < 2 || (isTimestamp(count - 1) && !isTimestamp(count - 2)))
      return window;
    for (size_t i = count - 1; i > 0; --i)
      if (isTimestamp(i - 1) && isTimestamp(i) && rules.frameOf(said[i - 1])) {
        said.resize(i);
        return rules.frameOf(said.back());
      }
    return window;
  }

  scons_mlir::Program &program;
  std::map<std::string, scons_mlir::Call> calls;
  const Rules rules;
  const int64_t wantedLanguage;
  /// The encoder's input has this many bands and frames.
  const size_t bands, window;
};
