#pragma once

#include "../basics.h"

#include <optional>
#include <string_view>

namespace emulator {

struct Type {
  enum Kind : u8 { Bits, Unsigned, Signed, Predicate, Float, BFloat, Tf32, E4m3, E5m2 };

  Kind kind;
  u8 bits;      ///< Of one element.
  u8 count = 1; ///< 2 for a packed type, such as .f16x2.

  u32 width() const { return bits * count; }
  u32 bytes() const { return width() / 8; }
  bool isWide() const { return width() == 64; }
  bool isFloat() const { return kind >= Float; }
  bool isSigned() const { return kind == Signed; }
  Type element() const { return {kind, bits}; }
  bool operator==(const Type &) const = default;
};

namespace types {
constexpr Type pred = {Type::Predicate, 32}, b16 = {Type::Bits, 16}, b32 = {Type::Bits, 32},
               b64 = {Type::Bits, 64}, s32 = {Type::Signed, 32}, f16 = {Type::Float, 16},
               f32 = {Type::Float, 32}, f64 = {Type::Float, 64}, bf16 = {Type::BFloat, 16},
               tf32 = {Type::Tf32, 32};
}

enum class Space : u8 { Generic, Global, Const, Shared, Local, Param, Register };

/// These take a name without its dot.
std::optional<Type> typeNamed(std::string_view name);
std::optional<Space> spaceNamed(std::string_view name);

} // namespace emulator
