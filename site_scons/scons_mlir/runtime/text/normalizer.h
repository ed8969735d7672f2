#pragma once

#include "nfc.h"
#include "pattern.h"

#include <optional>

namespace scons_mlir::text {

/// Rewrites a text before it is cut into words.
class Normalizer {
public:
  explicit Normalizer(const Json &file) {
    for (const Json *step : stepsOf(file, "normalizer", "normalizers")) {
      const Json &fields = *step;
      const std::string &type = fields["type"].string();
      if (type == "Prepend")
        steps.push_back({std::nullopt, fields["prepend"].string()});
      else if (type == "Replace")
        steps.push_back({Pattern::read(fields["pattern"]), fields["content"].string()});
      else if (type == "NFC")
        steps.push_back({.isNfc = true});
      else
        refuse("normalizer", type, "NFC, Prepend, Replace");
    }
  }

  std::string apply(std::string text) const {
    for (const Step &step : steps) {
      if (step.isNfc)
        text = toNfc(text);
      else if (step.replaced)
        text = step.replaced->replaceAll(text, step.content);
      else if (!text.empty())
        text.insert(0, step.content);
    }
    return text;
  }

private:
  struct Step {
    std::optional<Pattern> replaced; ///< Without it, `content` is prepended.
    std::string content;
    bool isNfc = false;
  };
  std::vector<Step> steps;
};

} // namespace scons_mlir::text
