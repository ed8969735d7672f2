// mov, cvta and isspacep.

#include "instructions.h"

using namespace emulator;

namespace {

void move(Decoder &d) {
  const bool isVector = d.choose({"v2", "v4"}) >= 0;
  const Type type = d.takeType();
  const std::vector<ptx::Operand> to = d.itemsOf(0), from = d.itemsOf(1);
  const u32 count = std::max(to.size(), from.size());
  if (to.empty() || from.empty() ||
      (isVector ? to.size() != from.size() : type.width() < 8 * count) ||
      (!isVector && to.size() > 1 && from.size() > 1))
    d.refuse();
  const Type part = isVector || count == 1 ? type : Type{Type::Bits, u8(type.width() / count)};
  Slots values;
  for (const ptx::Operand &item : from)
    values.push_back(d.source(item, from.size() == count ? part : type));
  if (to.size() > from.size())
    values = unpacked(d, values[0], type.width(), count);
  if (to.size() < from.size())
    return d.assign(0, type, packed(d, values, part.bits));
  for (u32 position = 0; position < count; ++position)
    d.assign(to[position], part, values[position]);
}

void convertAddress(Decoder &d) {
  const bool leavesGeneric = d.take("to");
  const u64 window = windowOf(d.takeSpace());
  const Type type = d.takeType();
  Slot address = d.source(1, type);
  if (window && !leavesGeneric)
    address = resized(d, resized(d, address, false), true);
  if (window)
    address = sum(d, address, d.constant(leavesGeneric ? -window : window, true));
  d.assign(0, type, address);
}

void testSpace(Decoder &d) {
  const Space space = d.takeSpace();
  if (space == Space::Const) // it has no window of its own here
    d.refuse();
  const auto isIn = [](u64 address, u64 window) { return address >> 56 == window >> 56; };
  d.assign(0, types::pred,
           d.compute(isIn, d.source(1, types::b64), d.constant(windowOf(space), true)));
}

} // namespace

bool emulator::decodeMove(Decoder &d) {
  const auto decoder = d.is("mov")        ? move
                       : d.is("cvta")     ? convertAddress
                       : d.is("isspacep") ? testSpace
                                          : nullptr;
  if (decoder)
    decoder(d);
  return decoder;
}
