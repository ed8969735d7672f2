#pragma once

#include "settings.h"

#include <memory>

namespace scons_mlir::text {

struct Word {
  std::string text;
  bool startsInput;
};

/// Cuts a text into the words within which BPE merges, spelt as the vocabulary spells them.
class PreTokenizer {
public:
  class Step;

  explicit PreTokenizer(const Json &file);
  ~PreTokenizer();

  std::vector<Word> apply(Word whole) const;

private:
  std::vector<std::unique_ptr<const Step>> steps;
};

} // namespace scons_mlir::text
