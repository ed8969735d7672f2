// Which token comes next, by the rules of transformers' generate(), and how it is spelled.
#pragma once

#include "scons_mlir/scons_mlir.h"

#include <span>

using Tokens = std::vector<int64_t>;

template <typename T> std::vector<T> elementsOf(const scons_mlir::Array &array) {
  const T *first = static_cast<const T *>(array.data);
  return {first, first + array.type.count()};
}

class Rules {
public:
  /// From a run of the entry `vocabulary`, whose results vocabulary.py lists.
  explicit Rules(const scons_mlir::Call &call) : bytes(elementsOf<char>(call.result(0))) {
    size_t position = 1;
    for (Tokens *list : {&starts, &suppressed, &suppressedFirst, &languages})
      *list = elementsOf<int64_t>(call.result(position++));
    for (int64_t *one : {&transcribe, &start, &end, &noTimestamps, &latestFirst, &positions})
      *one = call.result(position++).at(0);
  }

  std::string_view spelling(int64_t token) const {
    return {bytes.data() + starts[token], bytes.data() + starts[token + 1]};
  }
  bool isTimestamp(int64_t token) const { return token > noTimestamps; }
  /// A timestamp counts the encoder's positions, which are two frames each.
  size_t frameOf(int64_t timestamp) const { return 2 * (timestamp - noTimestamps - 1); }

  /// The token of a language's code, such as "de".
  int64_t language(const std::string &code) const {
    std::string codes;
    for (const int64_t token : languages) {
      if (spelling(token) == "<|" + code + "|>")
        return token;
      codes += " " + std::string(spelling(token).substr(2, spelling(token).size() - 4));
    }
    if (codes.empty())
      scons_mlir::fail("this checkpoint knows only English. Leave out --language.");
    scons_mlir::fail("the checkpoint has no language '", code, "'. Choose from:", codes, ".");
  }

  /// The likeliest that may follow `said`.
  int64_t pick(std::vector<float> logits, const Tokens &said, bool withTimestamps) const {
    for (const Tokens &banned : {suppressed, said.empty() ? suppressedFirst : Tokens()})
      for (const int64_t token : banned)
        ban(logits, token, token + 1);
    if (withTimestamps)
      orderTimestamps(logits, said);
    return std::ranges::max_element(logits) - logits.begin();
  }

  /// Empty for a checkpoint that knows only English.
  Tokens languages;
  int64_t transcribe, start, end, noTimestamps;
  /// The most tokens of a window, with its prompt.
  int64_t positions;

private:
  static void ban(std::vector<float> &logits, size_t first, size_t end) {
    for (size_t token = first; token < std::min(end, logits.size()); ++token)
      logits[token] = -INFINITY;
  }

  /// Each piece of text lies between two timestamps, and time never runs backwards.
  void orderTimestamps(std::vector<float> &logits, const Tokens &said) const {
    const size_t zero = noTimestamps + 1, count = said.size();
    const bool followsOne = count && isTimestamp(said.back());
    const bool hasClosed = followsOne && count > 1 && !isTimestamp(said[count - 2]);
    ban(logits, noTimestamps, zero);
    if (followsOne)
      hasClosed ? ban(logits, 0, end) : ban(logits, zero, logits.size());
    if (count) {
      ban(logits, zero, std::ranges::max(said) + !hasClosed);
    } else {
      ban(logits, 0, zero);
      ban(logits, zero + latestFirst + 1, logits.size());
    }
    const float likeliestText = std::ranges::max(std::span(logits).first(zero));
    double odds = 0; // of any timestamp, against that
    for (const float logit : std::span(logits).subspan(zero))
      odds += logit == -INFINITY ? 0 : std::exp(double(logit) - likeliestText);
    if (odds > 1)
      ban(logits, 0, zero);
  }

  std::vector<char> bytes;
  Tokens starts, suppressed, suppressedFirst;
  int64_t latestFirst;
};
