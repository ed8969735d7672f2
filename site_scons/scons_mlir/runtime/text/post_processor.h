#pragma once

#include "scons_mlir/error.h"
#include "settings.h"

namespace scons_mlir::text {

/// The special tokens that go around a text.
struct PostProcessor {
  explicit PostProcessor(const Json &file) {
    int templates = 0;
    for (const Json *step : stepsOf(file, "post_processor", "processors")) {
      const std::string &type = (*step)["type"].string();
      if (type == "ByteLevel") // It changes only offsets.
        continue;
      if (type != "TemplateProcessing" || ++templates > 1)
        refuse("post_processor", type, "ByteLevel, one TemplateProcessing");
      readTemplate(*step);
    }
  }

  std::vector<int32_t> before;
  std::vector<int32_t> after;

private:
  void readTemplate(const Json &step) {
    std::string texts;
    for (const Json &piece : step["single"].items()) {
      if (const Json *text = piece.find("Sequence")) {
        texts += (*text)["id"].string();
        continue;
      }
      const std::string &name = piece["SpecialToken"]["id"].string();
      for (const Json &id : step["special_tokens"][name]["ids"].items())
        (texts.empty() ? before : after).push_back(id.index());
    }
    if (texts != "A")
      fail("the post_processor's 'single' template must hold the text, $A, exactly once");
  }
};

} // namespace scons_mlir::text
