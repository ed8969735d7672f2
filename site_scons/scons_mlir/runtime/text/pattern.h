#pragma once

#include "settings.h"

#include <memory>

struct pcre2_real_code_8;

namespace scons_mlir::text {

struct Span {
  size_t begin;
  size_t end;
  bool matched;

  std::string_view of(std::string_view text) const { return text.substr(begin, end - begin); }
};

/// A compiled regular expression. Every text given to it must be valid UTF-8.
class Pattern {
public:
  /// `regex` is in PCRE2's syntax.
  explicit Pattern(const std::string &regex);
  static Pattern literal(std::string_view text);
  /// Reads `{"String": ...}` or `{"Regex": ...}`, the latter in Oniguruma's syntax.
  static Pattern read(const Json &pattern);

  /// Cuts all of `text` into matches, which may be empty, and the stretches between them.
  std::vector<Span> partition(std::string_view text) const;
  bool occursIn(std::string_view text) const;
  std::string replaceAll(std::string_view text, std::string_view replacement) const;

private:
  std::shared_ptr<pcre2_real_code_8> code;
};

} // namespace scons_mlir::text
