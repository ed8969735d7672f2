#include "translate.h"

#include "../driver/errors.h"
#include "../driver/memory.h"

#include <string.h>

using namespace emulator;

void LoadedModule::Free::operator()(char *bytes) const {
  freeForKernels(reinterpret_cast<u64>(bytes));
}

u64 LoadedModule::addressOf(const ptx::Variable &variable) {
  auto &bytes = variables[&variable];
  if (!bytes) {
    const u64 size = variable.bytes;
    bytes.reset(allocateForKernels(size, variable.alignment, variable.space == Space::Const));
    if (!bytes)
      refuse(CUDA_ERROR_OUT_OF_MEMORY, "cannot allocate %lu bytes for a module's variable", size);
    memset(bytes.get(), 0, size);
    variable.initial.copy(bytes.get(), size);
    for (const ptx::Relocation &relocation : variable.relocations) {
      const u64 bits = addressOf(relocation.symbol) >> relocation.shift;
      memcpy(bytes.get() + relocation.offset, &bits, relocation.bytes);
    }
  }
  return reinterpret_cast<u64>(bytes.get());
}

u64 LoadedModule::addressOf(const ptx::Operand &symbol) {
  if (const auto found = source.variables.find(symbol.name); found != source.variables.end())
    return addressOf(found->second) + symbol.value;
  const auto function = source.functionNumbers.find(symbol.name);
  if (function == source.functionNumbers.end())
    refuse(CUDA_ERROR_INVALID_PTX, "an initial value names '%s', which is not declared",
           std::string(symbol.name).c_str());
  return function->second + 1;
}
