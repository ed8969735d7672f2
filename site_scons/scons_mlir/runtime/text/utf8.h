#pragma once

#include <string>
#include <string_view>

namespace scons_mlir::text {

inline constexpr std::string_view replacementCharacter = "\xEF\xBF\xBD";

struct Utf8Sequence {
  enum Status { Valid, Invalid, CutOff } status;
  /// Unless valid, the bytes that could still have begun a character: one U+FFFD stands for them.
  size_t length;
  char32_t codePoint;
};

/// Reads the sequence at the start of `bytes`, which must not be empty.
inline Utf8Sequence readUtf8(std::string_view bytes) {
  const unsigned char lead = bytes[0];
  if (lead < 0x80)
    return {Utf8Sequence::Valid, 1, lead};
  if (lead < 0xC2 || lead > 0xF4)
    return {Utf8Sequence::Invalid, 1, 0};
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and anything past U+10FFFF.
  unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t codePoint = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xBF) {
    if (i == bytes.size())
      return {Utf8Sequence::CutOff, i, 0};
    const unsigned char byte = bytes[i];
    if (byte < low || byte > high)
      return {Utf8Sequence::Invalid, i, 0};
    codePoint = codePoint << 6 | (byte & 0x3F);
  }
  return {Utf8Sequence::Valid, length, codePoint};
}

inline void appendUtf8(char32_t codePoint, std::string &text) {
  const int following = (codePoint >= 0x80) + (codePoint >= 0x800) + (codePoint >= 0x10000);
  text += char((following ? 0xFF80 >> following : 0) | codePoint >> 6 * following);
  for (int left = following; left-- > 0;)
    text += char(0x80 | (codePoint >> 6 * left & 0x3F));
}

/// How many bytes at the start of `bytes` are whole, valid characters.
inline size_t validUtf8Length(std::string_view bytes) {
  size_t length = 0;
  while (length < bytes.size()) {
    const Utf8Sequence next = readUtf8(bytes.substr(length));
    if (next.status != Utf8Sequence::Valid)
      break;
    length += next.length;
  }
  return length;
}

/// Empty if `text` is.
inline std::string_view firstCharacter(std::string_view text) {
  return text.empty() ? text : text.substr(0, readUtf8(text).length);
}

/// Empty if `text` is.
inline std::string_view lastCharacter(std::string_view text) {
  size_t start = text.size();
  while (start > 0 && (text[--start] & 0xC0) == 0x80) {
  }
  return text.substr(start);
}

} // namespace scons_mlir::text
