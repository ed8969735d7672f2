#include "pattern.h"

#include "oniguruma.h"
#include "scons_mlir/error.h"
#include "utf8.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace scons_mlir::text {
namespace {

std::string describe(int status) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(status, message, sizeof message);
  return reinterpret_cast<const char *>(message);
}

/// The first match at or after `from`; `matched` is false if there is none.
Span search(const pcre2_code *code, std::string_view text, size_t from) {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data *)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto run = [&](uint32_t options) {
    // PCRE2's own check would read the rest of the text again for every match.
    return pcre2_match(code, PCRE2_SPTR(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, match.get(), nullptr);
  };
  int status = run(0);
  if (status == PCRE2_ERROR_JIT_STACKLIMIT) // The interpreter backtracks on the heap.
    status = run(PCRE2_NO_JIT);
  if (status == PCRE2_ERROR_NOMATCH)
    return {text.size(), text.size(), false};
  if (status < 0)
    fail("one of the tokenizer's regular expressions failed on this text: ", describe(status));
  const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(match.get());
  return {bounds[0], bounds[1], true};
}

} // namespace

Pattern::Pattern(const std::string &regex) {
  // As in Oniguruma, ^ and $ match at every line, and only \n ends one.
  const std::string source = "(*LF)(?m)" + regex;
  int status;
  PCRE2_SIZE offset;
  code.reset(pcre2_compile(PCRE2_SPTR(source.data()), source.size(), PCRE2_UTF | PCRE2_UCP, &status,
                           &offset, nullptr),
             pcre2_code_free);
  if (!code)
    fail("cannot compile the regular expression '", regex, "': ", describe(status));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE); // Where this fails, PCRE2 interprets.
}

Pattern Pattern::literal(std::string_view text) {
  std::string regex;
  for (const char byte : text) {
    if (std::string_view("\\^$.[|()?*+{").find(byte) != std::string_view::npos)
      regex += '\\';
    regex += byte;
  }
  return Pattern(regex);
}

Pattern Pattern::read(const Json &pattern) {
  if (const Json *text = pattern.find("String"))
    return literal(text->string());
  return Pattern(translateOniguruma(pattern["Regex"].string()));
}

std::vector<Span> Pattern::partition(std::string_view text) const {
  std::vector<Span> spans;
  size_t covered = 0;
  for (size_t from = 0; !text.empty() && from <= text.size();) {
    const Span match = search(code.get(), text, from);
    if (!match.matched)
      break;
    // An empty match that touches the match before it does not count.
    if (match.end == covered && !spans.empty()) {
      from += from < text.size() ? firstCharacter(text.substr(from)).size() : 1;
      continue;
    }
    if (covered < match.begin)
      spans.push_back({covered, match.begin, false});
    spans.push_back(match);
    from = covered = match.end;
  }
  if (covered < text.size())
    spans.push_back({covered, text.size(), false});
  return spans;
}

bool Pattern::occursIn(std::string_view text) const {
  return !text.empty() && search(code.get(), text, 0).matched;
}

std::string Pattern::replaceAll(std::string_view text, std::string_view replacement) const {
  std::string result;
  for (const Span &span : partition(text))
    result += span.matched ? replacement : span.of(text);
  return result;
}

} // namespace scons_mlir::text
