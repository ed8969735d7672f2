#include "instructions.h"

void emulator::decode(Decoder &d) {
  // Floats come before integers, whose instructions have the same names.
  for (const auto family :
       {decodeMove, decodeAccess, decodeFloat, decodeInteger, decodeBits, decodeConversion,
        decodeComparison, decodeControl, decodeCollective, decodeAtomic, decodeAsyncCopy,
        decodeMatrixMove, decodeMatrixProduct, decodeWarpgroupProduct})
    if (family(d))
      return;
  d.refuse();
}
