#include "scons_mlir/tokenizer.h"

#include "added_tokens.h"
#include "decoder.h"
#include "post_processor.h"
#include "pre_tokenizer.h"
#include "scons_mlir/error.h"
#include "utf8.h"

#include <malloc.h>

namespace scons_mlir {

using namespace text;

struct Tokenizer::Parts {
  Parts(const Json &file, const std::vector<SpecialToken> &named)
      : model(file["model"]), normalizer(file), addedTokens(file, named, model, normalizer),
        preTokenizer(file), postProcessor(file), decoder(file) {}

  /// Appends the tokens of a stretch of input that holds no raw added token.
  void encodeStretch(std::string_view stretch, bool startsInput, std::vector<int32_t> &ids) const {
    const std::string normalized = normalizer.apply(std::string(stretch));
    for (const auto &segment : addedTokens.split(normalized, AddedTokens::Form::Normalized)) {
      if (segment.id != noToken)
        ids.push_back(segment.id);
      else
        for (const Word &word : preTokenizer.apply({std::string(segment.text), startsInput}))
          model.encode(word.text, ids);
      startsInput = false;
    }
  }

  /// Nothing for an id that decoding leaves out.
  const std::string *visibleToken(int32_t id) const {
    const std::string *token = addedTokens.spellingOf(id);
    if (!token)
      token = model.tokenOf(id);
    return token && !addedTokens.isSpecial(*token) ? token : nullptr;
  }

  Bpe model;
  Normalizer normalizer;
  AddedTokens addedTokens;
  PreTokenizer preTokenizer;
  PostProcessor postProcessor;
  Decoder decoder;
};

Tokenizer::Tokenizer(const std::string &tokenizerJsonPath) {
  const size_t slash = tokenizerJsonPath.rfind('/');
  const std::vector<SpecialToken> named =
      readSpecialTokens(slash == std::string::npos ? "." : tokenizerJsonPath.substr(0, slash));
  try {
    parts = std::make_shared<const Parts>(Json::readFile(tokenizerJsonPath), named);
  } catch (const Error &error) {
    fail(tokenizerJsonPath, ": ", error.what());
  }
  malloc_trim(0); // or a large file's parsed JSON would stay in the heap, 100 MB for Gemma 3
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, bool addSpecialTokens) const {
  if (const size_t valid = validUtf8Length(text); valid < text.size())
    fail("the text is not valid UTF-8 at byte ", valid);
  std::vector<int32_t> ids;
  bool startsInput = true;
  for (const auto &segment : parts->addedTokens.split(text, AddedTokens::Form::Raw)) {
    if (segment.id != noToken)
      ids.push_back(segment.id);
    else
      parts->encodeStretch(segment.text, startsInput, ids);
    startsInput = false;
  }
  if (addSpecialTokens) {
    const auto &[before, after] = parts->postProcessor;
    ids.insert(ids.begin(), before.begin(), before.end());
    ids.insert(ids.end(), after.begin(), after.end());
  }
  return ids;
}

struct TextStream::State {
  std::shared_ptr<const Tokenizer::Parts> parts;
  Decoder decoder;
};

TextStream::TextStream(const Tokenizer &tokenizer)
    : state(new State{tokenizer.parts, tokenizer.parts->decoder}) {}

TextStream::TextStream(TextStream &&) noexcept = default;
TextStream &TextStream::operator=(TextStream &&) noexcept = default;
TextStream::~TextStream() = default;

std::string TextStream::push(int32_t id) {
  const std::string *token = state->parts->visibleToken(id);
  return token ? state->decoder.push(*token) : "";
}

std::string TextStream::finish() {
  std::string rest = state->decoder.finish();
  state->decoder = Decoder(state->parts->decoder);
  return rest;
}

} // namespace scons_mlir
