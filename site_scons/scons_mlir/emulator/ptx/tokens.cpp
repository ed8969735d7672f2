#include "tokens.h"

#include "../driver/errors.h"

using namespace emulator;
using namespace emulator::ptx;

namespace {

constexpr u32 deepestNesting = 256;

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isLetter(char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; }
bool isInWord(char c) { return isLetter(c) || isDigit(c) || c == '_' || c == '$'; }

u64 numberLength(std::string_view text) {
  const bool isDecimal = text.size() < 2 || text[0] != '0' || !isLetter(text[1]);
  u64 length = 1;
  for (; length < text.size(); ++length) {
    const char c = text[length];
    const bool isExponentSign = (c == '-' || c == '+') && (text[length - 1] | 32) == 'e';
    if (!isInWord(c) && !(isDecimal && (c == '.' || isExponentSign)))
      break;
  }
  return length;
}

} // namespace

Tokens::Tokens(std::string_view text) : rest(text), next(read()) {}

void Tokens::skipSpace() {
  while (!rest.empty()) {
    u64 length = 1;
    if (rest.starts_with("//") || rest[0] == '#')
      length = rest.find('\n');
    else if (rest.starts_with("/*"))
      length = std::min(rest.find("*/", 2), rest.size()) + 2;
    else if (u8(rest[0]) > ' ')
      return;
    const std::string_view skipped = rest.substr(0, length);
    for (const char c : skipped)
      line += c == '\n';
    rest.remove_prefix(skipped.size());
  }
}

u64 Tokens::wordLength(u64 from) const {
  while (from < rest.size() && isInWord(rest[from]))
    ++from;
  return from;
}

Token Tokens::read() {
  skipSpace();
  if (rest.empty())
    return {Token::End, "the end", line};
  const char first = rest[0], second = rest.size() > 1 ? rest[1] : ' ';
  Token::Kind kind = Token::Mark;
  u64 length = 1 + ((first == '<' || first == '>') && second == first);
  if (isDigit(first) || (first == '.' && isDigit(second) && !isLetter(rest[wordLength(1) - 1]))) {
    kind = Token::Number, length = numberLength(rest);
  } else if (first == '.') {
    rest.remove_prefix(1);
    kind = Token::Directive, length = wordLength(0);
    while (rest.substr(length).starts_with("::"))
      length = wordLength(length + 2);
  } else if (isInWord(first) || (first == '%' && isInWord(second))) {
    kind = Token::Word, length = wordLength(1);
  } else if (first == '"') {
    kind = Token::String, length = std::min(rest.find_first_of("\"\n", 1), rest.size()) + 1;
  }
  const Token token = {kind, rest.substr(0, length), line};
  rest.remove_prefix(token.text.size());
  return token;
}

Token Tokens::take() {
  if (next.kind == Token::End)
    fail("more must follow");
  const Token taken = next;
  next = read();
  return taken;
}

bool Tokens::accept(Token::Kind kind, std::string_view text) {
  const bool matches = next.kind == kind && next.text == text;
  if (matches)
    take();
  return matches;
}

void Tokens::expect(std::string_view mark) {
  if (!accept(mark))
    fail("unexpected text");
}

std::string_view Tokens::expect(Token::Kind kind) {
  if (next.kind != kind)
    fail("unexpected text");
  return take().text;
}

void Tokens::skipLine(u32 skipped) {
  while (next.kind != Token::End && next.line == skipped)
    take();
}

void Tokens::skipPast(std::string_view mark) {
  while (!accept(mark))
    take();
}

void Tokens::fail(const char *complaint) const {
  refuse(CUDA_ERROR_INVALID_PTX, "line %u of the PTX: %s, at '%s%.*s'", next.line, complaint,
         next.kind == Token::Directive ? "." : "", int(std::min<u64>(next.text.size(), 80)),
         next.text.data());
}

Tokens::Nested::Nested(Tokens &tokens) : tokens(tokens) {
  if (++tokens.depth > deepestNesting)
    tokens.fail("more than 256 levels of nesting");
}
