// atom and red. A kernel that has them runs on one core, so each is a load and then a store.

#include "../machine/addresses.h"
#include "rounding.h"

#include <string.h>

using namespace emulator;

namespace {

enum Operation { And, Or, Xor, Exchange, Swap, Add, Increment, Decrement, Least, Greatest };

struct Atomic {
  Operation operation;
  Type type;
};

float flush(float value) {
  return __builtin_issubnormal(value) ? __builtin_copysignf(0, value) : value;
}

template <typename T> T combineFloats(Operation operation, T old, T given) {
  if (operation == Add)
    return old + given;
  return old != old || (operation == Least ? given < old : given > old) ? given : old;
}

u16 combineNarrow(Operation operation, Type::Kind kind, u16 old, u16 given) {
  if (kind == Type::Float)
    return bitCast<u16>(combineFloats(operation, bitCast<_Float16>(old), bitCast<_Float16>(given)));
  return nearestBf16(
      combineFloats(operation, bitCast<float>(u32(old) << 16), bitCast<float>(u32(given) << 16)));
}

u64 combineFloats(Atomic atomic, u64 old, u64 given, bool isShared) {
  const auto [operation, type] = atomic;
  if (type.bits == 64)
    return bitCast<u64>(combineFloats(operation, bitCast<double>(old), bitCast<double>(given)));
  if (type.bits == 16)
    return combineNarrow(operation, type.kind, old, given) |
           u32(combineNarrow(operation, type.kind, old >> 16, given >> 16)) << 16;
  const float a = bitCast<float>(u32(old)), b = bitCast<float>(u32(given));
  return bitCast<u32>(isShared ? a + b
                               : flush(flush(a) + flush(b))); // as the ISA says of each space
}

u64 combineIntegers(Atomic atomic, u64 old, u64 given, u64 replacement) {
  const u64 sign = u64(atomic.type.isSigned()) << (atomic.type.bits - 1);
  switch (atomic.operation) {
    // clang-format off
  case And: return old & given;
  case Or: return old | given;
  case Xor: return old ^ given;
  case Exchange: return given;
  case Swap: return old == given ? replacement : old;
  case Add: return old + given;
  case Increment: return old >= given ? 0 : old + 1;
  case Decrement: return !old || old > given ? given : old - 1;
  case Least: return (given ^ sign) < (old ^ sign) ? given : old;
  case Greatest: return (given ^ sign) > (old ^ sign) ? given : old;
    // clang-format on
  }
}

void update(Warp &warp, const Instruction &instruction, u32 lanes) {
  const Atomic atomic = *static_cast<const Atomic *>(instruction.details.get());
  const u32 bytes = atomic.type.bytes(), count = instruction.resultCount;
  Places places;
  locate(warp, instruction, lanes, places);
  for (const u32 lane : Each{lanes})
    for (u32 item = 0; item < count; ++item) {
      char *place = places.of[lane] + item * bytes;
      const u64 given = warp.lanesOf<u64>(instruction.source(1 + item))[lane] & lowBits(8 * bytes);
      const u64 replacement = warp.lanesOf<u64>(instruction.operands.back())[lane];
      const bool isShared = u64(place - warp.block->shared) < sharedCapacity;
      u64 old = 0;
      memcpy(&old, place, bytes);
      const u64 updated = atomic.type.isFloat() ? combineFloats(atomic, old, given, isShared)
                                                : combineIntegers(atomic, old, given, replacement);
      memcpy(place, &updated, bytes);
      warp.lanesOf<u64>(instruction.operands[item])[lane] = old;
    }
}

} // namespace

bool emulator::decodeAtomic(Decoder &d) {
  if (!d.isAny({"atom", "red"}))
    return false;
  takeAccessModifiers(d);
  d.ignore({"noftz", "v2", "v4", "v8"});
  const u32 first = d.is("atom"); // the position of the address
  const Address address = d.address(first, d.takeSpace());
  const Atomic atomic = {
      Operation(d.require({"and", "or", "xor", "exch", "cas", "add", "inc", "dec", "min", "max"})),
      d.takeType()};
  Slots sources, results;
  for (const ptx::Operand &item : d.itemsOf(first + 1)) {
    sources.push_back(resized(d, d.source(item, atomic.type), true));
    results.push_back(d.temporary(true));
  }
  if (atomic.operation == Swap)
    sources.push_back(resized(d, d.source(first + 2, atomic.type), true));
  d.emitAccess(update, Access::Atomic, address, atomic.type.bytes() * results.size(), results,
               sources);
  d.last().details = std::make_shared<Atomic>(atomic);
  d.last().origin = loadedOrigin;
  Kernel &kernel = d.draft.kernel;
  kernel.sites.back().isStrong = kernel.dependsOnOrder = kernel.mayPoll = true;
  if (d.is("red"))
    return true;
  const std::vector<ptx::Operand> destinations = d.itemsOf(0);
  for (u32 item = 0; item < std::min(destinations.size(), results.size()); ++item)
    d.assign(destinations[item], atomic.type, resized(d, results[item], atomic.type.isWide()));
  return true;
}
