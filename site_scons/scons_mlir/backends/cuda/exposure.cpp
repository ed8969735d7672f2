// A launch tells neither its parameters' types nor its buffers' sizes. So any parameter that is an
// address in this process counts as a buffer, which may reach to the end of its mapping.

#include "exposure.h"

#include "driver.h"
#include "mgpu_memory.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>

namespace scons_mlir::cuda {
namespace {

using device::Address;

constexpr Address lowestMapped = 1 << 16, highestMapped = Address(1) << 47;
/// A memref's allocated pointer, which no kernel follows, is this near its aligned one.
constexpr Address largestPadding = 128;

struct Mapping {
  Address start, end;
  bool isWritable;
};

/// One buffer may span a mapping and the unnamed ones that follow it, as .bss does.
std::vector<Mapping> hostMappings() {
  std::vector<Mapping> mappings;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    Address start, end;
    char rights[5];
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s", &start, &end, rights) != 3 ||
        rights[0] != 'r' || line.find(" /dev/nvidia") != line.npos)
      continue;
    const bool isWritable = rights[1] == 'w', isFile = line.find(" /") != line.npos;
    if (!mappings.empty() && mappings.back().end == start && mappings.back().isWritable &&
        isWritable && !isFile)
      mappings.back().end = end;
    else
      mappings.push_back({start, end, isWritable});
  }
  return mappings;
}

std::vector<Address> invisibleAddresses(std::span<void *> parameters) {
  std::vector<Address> invisible;
  Address next = 0;
  for (size_t position = parameters.size(); position--;) {
    Address value; // a narrower one lies on the caller's stack, so this stays in mapped memory
    std::memcpy(&value, parameters[position], sizeof value);
    const bool isPadding = next - value < largestPadding && makeKnownVisible(next);
    if (value >= lowestMapped && value < highestMapped && !isPadding && !makeKnownVisible(value))
      invisible.push_back(value);
    next = value;
  }
  std::ranges::sort(invisible);
  return invisible;
}

} // namespace

void Exposure::add(std::span<void *> parameters) {
  hostSharesMemory = true;
  const std::vector<Address> addresses = invisibleAddresses(parameters);
  if (addresses.empty())
    return;
  const std::vector<Mapping> mappings = hostMappings();
  Address covered = 0;
  for (const Address address : addresses) {
    const auto mapping = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
    if (address < covered || mapping == mappings.end() || address < mapping->start)
      continue;
    covered = std::min(mapping->end, nextKnown(address));
    if (tryToRegister(address, covered - address, mapping->isWritable))
      registered.push_back(address);
  }
}

/// The memory is the program's, which may unmap it as soon as the launch returns.
Exposure::~Exposure() {
  // An error here is one that the wait after the launch will report.
  if (!registered.empty())
    driver().cuStreamSynchronize(driver().stream);
  for (const Address address : registered)
    driver().cuMemHostUnregister(reinterpret_cast<void *>(address));
}

} // namespace scons_mlir::cuda
