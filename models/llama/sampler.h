#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

/// Draws the next token from the likeliest few whose probabilities reach `topP` together.
class Sampler {
public:
  Sampler(double temperature, double topP, uint64_t seed)
      : temperature(temperature), topP(topP), generator(seed) {}

  /// Then the model's own choice stands, and there is nothing to draw.
  bool isGreedy() const { return temperature == 0; }

  int32_t pick(std::span<const float> logits) {
    const auto likeliest = std::ranges::max_element(logits);
    std::vector<double> weights(logits.size());
    std::ranges::transform(logits, weights.begin(), [&](float logit) {
      return std::exp((logit - *likeliest) / temperature);
    });
    std::vector<int32_t> tokens(logits.size());
    std::iota(tokens.begin(), tokens.end(), 0);
    if (topP < 1)
      std::ranges::stable_sort(tokens, std::greater(),
                               [&](int32_t token) { return weights[token]; });

    std::vector<double> sums;
    double sum = 0;
    for (const int32_t token : tokens)
      sums.push_back(sum += weights[token]);
    const auto last = std::lower_bound(sums.begin(), sums.end() - 1, topP * sum);
    // The standard fixes the generator's output, but not that of its distributions.
    const double drawn = (generator() >> 11) * 0x1p-53 * *last;
    return tokens[std::upper_bound(sums.begin(), last, drawn) - sums.begin()];
  }

private:
  double temperature, topP;
  std::mt19937_64 generator;
};
