#include "draft.h"

#include "../driver/errors.h"
#include "../machine/launch.h"

#include <algorithm>

using namespace emulator;

u32 DraftFunction::addToFrame(const ptx::Variable &variable, u32 alignment) {
  const auto [entry, isNew] = frameOffsets.emplace(&variable, roundUp(frameBytes, alignment));
  if (isNew && entry->second + variable.bytes > localCapacity)
    refuse(CUDA_ERROR_INVALID_PTX, "a function has more than 512 KiB of local memory");
  if (isNew)
    frameBytes = entry->second + variable.bytes;
  return entry->second;
}

Slot Draft::add(DraftRegister added) {
  registers.push_back(added);
  return registers.size() - 1;
}

Slot Draft::constant(u64 value, bool isWide) {
  value = isWide ? value : u32(value);
  Slot &slot = constants[{value, isWide}];
  return slot ? slot : slot = add({DraftRegister::Constant, isWide, 0, value});
}

Slot Draft::sharedAddress(const ptx::Variable &variable) {
  Slot &slot = sharedAddresses[&variable];
  if (slot)
    return slot;
  const u64 offset = roundUp(kernel.staticSharedBytes, variable.alignment);
  if (offset + variable.bytes > sharedCapacity)
    refuse(CUDA_ERROR_INVALID_PTX, "kernel '%s' has more shared memory than any GPU",
           kernel.name.c_str());
  if (variable.bytes) // dynamic shared memory gets its place once all the rest has one
    kernel.staticSharedBytes = offset + variable.bytes;
  const Origin origin = kernel.parameters.size() + kernel.sharedArrays.size();
  kernel.sharedArrays.push_back({offset, variable.bytes});
  return slot = add({DraftRegister::Constant, true, 0, offset, origin});
}

void Draft::mayCall(u32 function) {
  if (std::ranges::find(functions, function) == functions.end())
    functions.push_back(function);
  hasStack = kernel.usesExtras = true;
}
