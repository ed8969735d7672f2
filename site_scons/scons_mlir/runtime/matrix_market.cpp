#include "scons_mlir/matrix_market.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>

namespace scons_mlir {
namespace {

constexpr std::string_view banner = "%%matrixmarket", byteOrderMark = "\xEF\xBB\xBF";
constexpr size_t longestShown = 40;

bool isSpace(char letter) { return letter == ' ' || letter == '\t'; }
bool endsLine(char letter) { return letter == '\n' || letter == '\r'; }

/// For keywords, and for messages.
std::string lowered(std::string_view word) {
  std::string text(word.substr(0, longestShown));
  for (char &letter : text)
    letter = letter < ' ' || letter > '~' ? '?' : std::tolower(letter);
  return text;
}

class Lines {
public:
  explicit Lines(std::string_view text)
      : rest(text.substr(text.starts_with(byteOrderMark) ? byteOrderMark.size() : 0)) {}

  template <typename... Parts> [[noreturn]] void refuse(const Parts &...parts) const {
    fail("line ", number, ": ", parts...);
  }

  /// Empty at the end of the line.
  std::string_view word() {
    skip(isSpace);
    return skip([](char letter) { return !isSpace(letter) && !endsLine(letter); });
  }

  /// Goes to the next line that is neither blank nor a comment. False if there is none.
  bool next() {
    if (const std::string_view extra = word(); !extra.empty() && extra[0] != '%')
      refuse("'", lowered(extra), "' is one item too many. Check line 1 against this line.");
    do {
      skip([](char letter) { return !endsLine(letter); });
      rest.remove_prefix(rest.starts_with("\r\n") ? 2 : !rest.empty());
      if (rest.empty())
        return false;
      ++number;
      skip(isSpace);
    } while (rest.empty() || rest[0] == '%' || endsLine(rest[0]));
    return true;
  }

  std::string keyword(const char *what, std::initializer_list<std::string_view> choices) {
    std::string given = lowered(word()), listed;
    for (const std::string_view choice : choices) {
      if (given == choice)
        return given;
      listed.append(listed.empty() ? "" : ", ").append(choice);
    }
    refuse("the ", what, " is '", given, "', which is not supported. Use one of: ", listed, ".");
  }

  template <typename Number> Number read(const char *what) {
    const std::string_view text = word();
    if (text.empty())
      refuse("the ", what, " is missing");
    const char *end = text.data() + text.size();
    const bool hasPlus = text[0] == '+' && !text.starts_with("+-");
    Number value = 0;
    const auto [stop, error] = std::from_chars(text.data() + hasPlus, end, value);
    if (stop != end || error == std::errc::invalid_argument)
      refuse("the ", what, " '", lowered(text), "' is not a ",
             std::is_integral_v<Number> ? "whole number" : "number");
    if (error == std::errc())
      return value;
    if (std::is_integral_v<Number>)
      refuse("the ", what, " ", lowered(text), " is too large");
    return std::strtod(std::string(text).c_str(), nullptr); // 0 or an infinity
  }

  int64_t count(const char *what) {
    const auto value = read<int64_t>(what);
    if (value < 0)
      refuse("the ", what, " is negative");
    return value;
  }

  int64_t index(const char *what, int64_t size) {
    const auto value = read<int64_t>(what);
    if (value < 1 || value > size)
      refuse(what, " ", value, " is outside the matrix, whose ", what, "s go from 1 to ", size);
    return value - 1;
  }

private:
  template <typename Test> std::string_view skip(Test test) {
    const std::string_view skipped =
        rest.substr(0, std::ranges::find_if_not(rest, test) - rest.begin());
    rest.remove_prefix(skipped.size());
    return skipped;
  }

  std::string_view rest;
  int64_t number = 1;
};

Matrix parse(std::string_view text, const MatrixFilter &keeps) {
  Lines lines(text);
  if (text.starts_with("\x1f\x8b"))
    fail("is compressed. Unpack it with gunzip, or with tar if it is an archive.");
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    fail("is UTF-16 text. Save it as UTF-8.");
  if (lowered(lines.word()) != banner)
    lines.refuse("a Matrix Market file starts with %%MatrixMarket. scipy.io.mmwrite writes one.");
  lines.keyword("object", {"matrix"});
  const bool isArray = lines.keyword("format", {"coordinate", "array"}) == "array";
  const std::string field = lines.keyword("field", {"real", "double", "integer", "pattern"});
  const std::string symmetry =
      lines.keyword("symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
  const bool isPattern = field == "pattern", isInteger = field == "integer";
  const bool isMirrored = symmetry != "general", isSkew = symmetry == "skew-symmetric";
  if (isArray && isPattern)
    lines.refuse("an array cannot be a pattern. Use the format 'coordinate'.");

  if (!lines.next())
    lines.refuse("the file ends before the matrix's sizes");
  Matrix matrix{lines.count("number of rows"), lines.count("number of columns"), {}};
  if (isMirrored && matrix.rows != matrix.columns)
    lines.refuse("a ", symmetry, " matrix must be square");
  int64_t count = isArray ? 0 : lines.count("number of entries");
  if (isArray && __builtin_mul_overflow(matrix.rows, matrix.columns, &count))
    lines.refuse("the array is too large for any memory");
  if (isArray && isMirrored)
    count = (count - matrix.rows) / 2 + (isSkew ? 0 : matrix.rows);
  if (!keeps)
    matrix.items.reserve(std::min<size_t>(count, text.size() / 2) * (1 + isMirrored));

  const auto add = [&](const Matrix::Item &item) {
    if (!keeps || keeps(matrix, item))
      matrix.items.push_back(item);
  };
  int64_t row = isSkew - 1, column = 0; // an array goes down each column, or its lower part
  for (int64_t done = 0; done < count; ++done) {
    if (!lines.next())
      lines.refuse("the file ends after ", done, " of its ", count, " entries. Copy it again.");
    if (!isArray) {
      row = lines.index("row", matrix.rows);
      column = lines.index("column", matrix.columns);
    } else if (++row == matrix.rows) {
      ++column;
      row = isMirrored ? column + isSkew : 0;
    }
    const double value = isPattern   ? 1
                         : isInteger ? lines.read<int64_t>("value")
                                     : lines.read<double>("value");
    if (isSkew && row == column && value != 0)
      lines.refuse("a skew-symmetric matrix has nothing on its diagonal");
    add({row, column, value});
    if (isMirrored && row != column)
      add({column, row, isSkew ? -value : value});
  }
  if (lines.next())
    lines.refuse("there are more entries than the ", count, " that the file declares");
  return matrix;
}

} // namespace

bool isMatrixMarket(const std::string &path) {
  return concerning(path, [&] {
    return lowered(Lines(MappedFile(path).bytes().substr(0, longestShown)).word()) == banner;
  });
}

Matrix readMatrixMarket(const std::string &path, const MatrixFilter &keeps) {
  return concerning(path, [&] { return parse(MappedFile(path).bytes(), keeps); });
}

} // namespace scons_mlir
