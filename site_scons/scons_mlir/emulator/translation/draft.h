// A kernel during translation, while its slots are still the numbers of registers.
#pragma once

#include "translate.h"

namespace emulator {

struct DraftRegister {
  enum Life : u8 { Constant, Temporary, Declared };

  Life life;
  bool isWide;
  u32 function = 0;
  u64 value = 0;
  Origin origin = noOrigin;
};

struct DraftFunction {
  u32 number;
  /// A branch's target is a position in this.
  std::vector<Instruction> code = {};
  /// Where its variables in local memory start, and where they end.
  Slot frame = noSlot, frameEnd = noSlot;
  u32 frameBytes = 0;
  Slot carry = noSlot;
  std::map<std::pair<const ptx::Variable *, u64>, Slot> registers = {};
  std::map<const ptx::Variable *, u32> frameOffsets = {};

  /// Returns the offset.
  u32 addToFrame(const ptx::Variable &variable, u32 alignment);
};

struct Draft {
  LoadedModule &module;
  Kernel kernel = {};
  std::vector<DraftRegister> registers = {{}}; // the first stands for `noSlot`
  std::map<std::pair<u64, bool>, Slot> constants = {};
  std::map<const ptx::Variable *, Slot> sharedAddresses = {};
  /// The kernel's own function, and then those that it may call.
  std::vector<u32> functions = {};
  bool hasStack = false; ///< Its use of local memory has no bound that is known.

  Slot add(DraftRegister added);
  Slot constant(u64 value, bool isWide);
  Slot sharedAddress(const ptx::Variable &variable);
  void mayCall(u32 function);
};

// The steps that follow decoding, in their order.

/// Puts a function's code in the order in which a warp should run it, and marks the sites in loops.
void arrange(std::vector<Instruction> &code, std::vector<Site> &sites);
/// Finds where each site's address may come from.
void traceOrigins(Draft &draft);
void findNeededBytes(Draft &draft);
/// Gives each register its place. Those that live in one block share theirs, so as to fit a cache.
void assignSlots(Draft &draft);

} // namespace emulator
