#include "oniguruma.h"

#include "scons_mlir/error.h"

namespace scons_mlir::text {
namespace {

constexpr size_t nowhere = std::string_view::npos;

bool isOneOf(char character, std::string_view set) { return set.find(character) != nowhere; }

class Translator {
public:
  explicit Translator(std::string_view regex) : regex(regex), rest(regex) {}

  std::string run() {
    while (!rest.empty()) {
      if (rest[0] == '\\')
        escape();
      else if (rest[0] == '[')
        characterClass();
      else if (rest.starts_with("(?") || rest.starts_with("(*"))
        groupOpening();
      else if (rest.starts_with("}+") || rest.starts_with("}?"))
        refuseNext(2); // Oniguruma reads a second quantifier where PCRE2 reads a modifier.
      else
        copy(1);
    }
    return output;
  }

private:
  void escape() {
    const char letter = rest.size() > 1 ? rest[1] : '\0';
    if (letter == 's' || letter == 'S') // PCRE2's \s also takes U+180E.
      rewrite(2, letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
    else if (letter == 'p' || letter == 'P')
      property();
    else if (letter == 'u' && rest.size() >= 6)
      rewrite(6, "\\x{" + std::string(rest.substr(2, 4)) + "}");
    else if (letter == 'x' && rest.size() > 2 && rest[2] == '{')
      copy(lengthThrough('}'));
    else if (letter == 'x' && rest.size() > 2 && isOneOf(rest[2], "01234567"))
      copy(2); // From \x80 on, Oniguruma means a byte and PCRE2 a character.
    else if (isOneOf(letter, "dDfnrt !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"))
      copy(2);
    else
      refuseNext(2);
  }

  void property() {
    const size_t length = lengthThrough('}');
    if (rest[2] != '{')
      refuseNext(2);
    const std::string name(rest.substr(3, length - 4));
    if (name.size() <= 2 && isOneOf(name[0], "CLMNPSZ"))
      return copy(length);
    // Given a bare script name, PCRE2 would add the marks and punctuation that scripts share.
    copy(2);
    rewrite(length - 2, "{sc:" + name + "}");
  }

  void characterClass() {
    copy(rest.starts_with("[^") ? 2 : 1);
    if (rest.starts_with(']'))
      copy(1);
    while (!rest.empty() && rest[0] != ']') {
      if (rest[0] == '[' || rest.starts_with("&&"))
        refuseNext(2); // Oniguruma's nested classes and intersections.
      else if (rest[0] == '\\')
        escape();
      else
        copy(1);
    }
  }

  void groupOpening() {
    if (rest.starts_with("(?i:"))
      return caselessGroup();
    for (const std::string_view opening : {"(?:", "(?=", "(?!", "(?>", "(?<=", "(?<!"})
      if (rest.starts_with(opening))
        return copy(opening.size());
    refuseNext(3);
  }

  /// The engines fold case alike for plain letters, which is all that contractions need, unless two
  /// of them spell a ligature: Oniguruma alone takes "ß" for "ss".
  void caselessGroup() {
    const size_t length = lengthThrough(')');
    const std::string_view body = rest.substr(4, length - 5);
    if (body.find_first_not_of("abcdefghijklmnopqrstuvwxyz'|[]") != nowhere)
      refuseNext(length);
    for (const std::string_view ligature : {"ff", "fi", "fl", "ss", "st"})
      if (body.find(ligature) != nowhere)
        refuseNext(length);
    copy(4);
  }

  size_t lengthThrough(char closing) const {
    const size_t position = rest.find(closing);
    if (position == nowhere)
      refuseNext(rest.size());
    return position + 1;
  }

  void copy(size_t length) { rewrite(length, rest.substr(0, length)); }

  void rewrite(size_t length, std::string_view replacement) {
    output += replacement;
    rest.remove_prefix(length);
  }

  [[noreturn]] void refuseNext(size_t length) const {
    while (length < rest.size() && (rest[length] & 0xC0) == 0x80)
      ++length; // Quote whole characters.
    fail("'", rest.substr(0, length), "' is not supported in the regular expression '", regex, "'");
  }

  const std::string_view regex;
  std::string_view rest;
  std::string output;
};

} // namespace

std::string translateOniguruma(std::string_view regex) { return Translator(regex).run(); }

} // namespace scons_mlir::text
