// The instructions of the PTX ISA, one file for each family, and what several of them use.
#pragma once

#include "../translation/decoder.h"

namespace emulator {

/// Emits the instructions of a statement, or refuses it.
void decode(Decoder &d);

// Each returns whether the statement is of its family.
bool decodeAccess(Decoder &d);
bool decodeAsyncCopy(Decoder &d);
bool decodeAtomic(Decoder &d);
bool decodeBits(Decoder &d);
bool decodeCollective(Decoder &d);
bool decodeComparison(Decoder &d);
bool decodeControl(Decoder &d);
bool decodeConversion(Decoder &d);
bool decodeFloat(Decoder &d);
bool decodeInteger(Decoder &d);
bool decodeMatrixMove(Decoder &d);
bool decodeMatrixProduct(Decoder &d);
bool decodeMove(Decoder &d);
bool decodeWarpgroupProduct(Decoder &d);

// values.cpp

Slot copy(Decoder &d, Slot value);
/// Cut to 32 bits, or extended with zeros to 64.
Slot resized(Decoder &d, Slot value, bool isWide);
/// With its sign or with zeros, to all 32 or 64 bits.
Slot extended(Decoder &d, Slot value, Type type, bool isWide);
inline Slot extended(Decoder &d, Slot value, Type type) {
  return extended(d, value, type, type.isWide());
}
Slot sum(Decoder &d, Slot one, Slot other);
Slot negation(Decoder &d, Slot predicate);
Slot selection(Decoder &d, Slot predicate, Slot chosen, Slot otherwise);
/// The `count` parts of a value of `width` bits, from the lowest on.
Slots unpacked(Decoder &d, Slot value, u32 width, u32 count);
inline Slots unpacked(Decoder &d, Slot value, Type type) {
  return unpacked(d, value, type.width(), type.count);
}
Slot packed(Decoder &d, const Slots &parts, u32 partWidth);

/// Calls `make` with a value of the C++ type that holds an extended value of this type.
template <typename Make> Slot byIntegerType(Type type, Make make) {
  if (type.isWide())
    return type.isSigned() ? make(i64()) : make(u64());
  return type.isSigned() ? make(i32()) : make(u32());
}

template <typename Make> Slot byWidth(bool isWide, Make make) {
  return isWide ? make(u64()) : make(u32());
}

template <typename Make> Slot byPrecision(bool isWide, Make make) {
  return isWide ? make(double()) : make(float());
}

// special_registers.cpp

Slot readSpecialRegister(Decoder &d, const ptx::Operand &operand);

// system_calls.cpp

/// Null if there is none of that name. Its one source is the frame with its result and arguments.
Handler systemCallNamed(ptx::Name name);

// accesses.cpp

/// Takes the modifiers of a memory order and of caches. Returns whether the access is strong.
bool takeAccessModifiers(Decoder &d);

// collectives.cpp

/// Its lanes wait for those in `mask`, and can see what each offers.
void emitMeeting(Decoder &d, const char *name, Handler run, const Slots &results, Slots sources,
                 Slot mask);

} // namespace emulator
