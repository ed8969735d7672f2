// Compiled as one, since each file alone would spend most of its time on the C++ library's headers.

#include "ptx/operands.cpp"
#include "ptx/parser.cpp"
#include "ptx/tokens.cpp"
#include "ptx/types.cpp"
#include "ptx/variables.cpp"
