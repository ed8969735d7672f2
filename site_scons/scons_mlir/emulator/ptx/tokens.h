#pragma once

#include "../basics.h"

#include <string_view>

namespace emulator::ptx {

struct Token {
  enum Kind : u8 { End, Word, Directive, Number, String, Mark };

  Kind kind;
  std::string_view text; ///< A directive's is without its dot.
  u32 line;
};

class Tokens {
public:
  explicit Tokens(std::string_view text);

  const Token &peek() const { return next; }
  Token take();
  /// Takes the next token if it is this one.
  bool accept(Token::Kind kind, std::string_view text);
  bool accept(std::string_view mark) { return accept(Token::Mark, mark); }
  void expect(std::string_view mark);
  std::string_view expect(Token::Kind kind);
  void skipLine(u32 line);
  /// Up to and including this mark.
  void skipPast(std::string_view mark);

  /// Refuses the module, and names the next token.
  [[noreturn]] void fail(const char *complaint) const;

  /// Keeps the parser's recursion within its stack.
  struct Nested {
    Tokens &tokens;
    explicit Nested(Tokens &tokens);
    ~Nested() { --tokens.depth; }
  };

private:
  void skipSpace();
  u64 wordLength(u64 from) const;
  Token read();

  std::string_view rest;
  u32 line = 1, depth = 0;
  Token next;
};

} // namespace emulator::ptx
