// Turns one statement into instructions. The files in instructions/ say which.
//
// Values are computed into temporaries, and `assign` says where they end up. `finish` then has the
// instructions write there directly wherever that is safe.
#pragma once

#include "../machine/lanewise.h"
#include "draft.h"

namespace emulator {

using Slots = std::vector<Slot>;

struct Address {
  Space space;
  Slot base;
  u64 offset;
};

class Decoder {
public:
  Decoder(Draft &draft, DraftFunction &function, const ptx::Statement &statement);

  Draft &draft;
  DraftFunction &function;

  // The statement's name. Each modifier must be taken once, or the statement is refused.

  bool is(ptx::Name opcode) const { return statement.opcode == opcode; }
  bool isAny(std::initializer_list<ptx::Name> opcodes) const;
  bool take(ptx::Name modifier);
  /// The position among these of the one that it has, or -1.
  int choose(std::initializer_list<ptx::Name> modifiers);
  /// The same, where it must have one.
  int require(std::initializer_list<ptx::Name> modifiers);
  /// Takes any that change no result. One that ends in :: stands for all that start so.
  void ignore(std::initializer_list<ptx::Name> modifiers);
  void ignoreAll() { modifiersLeft.clear(); }
  bool hasType() const;
  bool hasFloatType() const;
  Type takeType();
  Space takeSpace();
  /// Names the statement as one that the emulator does not have.
  [[noreturn]] void refuse() const;
  [[noreturn]] void refuse(const char *complaint, ptx::Name subject) const;

  // Its operands.

  u32 operandCount() const { return statement.operands.size(); }
  const ptx::Operand &operand(u32 position) const;
  /// Those in braces, of a pair or of a vector register; or the operand alone.
  std::vector<ptx::Operand> itemsOf(u32 position) const;
  u64 integer(u32 position) const;
  Slot source(const ptx::Operand &operand, Type type);
  Slot source(u32 position, Type type) { return source(operand(position), type); }
  Address address(u32 position, Space space);
  /// Its variable, if the operand names one.
  const ptx::Variable *variableOf(const ptx::Operand &operand) const;
  /// The positions of the statements that a label, or a list of them, stands for.
  std::vector<u32> targetsOf(u32 position) const;
  /// A register that is wider than the type gets the value extended, unless it is so already.
  void assign(const ptx::Operand &operand, Type type, Slot value, bool isExtended = false);
  void assign(u32 position, Type type, Slot value) { assign(operand(position), type, value); }
  void assign(Slot destination, Slot value);

  // Its instructions.

  const ptx::Function &owner() const { return draft.module.source.functions[function.number]; }
  bool isWide(Slot slot) const { return draft.registers[slot].isWide; }
  Slot constant(u64 value, bool isWide = false) { return draft.constant(value, isWide); }
  Slot temporary(bool isWide = false);
  /// The reference holds until the next one is emitted.
  Instruction &emit(Handler run, const Slots &results, const Slots &sources);
  Instruction &last() { return function.code.back(); }
  Instruction &emitAccess(Handler run, Access kind, Address address, u32 bytes,
                          const Slots &results, Slots sources);

  /// Applies a lambda without captures to each lane. Its parameters' types say how to read them.
  template <typename F, typename... Sources> Slot compute(F, Sources... sources) {
    return emitLanewise(lanewiseOf(&F::operator()), {sources...});
  }

  /// The last instruction's result is an address into whatever these of its sources point to.
  Slot keepingAddress(u8 sources, Slot result);

  void finish();

private:
  Slot emitLanewise(Lanewise lanewise, std::initializer_list<Slot> sources);
  Slot registerOf(const ptx::Variable &variable, const ptx::Operand &operand);
  Address addressOf(const ptx::Variable &variable);
  bool retarget(Slot destination, Slot value);

  const ptx::Statement &statement;
  std::vector<ptx::Name> modifiersLeft;
  const u32 firstInstruction;
  Slot guard = noSlot;
  std::vector<std::pair<Slot, Slot>> assignments;
};

} // namespace emulator
