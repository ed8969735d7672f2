// Compiled as one, since each file alone would spend most of its time on the C++ library's headers.

#include "translation/arrange.cpp"
#include "translation/decoder.cpp"
#include "translation/draft.cpp"
#include "translation/module_variables.cpp"
#include "translation/origins.cpp"
#include "translation/slots.cpp"
#include "translation/symbols.cpp"
#include "translation/translate.cpp"
