#pragma once

#include "bpe.h"
#include "normalizer.h"
#include "scons_mlir/special_tokens.h"

#include <unordered_set>

namespace scons_mlir::text {

/// The tokens that are found in a text as they stand, before it is cut into words.
class AddedTokens {
public:
  /// Whether a text has been through the normalizer. Each token is looked for in one of the two.
  enum class Form { Raw, Normalized };

  /// An added token, or with `noToken` the text between two of them, which is never empty.
  struct Segment {
    std::string_view text;
    int32_t id;
  };

  struct Token {
    std::string spelling; ///< In the form that it is looked for in.
    int32_t id;
    Form form;
    bool singleWord;
    bool stripsLeft;
    bool stripsRight;
  };

  /// Those of `named` that the file does not list are added after its own.
  AddedTokens(const Json &file, const std::vector<SpecialToken> &named, const Bpe &model,
              const Normalizer &normalizer);

  std::vector<Segment> split(std::string_view text, Form form) const;
  /// Nothing if `id` is not an added token.
  const std::string *spellingOf(int32_t id) const;
  bool isSpecial(const std::string &spelling) const;

private:
  const Token *longestAtStart(std::string_view text, Form form) const;
  bool touchesWord(std::string_view before, std::string_view after) const;

  std::unordered_map<int32_t, Token> tokens;
  std::array<std::vector<const Token *>, 256> byFirstByte;
  std::unordered_set<std::string> specials;
  // \s and \w as Rust's regex crate has them, which the library uses here instead of Oniguruma.
  Pattern space{R"(\p{White_Space})"};
  Pattern wordCharacter{R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"};
};

} // namespace scons_mlir::text
