#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace scons_mlir {

/// A BPE tokenizer that gives the same ids as the `tokenizers` library.
class Tokenizer {
public:
  /// Throws an Error if the file is malformed or uses a feature that is not covered.
  explicit Tokenizer(const std::string &tokenizerJsonPath);

  /// `addSpecialTokens` adds what the file's template puts around a text, such as `<s>`. Special
  /// tokens spelt out in `text` are recognised either way. Throws an Error if `text` is not UTF-8.
  std::vector<int32_t> encode(std::string_view text, bool addSpecialTokens) const;

private:
  friend class TextStream;
  struct Parts;
  std::shared_ptr<const Parts> parts;
};

/// Turns ids into text as they are generated. Joined, the pieces equal the library's
/// `decode(ids, skip_special_tokens=True)`.
class TextStream {
public:
  explicit TextStream(const Tokenizer &tokenizer);
  TextStream(TextStream &&) noexcept;
  TextStream &operator=(TextStream &&) noexcept;
  ~TextStream();

  /// The text that no later id can change; never part of a character. Special tokens and ids that
  /// the tokenizer lacks give nothing.
  std::string push(int32_t id);

  /// What was held back, with U+FFFD for invalid bytes. The next `push` starts a new text.
  std::string finish();

private:
  struct State;
  std::unique_ptr<State> state;
};

} // namespace scons_mlir
