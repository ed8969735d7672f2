#include "types.h"

using namespace emulator;

namespace {

template <typename T> struct Named {
  std::string_view name;
  T value;
};

constexpr Named<Type> typeNames[] = {
    {"pred", types::pred},         {"b8", {Type::Bits, 8}},       {"b16", types::b16},
    {"b32", types::b32},           {"b64", types::b64},           {"b128", {Type::Bits, 128}},
    {"u4", {Type::Unsigned, 4}},   {"u8", {Type::Unsigned, 8}},   {"u16", {Type::Unsigned, 16}},
    {"u32", {Type::Unsigned, 32}}, {"u64", {Type::Unsigned, 64}}, {"s4", {Type::Signed, 4}},
    {"s8", {Type::Signed, 8}},     {"s16", {Type::Signed, 16}},   {"s32", types::s32},
    {"s64", {Type::Signed, 64}},   {"f16", types::f16},           {"f32", types::f32},
    {"f64", types::f64},           {"bf16", types::bf16},         {"tf32", types::tf32},
    {"e4m3", {Type::E4m3, 8}},     {"e5m2", {Type::E5m2, 8}},
};

// A cluster is one block here, so both have the same shared memory.
constexpr Named<Space> spaceNames[] = {
    {"global", Space::Global},
    {"const", Space::Const},
    {"shared", Space::Shared},
    {"shared::cta", Space::Shared},
    {"shared::cluster", Space::Shared},
    {"local", Space::Local},
    {"param", Space::Param},
    {"param::entry", Space::Param},
    {"param::func", Space::Param},
    {"reg", Space::Register},
};

template <typename T, u64 count>
std::optional<T> find(const Named<T> (&table)[count], std::string_view name) {
  for (const Named<T> &entry : table)
    if (entry.name == name)
      return entry.value;
  return {};
}

} // namespace

std::optional<Type> emulator::typeNamed(std::string_view name) {
  const bool isPacked = name.ends_with("x2");
  std::optional<Type> type = find(typeNames, name.substr(0, name.size() - 2 * isPacked));
  if (type && isPacked)
    type->count = 2;
  return type;
}

std::optional<Space> emulator::spaceNamed(std::string_view name) { return find(spaceNames, name); }
