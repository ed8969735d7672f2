// From a module's PTX to a kernel that the machine can run.
#pragma once

#include "../machine/kernel.h"
#include "../ptx/syntax.h"

namespace emulator {

/// A module, and its variables in global and constant memory. Each is made when it is first used.
class LoadedModule {
public:
  ptx::Module source;

  u64 addressOf(const ptx::Variable &variable);

private:
  struct Free {
    void operator()(char *bytes) const;
  };

  u64 addressOf(const ptx::Operand &symbol);

  std::map<const ptx::Variable *, std::unique_ptr<char, Free>> variables;
};

/// Refuses, by name, an instruction that the emulator does not have.
Kernel translate(LoadedModule &module, u32 function);

} // namespace emulator
