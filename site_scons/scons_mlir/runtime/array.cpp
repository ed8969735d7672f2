#include "scons_mlir/array.h"

#include "scons_mlir/error.h"

#include <algorithm>
#include <cstring>

namespace scons_mlir {
namespace {

constexpr Element elements[] = {
    {"f16", "f2", "F16", 2},  {"bf16", "V2", "BF16", 2},        {"f32", "f4", "F32", 4},
    {"f64", "f8", "F64", 8},  {"i1", "b1", "BOOL", 1},          {"i8", "i1", "I8", 1},
    {"i16", "i2", "I16", 2},  {"i32", "i4", "I32", 4},          {"i64", "i8", "I64", 8},
    {"ui8", "u1", "U8", 1},   {"ui16", "u2", "U16", 2},         {"ui32", "u4", "U32", 4},
    {"ui64", "u8", "U64", 8}, {"complex<f32>", "c8", "C64", 8}, {"complex<f64>", "c16", "", 16},
};

template <typename T> double read(const char *bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return double(value);
}

} // namespace

const Element &Element::named(std::string_view name) {
  if (name == "index")
    name = "i64";
  if (name.starts_with("si"))
    name.remove_prefix(1);
  for (const Element &element : elements)
    if (element.name == name)
      return element;
  fail("unknown element type '", name, "'");
}

size_t Type::count() const {
  size_t count = 1, bytes;
  for (const int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(count, size_t(size), &count) ||
        __builtin_mul_overflow(count, element->width, &bytes))
      fail("an array of ", spelling(), " is too large for any memory");
  return count;
}

bool Type::isStatic() const { return std::ranges::count(shape, open) == 0; }

bool Type::accepts(const Type &given) const {
  const auto fits = [](int64_t wanted, int64_t size) { return wanted == open || wanted == size; };
  return *element == *given.element && std::ranges::equal(shape, given.shape, fits);
}

std::string Type::spelling() const {
  std::string text;
  for (const int64_t size : shape)
    text += (size == open ? "?" : std::to_string(size)) + "x";
  return text.append(element->name);
}

std::pair<Array, char *> Array::allocate(Type type) {
  const std::shared_ptr<char[]> storage(new char[type.bytes()]);
  return {{std::move(type), storage.get(), storage}, storage.get()};
}

double Array::at(size_t position) const {
  const Element &element = *type.element;
  const char *bytes = static_cast<const char *>(data) + position * element.width;
  const bool narrow = element.width == 1, half = element.width == 2, word = element.width == 4;
  switch (element.npy[0]) {
  case 'f':
    return half ? read<_Float16>(bytes) : word ? read<float>(bytes) : read<double>(bytes);
  case 'V':
    return read<__bf16>(bytes);
  case 'c':
    return element.width == 8 ? read<float>(bytes) : read<double>(bytes);
  case 'i':
    return (narrow ? read<int8_t>
            : half ? read<int16_t>
            : word ? read<int32_t>
                   : read<int64_t>)(bytes);
  default:
    return (narrow ? read<uint8_t>
            : half ? read<uint16_t>
            : word ? read<uint32_t>
                   : read<uint64_t>)(bytes);
  }
}

} // namespace scons_mlir
