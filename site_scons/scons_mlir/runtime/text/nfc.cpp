#include "nfc.h"

#include "utf8.h"

#include <algorithm>

// From engine/unicode_tables.py. The rows are {mark, 0, its class}, {character, its first part,
// its second or 0} and {first, second, what they compose}.
extern "C" const char32_t sconsMlirNfcClasses[][3], sconsMlirNfcSplits[][3], sconsMlirNfcJoins[][3];
extern "C" const int sconsMlirNfcClassesCount, sconsMlirNfcSplitsCount, sconsMlirNfcJoinsCount;

namespace scons_mlir::text {
namespace {

using Row = char32_t[3];

/// A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant.
constexpr char32_t firstSyllable = 0xAC00, firstLead = 0x1100, firstVowel = 0x1161, noTail = 0x11A7;
constexpr char32_t leads = 19, vowels = 21, tails = 28;

/// The first row for `first` whose second number is at least `second`.
const char32_t *findRow(const Row *rows, int count, char32_t first, char32_t second = 0) {
  const Row *row = std::partition_point(rows, rows + count, [&](const Row &each) {
    return each[0] < first || (each[0] == first && each[1] < second);
  });
  return row != rows + count && (*row)[0] == first ? *row : nullptr;
}

int combiningClass(char32_t character) {
  const char32_t *row = findRow(sconsMlirNfcClasses, sconsMlirNfcClassesCount, character);
  return row ? row[2] : 0;
}

/// Syllables stay whole, as they would only be composed again.
void decompose(char32_t character, std::u32string &parts) {
  const char32_t *row = findRow(sconsMlirNfcSplits, sconsMlirNfcSplitsCount, character);
  if (!row)
    return parts.push_back(character);
  decompose(row[1], parts);
  if (row[2])
    decompose(row[2], parts);
}

/// 0 if they make no character.
char32_t compose(char32_t first, char32_t second) {
  if (first - firstLead < leads && second - firstVowel < vowels)
    return firstSyllable + ((first - firstLead) * vowels + second - firstVowel) * tails;
  const char32_t syllable = first - firstSyllable;
  if (syllable < leads * vowels * tails && syllable % tails == 0 && second - noTail - 1 < tails - 1)
    return first + second - noTail;
  const char32_t *row = findRow(sconsMlirNfcJoins, sconsMlirNfcJoinsCount, first, second);
  return row && row[1] == second ? row[2] : 0;
}

void sortMarks(std::u32string &characters) {
  for (auto start = characters.begin(); start != characters.end();) {
    const auto end = std::find_if_not(start, characters.end(), combiningClass);
    if (end - start > 1)
      std::ranges::stable_sort(start, end, {}, combiningClass);
    start = std::find_if(end, characters.end(), combiningClass);
  }
}

} // namespace

std::string toNfc(std::string_view text) {
  std::u32string parts, composed;
  for (; !text.empty(); text.remove_prefix(readUtf8(text).length))
    decompose(readUtf8(text).codePoint, parts);
  sortMarks(parts);
  size_t starter = composed.npos;
  for (const char32_t part : parts) {
    const int rank = combiningClass(part);
    const bool reaches = starter != composed.npos &&
                         (starter + 1 == composed.size() || combiningClass(composed.back()) < rank);
    if (const char32_t both = reaches ? compose(composed[starter], part) : 0) {
      composed[starter] = both;
      continue;
    }
    if (rank == 0)
      starter = composed.size();
    composed += part;
  }
  std::string result;
  for (const char32_t character : composed)
    appendUtf8(character, result);
  return result;
}

} // namespace scons_mlir::text
