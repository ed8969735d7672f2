// Reads declarations and initial values.

#include "variables.h"

#include "operands.h"

#include <span>
#include <string.h>

using namespace emulator;
using namespace emulator::ptx;

namespace {

constexpr u64 mostBytes = 1ul << 40;

u32 readAlignment(Tokens &tokens) {
  const u64 alignment = readInteger(tokens);
  if (__builtin_popcountl(alignment) != 1 || alignment >> 31)
    tokens.fail("an alignment must be a power of two");
  return alignment;
}

void readElement(Tokens &tokens, Variable &variable, u64 offset) {
  const u32 bytes = std::min(variable.type.bytes(), 8u);
  Operand element = readExpression(tokens);
  u32 shift = 0;
  if (element.kind == Operand::Integer && element.value && tokens.accept("(")) { // 0xff00(name)
    shift = __builtin_ctzl(element.value);
    element = readExpression(tokens);
    tokens.expect(")");
  }
  if (variable.initial.size() < offset + bytes)
    variable.initial.resize(offset + bytes);
  if (element.kind == Operand::Symbol)
    return variable.relocations.push_back({offset, bytes, shift, element});
  const u64 bits = element.bitsAs(variable.type) >> shift;
  memcpy(&variable.initial[offset], &bits, bytes);
}

/// `strides` has the bytes of an item at each level of braces. Returns the end of the last item.
u64 readInitial(Tokens &tokens, Variable &variable, std::span<const u64> strides, u64 offset) {
  const Tokens::Nested nested(tokens);
  if (strides.empty()) {
    readElement(tokens, variable, offset);
    return offset + variable.type.bytes();
  }
  tokens.expect("{");
  while (!tokens.accept("}")) {
    readInitial(tokens, variable, strides.subspan(1), offset);
    offset += strides[0];
    tokens.accept(",");
  }
  return offset;
}

} // namespace

bool ptx::startsVariable(const Tokens &tokens) {
  return tokens.peek().kind == Token::Directive && spaceNamed(tokens.peek().text);
}

Variable ptx::readVariableType(Tokens &tokens) {
  if (!startsVariable(tokens))
    tokens.fail("a state space is missing");
  Variable variable = {.space = *spaceNamed(tokens.take().text)};
  while (tokens.peek().kind == Token::Directive) {
    const Name word = tokens.peek().text;
    if (tokens.accept(Token::Directive, "align"))
      (variable.pointerAlignment ? variable.pointerAlignment : variable.alignment) =
          readAlignment(tokens);
    else if (tokens.accept(Token::Directive, "ptr"))
      variable.pointerAlignment = 1;
    else if (tokens.accept(Token::Directive, "attribute"))
      tokens.skipPast(")");
    else if (word == "v2" || word == "v4" || word == "v8")
      variable.vectorSize = tokens.take().text[1] - '0';
    else if (typeNamed(word))
      variable.type = *typeNamed(tokens.take().text);
    else if (spaceNamed(word)) // where a .ptr points
      tokens.take();
    else
      tokens.fail("the emulator does not have this kind of variable");
  }
  variable.bytes = variable.type.bytes() * variable.vectorSize;
  if (!variable.bytes)
    tokens.fail("a type is missing");
  variable.alignment = variable.alignment ? variable.alignment : variable.bytes;
  return variable;
}

Variable ptx::readVariable(Tokens &tokens, Variable variable) {
  variable.name = tokens.expect(Token::Word);
  if ((variable.isFamily = tokens.accept("<")))
    tokens.skipPast(">");
  std::vector<u64> sizes;
  while (tokens.accept("[")) {
    sizes.push_back(tokens.peek().text == "]" ? 0 : readInteger(tokens));
    tokens.expect("]");
  }
  std::vector<u64> strides(sizes.size());
  for (u64 axis = sizes.size(); axis--;) {
    strides[axis] = variable.bytes;
    if (__builtin_mul_overflow(variable.bytes, sizes[axis], &variable.bytes) ||
        variable.bytes > mostBytes)
      tokens.fail("an array is larger than any memory");
  }
  if (variable.vectorSize > 1)
    strides.push_back(variable.type.bytes());
  if (tokens.accept("="))
    variable.bytes = std::max(variable.bytes, readInitial(tokens, variable, strides, 0));
  return variable;
}
