// What the instructions share in which a whole warp holds a matrix.
#pragma once

#include "../machine/faults.h"
#include "instructions.h"

namespace emulator {

struct Shape {
  u32 m, n, k;
};

/// For each element that a lane holds, and then each lane: its position in the matrix, by rows.
using Layout = std::vector<u16>;

/// PTX leaves the layout of wmma open. Here the elements are dealt to the lanes, as often as a
/// fragment has room for them.
inline Layout wmmaLayout(u32 matrixElements, u32 fragmentElements) {
  Layout layout(fragmentElements * warpSize);
  for (u32 position = 0; position < layout.size(); ++position)
    layout[position] = position % matrixElements;
  return layout;
}

inline Shape takeWmmaShape(Decoder &d) {
  constexpr Shape shapes[] = {{16, 16, 16}, {8, 32, 16}, {32, 8, 16}, {16, 16, 8}, {8, 8, 4}};
  return shapes[d.require({"m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4"})];
}

/// A register of a fragment, and the number of elements in it.
inline Type registerTypeOf(Type element) { return element.isWide() ? types::b64 : types::b32; }
inline u32 packingOf(Type element) { return registerTypeOf(element).bits / element.bits; }

/// The elements of the fragment in an operand.
inline Slots readFragment(Decoder &d, u32 position, Type element) {
  const Type whole = registerTypeOf(element);
  Slots elements;
  for (const ptx::Operand &item : d.itemsOf(position))
    for (const Slot part : unpacked(d, d.source(item, whole), whole.bits, packingOf(element)))
      elements.push_back(part);
  return elements;
}

inline void writeFragment(Decoder &d, Type element, const Slots &elements) {
  const u32 packing = packingOf(element);
  for (auto next = elements.begin(); const ptx::Operand &item : d.itemsOf(0)) {
    d.assign(item, registerTypeOf(element), packed(d, Slots(next, next + packing), element.bits));
    next += packing;
  }
}

/// Its lanes wait for one another, and so its handler gets all that have not exited.
inline Instruction &forWholeWarp(Decoder &d, const char *name) {
  d.require({"sync"});
  d.require({"aligned"});
  Instruction &instruction = d.last();
  instruction.operands.push_back(d.constant(allLanes));
  instruction.flow = Flow::Meet;
  instruction.name = name;
  return instruction;
}

inline void requireWholeWarp(const Warp &warp, const Instruction &instruction, u32 lanes) {
  if (lanes != allLanes)
    raiseFault(warp, firstOf(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "%s needs all 32 lanes of a warp", instruction.name);
}

} // namespace emulator
