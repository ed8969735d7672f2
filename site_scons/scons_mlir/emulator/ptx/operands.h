#pragma once

#include "syntax.h"
#include "tokens.h"

namespace emulator::ptx {

/// A number, or a symbol with an offset.
Operand readExpression(Tokens &tokens);
u64 readInteger(Tokens &tokens);
Operand readOperand(Tokens &tokens);

} // namespace emulator::ptx
