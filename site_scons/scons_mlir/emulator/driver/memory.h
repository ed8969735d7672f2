// Which memory the device can see, and where its bytes are.
//
// A device address points into a range that nothing may touch, so the host faults on it. The bytes
// lie a fixed distance away.
#pragma once

#include "../basics.h"

namespace emulator {

constexpr u64 pageSize = 4096;

/// An allocation, a registered range or a module's variable.
struct Region {
  Range addresses = {};
  char *bytes = nullptr;
  bool isReadOnly = false;
  bool isKernelsOwn = false;
  u64 padding = 0; ///< The bytes after it on which a GPU would not fault.
};

/// What cuMemAlloc hands out.
extern Range deviceAddresses;

void reserveAddresses();

/// The region that holds this address, or whose padding does, or that ends at it. It starts at 0 if
/// there is none.
Region regionAround(u64 address);

/// Where the bytes are, if the device can see all of them; otherwise null. An empty range may lie
/// just past an allocation's end.
char *visibleBytes(u64 address, u64 size);

/// Ends the sentence "it is …" for an address whose bytes are not visible.
const char *describeInvisible(u64 address);

/// Memory for the device alone: a module's variable, or what a kernel's malloc gives. Its address
/// is the same on both sides. Null where there is none left.
char *allocateForKernels(u64 size, u64 alignment, bool isReadOnly);
/// Returns whether that was such memory.
bool freeForKernels(u64 address);

/// Private memory that takes room only once it is used. Null where there is none left.
char *mapPages(u64 size);

} // namespace emulator
