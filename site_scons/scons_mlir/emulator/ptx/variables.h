#pragma once

#include "syntax.h"
#include "tokens.h"

namespace emulator::ptx {

/// Whether the next token is a state space, as at the start of a declaration.
bool startsVariable(const Tokens &tokens);

/// What stands before the names of a declaration.
Variable readVariableType(Tokens &tokens);

/// One name, with its sizes and initial value.
Variable readVariable(Tokens &tokens, Variable type);

} // namespace emulator::ptx
