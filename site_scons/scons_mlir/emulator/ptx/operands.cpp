// Reads operands, and works out the constant expressions in them.

#include "operands.h"

#include <charconv>

using namespace emulator;
using namespace emulator::ptx;

namespace {

double realOf(const Operand &number) {
  if (number.kind == Operand::Integer)
    return i64(number.value);
  return number.kind == Operand::Single ? bitCast<float>(u32(number.value))
                                        : bitCast<double>(number.value);
}

Operand readNumber(Tokens &tokens) {
  Name text = tokens.peek().text;
  Operand number;
  std::from_chars_result read;
  const char prefix = text.size() > 2 && text[0] == '0' ? text[1] | 32 : 0;
  const bool isHexadecimal = prefix == 'x' || prefix == 'f' || prefix == 'd';
  if (!isHexadecimal && text.find_first_of(".eE") != Name::npos) {
    double real = 0;
    read = std::from_chars(text.begin(), text.end(), real);
    number = {.kind = Operand::Double, .value = bitCast<u64>(real)};
  } else {
    text.remove_suffix(text.ends_with('U'));
    const int base = isHexadecimal ? 16 : prefix == 'b' ? 2 : text[0] == '0' ? 8 : 10;
    read = std::from_chars(text.begin() + (base == 16 || base == 2 ? 2 : 0), text.end(),
                           number.value, base);
    number.kind = prefix == 'f' ? Operand::Single : prefix == 'd' ? Operand::Double : number.kind;
  }
  if (read.ec != std::errc() || read.ptr != text.end())
    tokens.fail("a bad number");
  tokens.take();
  return number;
}

Operand readPrimary(Tokens &tokens) {
  const Tokens::Nested nested(tokens);
  if (tokens.accept("(")) {
    const Operand inner = readExpression(tokens);
    tokens.expect(")");
    return inner;
  }
  if (tokens.accept("+"))
    return readPrimary(tokens);
  for (const Name sign : {"-", "~", "!"}) {
    if (!tokens.accept(sign))
      continue;
    Operand operand = readPrimary(tokens);
    u64 &value = operand.value;
    if (operand.kind == Operand::Integer)
      value = sign == "-" ? -value : sign == "~" ? ~value : !value;
    else if (operand.kind == Operand::Symbol && sign == "!")
      operand.isNegated = !operand.isNegated;
    else if (operand.kind != Operand::Symbol && sign == "-")
      value ^= 1ul << (operand.kind == Operand::Single ? 31 : 63);
    else
      tokens.fail("the emulator cannot work out this expression");
    return operand;
  }
  if (tokens.peek().kind == Token::Number)
    return readNumber(tokens);
  if (tokens.accept(Token::Word, "WARP_SZ"))
    return {.value = warpSize};
  if (tokens.accept(Token::Word, "generic")) // a global address is a generic one already
    return readPrimary(tokens);
  Operand symbol = {.kind = Operand::Symbol, .name = tokens.expect(Token::Word)};
  if (tokens.peek().kind == Token::Directive)
    symbol.selector = tokens.take().text;
  return symbol;
}

/// 0 for what is no operator. After a symbol, a bar parts the two results of an instruction.
u32 precedenceOf(const Token &token, const Operand &left) {
  const char mark = token.kind == Token::Mark ? token.text[0] : ' ';
  if (mark == '+' || mark == '-')
    return 5;
  if (left.kind == Operand::Symbol)
    return 0;
  if (token.text == "<<" || token.text == ">>")
    return 4;
  return mark == '*' || mark == '/' || mark == '%' ? 6 : Name("|^&").find(mark) + 1;
}

Operand combine(Tokens &tokens, Operand left, char mark, const Operand &right) {
  const bool isReal = left.kind == Operand::Single || left.kind == Operand::Double;
  const u64 a = left.value, b = right.value;
  if (isReal || right.kind != Operand::Integer || ((mark == '/' || mark == '%') && !b))
    tokens.fail("the emulator cannot work out this expression");
  switch (mark) {
    // clang-format off
  case '+': left.value = a + b; break;
  case '-': left.value = a - b; break;
  case '*': left.value = a * b; break;
  case '/': left.value = i64(b) == -1 ? -a : i64(a) / i64(b); break;
  case '%': left.value = a % b; break;
  case '<': left.value = a << b % 64; break;
  case '>': left.value = i64(a) >> b % 64; break;
  case '&': left.value = a & b; break;
  case '^': left.value = a ^ b; break;
  default: left.value = a | b;
    // clang-format on
  }
  return left;
}

Operand readAbove(Tokens &tokens, u32 lowest) {
  Operand left = readPrimary(tokens);
  for (u32 precedence; (precedence = precedenceOf(tokens.peek(), left)) > lowest;) {
    const char mark = tokens.take().text[0];
    left = combine(tokens, left, mark, readAbove(tokens, precedence));
  }
  return left;
}

Operand readList(Tokens &tokens, Name closing) {
  Operand list = {.kind = Operand::List};
  while (!tokens.accept(closing)) {
    if (!list.items.empty())
      tokens.expect(",");
    list.items.push_back(readOperand(tokens));
  }
  return list;
}

} // namespace

u64 Operand::bitsAs(Type type) const {
  if (type == types::pred)
    return value != 0;
  if (kind == Integer && type != types::f32 && type != types::f64)
    return value;
  if (type.isWide())
    return kind == Double ? value : bitCast<u64>(realOf(*this));
  return kind == Single ? value : bitCast<u32>(float(realOf(*this)));
}

Operand ptx::readExpression(Tokens &tokens) { return readAbove(tokens, 0); }

u64 ptx::readInteger(Tokens &tokens) {
  const Operand number = readExpression(tokens);
  if (number.kind != Operand::Integer)
    tokens.fail("an integer must stand before this");
  return number.value;
}

Operand ptx::readOperand(Tokens &tokens) {
  const Tokens::Nested nested(tokens);
  Operand operand;
  if (tokens.accept("{")) {
    operand = readList(tokens, "}");
  } else if (tokens.accept("[")) {
    // Textures and tensors have several parts. They are read, so that the refusal names them.
    operand = readList(tokens, "]");
    if (operand.items.size() == 1 && operand.items[0].kind <= Operand::Integer) {
      operand = Operand(operand.items[0]);
      operand.kind = Operand::Address;
    }
  } else {
    operand = readExpression(tokens);
    if (operand.kind == Operand::Symbol && tokens.accept("[")) {
      operand = {.kind = Operand::Address, .name = operand.name, .value = readInteger(tokens)};
      operand.selector = "[]"; // the offset counts elements
      tokens.expect("]");
    }
  }
  if (tokens.accept("|"))
    return {.kind = Operand::Pair, .items = {operand, readExpression(tokens)}};
  return operand;
}
