// Which memory the device can see, and where kernels find it.
//
// A device address points into a range that nothing may touch, so the host faults on it. The bytes
// lie a fixed distance away, and a launch moves each pointer argument there.
#pragma once

#include "driver.h"

#pragma GCC visibility push(hidden)

namespace emulator {

struct Range {
  u64 start, size;
  bool contains(u64 address) const { return address - start < size; }
  u64 end() const { return start + size; }
};

constexpr u64 pageSize = 4096;
constexpr u64 roundUp(u64 size, u64 unit) { return (size + unit - 1) / unit * unit; }

/// What cuMemAlloc hands out.
extern Range deviceAddresses;
/// Where kernels are sent in place of memory that the device cannot see. Any access there faults.
extern Range trapAddresses;

void reserveAddresses();

/// Where the bytes are, if the device can see all of them; otherwise null. An empty range may lie
/// just past an allocation's end.
char *visibleBytes(u64 address, u64 size);

/// Where kernels find the allocation or registered range that holds this address, or ends at it.
/// It starts at 0 if there is none.
Range allocationAround(u64 address);

/// Ends the sentence "it is …" for an address whose bytes are not visible.
const char *describeInvisible(u64 address);

/// Maps private memory between two pages that fault. Null where there is none left.
char *mapGuarded(u64 size);

} // namespace emulator

#pragma GCC visibility pop
