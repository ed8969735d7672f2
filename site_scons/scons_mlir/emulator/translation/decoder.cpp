// A statement's modifiers, and its instructions. symbols.cpp has its operands.

#include "../driver/errors.h"
#include "../instructions/instructions.h"

#include <algorithm>

using namespace emulator;

Decoder::Decoder(Draft &draft, DraftFunction &function, const ptx::Statement &statement)
    : draft(draft), function(function), statement(statement), modifiersLeft(statement.modifiers),
      firstInstruction(function.code.size()) {
  if (statement.guard.kind == ptx::Operand::Symbol)
    guard = source({.kind = ptx::Operand::Symbol, .name = statement.guard.name}, types::pred);
}

bool Decoder::isAny(std::initializer_list<ptx::Name> opcodes) const {
  return std::ranges::count(opcodes, statement.opcode);
}

bool Decoder::take(ptx::Name modifier) { return choose({modifier}) == 0; }

int Decoder::choose(std::initializer_list<ptx::Name> modifiers) {
  const auto found = std::ranges::find_first_of(modifiersLeft, modifiers);
  if (found == modifiersLeft.end())
    return -1;
  const int position = std::ranges::find(modifiers, *found) - modifiers.begin();
  modifiersLeft.erase(found);
  return position;
}

int Decoder::require(std::initializer_list<ptx::Name> modifiers) {
  const int position = choose(modifiers);
  if (position < 0)
    refuse();
  return position;
}

void Decoder::ignore(std::initializer_list<ptx::Name> modifiers) {
  for (const ptx::Name ignored : modifiers)
    std::erase_if(modifiersLeft, [&](ptx::Name modifier) {
      return ignored.ends_with("::") ? modifier.starts_with(ignored) : modifier == ignored;
    });
}

bool Decoder::hasType() const {
  return std::ranges::any_of(modifiersLeft, [](ptx::Name name) { return !!typeNamed(name); });
}

bool Decoder::hasFloatType() const {
  return std::ranges::any_of(
      modifiersLeft, [](ptx::Name name) { return typeNamed(name).value_or(types::b32).isFloat(); });
}

Type Decoder::takeType() {
  for (const ptx::Name modifier : modifiersLeft)
    if (const std::optional<Type> type = typeNamed(modifier); type && type->width() <= 64) {
      take(modifier);
      return *type;
    }
  refuse();
}

Space Decoder::takeSpace() {
  for (const ptx::Name modifier : modifiersLeft)
    if (const std::optional<Space> space = spaceNamed(modifier);
        space && space != Space::Register) {
      take(modifier);
      return *space;
    }
  return Space::Generic;
}

void Decoder::refuse() const {
  std::string name(statement.opcode);
  for (const ptx::Name modifier : statement.modifiers)
    name.append(".").append(modifier);
  refuse("the emulator does not have the instruction", name);
}

void Decoder::refuse(const char *complaint, ptx::Name subject) const {
  emulator::refuse(CUDA_ERROR_NOT_SUPPORTED, "kernel '%s': %s '%.*s' (line %u of the PTX)",
                   draft.kernel.name.c_str(), complaint, int(subject.size()), subject.data(),
                   statement.line);
}

Slot Decoder::temporary(bool isWide) {
  return draft.add({DraftRegister::Temporary, isWide, function.number});
}

Instruction &Decoder::emit(Handler run, const Slots &results, const Slots &sources) {
  Instruction &instruction = function.code.emplace_back(run, results, results.size());
  instruction.operands.insert(instruction.operands.end(), sources.begin(), sources.end());
  instruction.guard = guard;
  instruction.isGuardNegated = statement.guard.isNegated;
  return instruction;
}

Instruction &Decoder::emitAccess(Handler run, Access kind, Address address, u32 bytes,
                                 const Slots &results, Slots sources) {
  if (__builtin_popcount(bytes) != 1 || bytes > 32)
    refuse();
  sources.insert(sources.begin(), address.base);
  emit(run, results, sources).site = draft.kernel.sites.size();
  draft.kernel.sites.push_back({address.space, kind, bytes, address.offset});
  return last();
}

Slot Decoder::emitLanewise(Lanewise lanewise, std::initializer_list<Slot> sources) {
  for (u32 position = 0; const Slot source : sources)
    if (isWide(source) != (lanewise.wideSources >> position++ & 1)) // a type that it does not take
      refuse();
  const Slot result = temporary(lanewise.isResultWide);
  emit(lanewise.run, {result}, sources);
  return result;
}

Slot Decoder::keepingAddress(u8 sources, Slot result) {
  last().addressSources = sources;
  return result;
}

void Decoder::assign(Slot destination, Slot value) {
  if (isWide(destination) != isWide(value))
    refuse();
  // A register that is given to another may itself be assigned to by this statement.
  const bool isTemporary = draft.registers[value].life == DraftRegister::Temporary;
  assignments.emplace_back(destination, isTemporary ? value : copy(*this, value));
}

/// Has the instruction that makes `value` write `destination`, unless a later one would notice.
bool Decoder::retarget(Slot destination, Slot value) {
  const auto usesValue = [&](const auto &assignment) { return assignment.second == value; };
  if (std::ranges::count_if(assignments, usesValue) > 1)
    return false;
  for (u32 position = function.code.size(); position-- > firstInstruction;) {
    Instruction &instruction = function.code[position];
    const auto found = std::ranges::find(instruction.operands, value);
    if (found < instruction.operands.begin() + instruction.resultCount) {
      *found = destination;
      return true;
    }
    if (found != instruction.operands.end() ||
        std::ranges::count(instruction.operands, destination))
      break;
  }
  return false;
}

void Decoder::finish() {
  if (!modifiersLeft.empty())
    refuse();
  // The guard is written last, as every instruction reads it.
  std::ranges::stable_partition(assignments, [&](const auto &each) { return each.first != guard; });
  std::vector<std::pair<Slot, Slot>> copies;
  for (const auto &[destination, value] : assignments)
    if (destination == guard || !retarget(destination, value))
      copies.emplace_back(destination, value);
  for (const auto &[destination, value] : copies) {
    copy(*this, value);
    last().operands[0] = destination;
  }
}
