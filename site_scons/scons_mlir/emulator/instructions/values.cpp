// Small steps that many instructions are made of.

#include "instructions.h"

using namespace emulator;

Slot emulator::copy(Decoder &d, Slot value) {
  return d.keepingAddress(1, byWidth(d.isWide(value), [&]<typename T>(T) {
                            return d.compute([](T a) { return a; }, value);
                          }));
}

Slot emulator::resized(Decoder &d, Slot value, bool isWide) {
  if (d.isWide(value) == isWide)
    return value;
  return d.keepingAddress(1, isWide ? d.compute([](u32 a) { return u64(a); }, value)
                                    : d.compute([](u64 a) { return u32(a); }, value));
}

Slot emulator::extended(Decoder &d, Slot value, Type type, bool isWide) {
  if (type.width() >= (isWide ? 64 : 32))
    return value;
  const auto from = [&]<typename Narrow>(Narrow) {
    return isWide ? d.compute([](Narrow a) { return u64(a); }, value)
                  : d.compute([](Narrow a) { return u32(a); }, value);
  };
  switch (type.width()) {
  case 4:
    value = type.isSigned() ? d.compute([](u32 a) { return i32(a << 28) >> 28; }, value)
                            : d.compute([](u32 a) { return a & 15; }, value);
    return extended(d, value, {type.kind, 32}, isWide);
  case 8:
    return type.isSigned() ? from(i8()) : from(u8());
  case 16:
    return type.isSigned() ? from(i16()) : from(u16());
  default:
    return type.isSigned() ? d.keepingAddress(1, from(i32())) : resized(d, value, true);
  }
}

Slot emulator::sum(Decoder &d, Slot one, Slot other) {
  const Slot result =
      d.keepingAddress(0b11, byWidth(d.isWide(one), [&]<typename T>(T) {
                         return d.compute([](T a, T b) { return a + b; }, one, other);
                       }));
  d.last().isSum = true;
  return result;
}

Slot emulator::negation(Decoder &d, Slot predicate) {
  return d.compute([](u32 a) { return a ^ 1; }, predicate);
}

Slot emulator::selection(Decoder &d, Slot predicate, Slot chosen, Slot otherwise) {
  return d.keepingAddress(0b11, byWidth(d.isWide(chosen), [&]<typename T>(T) {
                            return d.compute([](T a, T b, bool c) { return c ? a : b; }, chosen,
                                             otherwise, predicate);
                          }));
}

Slots emulator::unpacked(Decoder &d, Slot value, u32 width, u32 count) {
  if (count == 1)
    return {value};
  Slots parts = {resized(d, value, false)};
  for (u32 part = 1; part < count; ++part)
    parts.push_back(byWidth(d.isWide(value), [&]<typename T>(T) {
      return d.compute([](T a, u32 shift) { return u32(a >> shift); }, value,
                       d.constant(part * width / count));
    }));
  return parts;
}

Slot emulator::packed(Decoder &d, const Slots &parts, u32 partWidth) {
  if (parts.size() == 1)
    return parts[0];
  const bool isWide = parts.size() * partWidth > 32;
  Slot whole = resized(d, parts[0], isWide);
  for (u32 part = 1; part < parts.size(); ++part)
    whole = d.keepingAddress(
        1, byWidth(isWide, [&]<typename T>(T) {
          return d.compute(
              [](T low, u32 high, u32 at) { return (low & ~(~T() << at)) | T(high) << at; }, whole,
              parts[part], d.constant(part * partWidth));
        }));
  return whole;
}
