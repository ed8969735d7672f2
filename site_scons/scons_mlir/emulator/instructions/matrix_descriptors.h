// Where wgmma finds a matrix in shared memory: the ISA's descriptors and canonical layouts.
//
// A line is a row of A or a column of B, and has 32 bytes along K.
#pragma once

#include "../basics.h"

namespace emulator {

class MatrixDescriptor {
public:
  explicit MatrixDescriptor(u64 bits)
      : start(bytesAt(bits, 0)), leading(bytesAt(bits, 16)), stride(bytesAt(bits, 32)),
        baseOffset(bits >> 49 & 7), swizzleBits(-(bits >> 62) & 3) {}

  const u32 start;

  /// K-major: the first or the second 16 bytes of a line.
  u32 alongK(u32 line, u32 half) const {
    return swizzled(line / 8 * stride + line % 8 * width() + half * (swizzleBits ? 16 : leading));
  }

  /// MN-major: the elements at one k of the eight lines from `8 * octet` on.
  u32 acrossLines(u32 octet, u32 k) const {
    const u32 nextLines = swizzleBits ? leading : stride, nextK = swizzleBits ? stride : leading;
    return swizzled((octet >> swizzleBits) * nextLines + octet * 16 % width() + k / 8 * nextK +
                    k % 8 * width());
  }

private:
  static u32 bytesAt(u64 bits, u32 first) { return (bits >> first & lowBits(14)) << 4; }

  /// The bytes in each of the eight rows of a swizzle atom.
  u32 width() const { return 16 << swizzleBits; }

  /// The pattern belongs to the address, which is why a start may lie inside an atom.
  u32 swizzled(u32 offset) const {
    const u32 address = start + offset;
    return address ^ (((address >> 7) - baseOffset) & lowBits(swizzleBits)) << 4;
  }

  const u32 leading, stride, baseOffset;
  const u32 swizzleBits; ///< 0 for no swizzle, and 1 to 3 for 32 to 128 bytes.
};

} // namespace emulator
