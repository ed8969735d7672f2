#pragma once

#include "settings.h"

namespace scons_mlir::text {

/// The settings of SentencePiece's visible space, which a pre-tokenizer and a decoder both have.
struct Metaspace {
  enum class Prepend { Always, First, Never };

  explicit Metaspace(const Json &step) : marker(characterOf(step["replacement"])) {
    const Json *field = step.find("prepend_scheme");
    const std::string scheme = field ? field->string() : "always";
    if (scheme == "never" || !step.flag("add_prefix_space", true)) // The setting's older name.
      prepend = Prepend::Never;
    else if (scheme == "first")
      prepend = Prepend::First;
    else if (scheme != "always")
      refuse("prepend_scheme", scheme, "always, first, never");
  }

  std::string marker;
  Prepend prepend = Prepend::Always;
};

} // namespace scons_mlir::text
