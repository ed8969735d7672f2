#include "scons_mlir/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

namespace scons_mlir {

Sampler::Sampler(double temperature, double topP, uint64_t seed)
    : temperature(temperature), topP(topP), generator(std::mt19937_64(seed)) {}

int32_t Sampler::pick(std::span<const float> logits) {
  const auto likeliest = std::ranges::max_element(logits);
  std::vector<double> weights(logits.size());
  std::ranges::transform(logits, weights.begin(),
                         [&](float logit) { return std::exp((logit - *likeliest) / temperature); });
  std::vector<int32_t> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (topP < 1)
    std::ranges::stable_sort(tokens, std::greater(), [&](int32_t token) { return weights[token]; });

  std::vector<double> sums;
  double sum = 0;
  for (const int32_t token : tokens)
    sums.push_back(sum += weights[token]);
  const auto last = std::lower_bound(sums.begin(), sums.end() - 1, topP * sum);
  // The standard fixes the generator's output, but not that of its distributions.
  const double drawn = (generator() >> 11) * 0x1p-53 * *last;
  return tokens[std::upper_bound(sums.begin(), last, drawn) - sums.begin()];
}

} // namespace scons_mlir
