#pragma once

#include "settings.h"

#include <memory>

namespace scons_mlir::text {

/// Turns tokens into text, one at a time. It remembers where in a text it is, so each text takes
/// its own copy.
class Decoder {
public:
  class Step;

  explicit Decoder(const Json &file);
  Decoder(const Decoder &other);
  Decoder &operator=(Decoder &&other) noexcept;
  ~Decoder();

  /// The text that no later token can change.
  std::string push(const std::string &token);
  /// The rest of the text.
  std::string finish();

private:
  std::string run(std::vector<std::string> pieces, bool last);

  std::vector<std::unique_ptr<Step>> steps;
};

} // namespace scons_mlir::text
