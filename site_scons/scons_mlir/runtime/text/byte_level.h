// Byte-level BPE spells every byte as a visible character: Latin-1's visible ones stand for
// themselves, and the other 68 are numbered in order from U+0100.
#pragma once

#include "utf8.h"

#include <array>

namespace scons_mlir::text {

struct ByteAlphabet {
  std::array<char32_t, 256> characterOf;
  std::array<short, 256 + 68> byteOf; ///< -1 for a character that stands for no byte.
};

inline constexpr ByteAlphabet byteAlphabet = [] {
  ByteAlphabet alphabet{};
  alphabet.byteOf.fill(-1);
  char32_t spare = 0x100;
  for (short byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet.characterOf[byte] = visible ? byte : spare++;
    alphabet.byteOf[alphabet.characterOf[byte]] = byte;
  }
  return alphabet;
}();

inline std::string spellBytes(std::string_view bytes) {
  std::string spelling;
  for (const unsigned char byte : bytes) {
    const char32_t character = byteAlphabet.characterOf[byte];
    if (character < 0x80)
      spelling += char(character);
    else
      spelling += {char(0xC0 | character >> 6), char(0x80 | (character & 0x3F))};
  }
  return spelling;
}

/// A token with a character outside the alphabet, as added tokens have, stands for itself.
inline std::string bytesSpeltBy(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const Utf8Sequence next = readUtf8(token.substr(at));
    if (next.codePoint >= byteAlphabet.byteOf.size() || byteAlphabet.byteOf[next.codePoint] < 0)
      return std::string(token);
    bytes += char(byteAlphabet.byteOf[next.codePoint]);
    at += next.length;
  }
  return bytes;
}

} // namespace scons_mlir::text
