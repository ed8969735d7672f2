// What a statement's operands stand for.

#include "../instructions/instructions.h"

#include <algorithm>
#include <charconv>

using namespace emulator;
using ptx::Operand, ptx::Variable;

namespace {

/// %r for %r12.
ptx::Name familyOf(ptx::Name name) {
  return name.substr(0, name.find_last_not_of("0123456789") + 1);
}

const Variable *findIn(const std::map<ptx::Name, Variable> &variables, ptx::Name name) {
  if (const auto found = variables.find(name); found != variables.end() && !found->second.isFamily)
    return &found->second;
  const auto found = variables.find(familyOf(name));
  const bool isMember = found != variables.end() && found->second.isFamily && found->first != name;
  return isMember ? &found->second : nullptr;
}

} // namespace

const Operand &Decoder::operand(u32 position) const {
  if (position >= operandCount())
    refuse("an operand is missing from", statement.opcode);
  return statement.operands[position];
}

std::vector<Operand> Decoder::itemsOf(u32 position) const {
  const Operand &whole = operand(position);
  if (whole.kind == Operand::List || whole.kind == Operand::Pair)
    return whole.items;
  const Variable *variable = whole.kind == Operand::Symbol ? variableOf(whole) : nullptr;
  if (!variable || variable->space != Space::Register || variable->vectorSize == 1 ||
      !whole.selector.empty())
    return {whole};
  std::vector<Operand> items(std::min(variable->vectorSize, 4u), whole);
  for (u32 item = 0; item < items.size(); ++item)
    items[item].selector = ptx::Name("xyzw").substr(item, 1);
  return items;
}

u64 Decoder::integer(u32 position) const {
  if (operand(position).kind != Operand::Integer)
    refuse("an operand must be a number in", statement.opcode);
  return operand(position).value;
}

const Variable *Decoder::variableOf(const Operand &operand) const {
  for (u32 scope = statement.scope;; scope = owner().scopes[scope].parent) {
    if (const Variable *variable = findIn(owner().scopes[scope].variables, operand.name))
      return variable;
    if (!scope)
      return findIn(draft.module.source.variables, operand.name);
  }
}

std::vector<u32> Decoder::targetsOf(u32 position) const {
  const auto scopeOf = [&](ptx::Name label) -> const ptx::Scope & {
    for (u32 scope = statement.scope; scope; scope = owner().scopes[scope].parent)
      if (owner().scopes[scope].labels.contains(label))
        return owner().scopes[scope];
    refuse("there is no label", label);
  };
  const ptx::Name name = operand(position).name;
  const auto &lists = scopeOf(name).branchTargets;
  std::vector<u32> targets;
  for (const ptx::Name label : lists.contains(name) ? lists.at(name) : std::vector{name})
    targets.push_back(scopeOf(label).labels.at(label));
  return targets;
}

Slot Decoder::registerOf(const Variable &variable, const Operand &operand) {
  if (variable.type.width() > 64)
    refuse("the emulator does not have registers of 128 bits, such as", operand.name);
  if (std::ranges::count(owner().parameters, variable.name) ||
      std::ranges::count(owner().results, variable.name))
    refuse("the emulator does not have parameters in registers, such as", operand.name);
  u64 member = 0;
  std::from_chars(operand.name.begin() + variable.name.size(), operand.name.end(), member);
  const u64 component = operand.selector.empty() ? 0 : ptx::Name("xyzwrgba").find(operand.selector);
  Slot &slot = function.registers[{&variable, member * 4 + component % 4}];
  if (!slot)
    slot = draft.add({DraftRegister::Declared, variable.type.isWide(), function.number});
  return slot;
}

Address Decoder::addressOf(const Variable &variable) {
  if (variable.space == Space::Shared)
    return {Space::Shared, draft.sharedAddress(variable), 0};
  if (variable.space == Space::Global || variable.space == Space::Const)
    return {variable.space, constant(draft.module.addressOf(variable), true), 0};
  if (owner().isKernel && findIn(owner().scopes[0].variables, variable.name) == &variable) {
    const u32 position =
        std::ranges::find(owner().parameters, variable.name) - owner().parameters.begin();
    return {Space::Param, constant(0, true), draft.kernel.parameters[position].offset};
  }
  return {Space::Local, function.frame, function.addToFrame(variable, variable.alignment)};
}

Slot Decoder::source(const Operand &operand, Type type) {
  if (operand.kind == Operand::List && operand.items.size() == 1)
    return source(operand.items[0], type);
  if (operand.kind >= Operand::Address)
    refuse();
  if (operand.kind != Operand::Symbol)
    return constant(operand.bitsAs(type), type.isWide());

  const auto &functions = draft.module.source.functionNumbers;
  const Variable *variable = variableOf(operand);
  Slot value;
  u64 offset = operand.value;
  if (variable && variable->space == Space::Register) {
    value = registerOf(*variable, operand);
  } else if (variable) {
    const Address address = addressOf(*variable);
    value = address.base;
    offset += address.offset;
  } else if (functions.contains(operand.name)) {
    value = constant(functions.at(operand.name) + 1, true);
  } else {
    value = readSpecialRegister(*this, operand);
  }
  value = resized(*this, value, type.isWide());
  if (offset)
    value = sum(*this, value, constant(offset, type.isWide()));
  return operand.isNegated ? negation(*this, value) : value;
}

Address Decoder::address(u32 position, Space space) {
  const Operand &given = operand(position);
  if (given.kind != Operand::Address)
    refuse();
  if (given.name.empty())
    return {space, constant(0, true), given.value};
  const Variable *variable = variableOf(given);
  if (!variable)
    refuse("there is no variable", given.name);
  if (variable->space == Space::Register) {
    const bool isInFrame = space == Space::Param && !owner().isKernel;
    return {isInFrame ? Space::Local : space, resized(*this, registerOf(*variable, given), true),
            given.value};
  }
  Address address = addressOf(*variable);
  address.offset += given.value * (given.selector == "[]" ? variable->type.bytes() : 1);
  return address;
}

void Decoder::assign(const Operand &operand, Type type, Slot value, bool isExtended) {
  if (operand.kind == Operand::List && operand.items.size() == 1)
    return assign(operand.items[0], type, value, isExtended);
  if (operand.kind != Operand::Symbol)
    refuse();
  if (operand.name == "_")
    return;
  const Variable *variable = variableOf(operand);
  if (!variable || variable->space != Space::Register)
    refuse("there is no register", operand.name);
  const Type declared = variable->type;
  if (declared.width() > type.width() && (declared.isWide() || !isExtended))
    value = extended(*this, value, type, declared.isWide());
  assign(registerOf(*variable, operand), value);
}
