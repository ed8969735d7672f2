#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace scons_mlir {

/// Draws the next token from the likeliest few whose probabilities reach `topP` together.
class Sampler {
public:
  Sampler(double temperature, double topP, uint64_t seed);

  /// Then the model's own choice stands, and there is nothing to draw.
  bool isGreedy() const { return temperature == 0; }

  int32_t pick(std::span<const float> logits);

private:
  double temperature, topP;
  std::function<uint64_t()> generator;
};

} // namespace scons_mlir
