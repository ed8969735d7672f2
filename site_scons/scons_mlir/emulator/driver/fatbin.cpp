// NVIDIA does not publish the layout of a fatbin. The tests check this one against its tools.

#include "fatbin.h"

#include "driver.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>

using namespace emulator;

namespace {

struct Header {
  u32 magic;
  u16 version, headerSize;
  u64 contentSize;
};

/// Stands before each image.
struct Entry {
  u16 kind, version;
  u32 headerSize;
  u64 paddedSize;
  u32 packedSize, optionsOffset;
  u16 minorVersion, majorVersion;
  u32 capability;
  u32 nameOffset, nameSize;
  u64 flags, reserved;
  u64 unpackedSize;
};

constexpr char fatbinMagic[] = "\x50\xed\x55\xba", elfMagic[] = "\x7f"
                                                                "ELF";
constexpr u16 ptxKind = 1;
constexpr u64 packedWithLz4 = 0x2000, packedWithZstd = 0x8000, forOneCapability = 0x100000;

template <typename T> T read(const char *bytes) {
  T value;
  memcpy(&value, bytes, sizeof value);
  return value;
}

[[noreturn]] void refuseDamaged() { refuse(CUDA_ERROR_INVALID_IMAGE, "the fatbin is damaged"); }

[[noreturn]] void refuseMachineCode() {
  refuse(
      CUDA_ERROR_NO_BINARY_FOR_GPU,
      "the module has no PTX for sm_%u or earlier, and the emulator runs no machine code. Make a "
      "fatbin that has both, as gpu-module-to-binary{format=fatbin} does",
      capability);
}

std::string unpack(const Entry &entry, const char *bytes) {
  if (!(entry.flags & (packedWithLz4 | packedWithZstd)))
    return {bytes, entry.paddedSize};
  if (entry.packedSize > entry.paddedSize || entry.unpackedSize > LZ4_MAX_INPUT_SIZE)
    refuseDamaged();
  std::string text(entry.unpackedSize, 0);
  const u64 size = entry.flags & packedWithLz4
                       ? LZ4_decompress_safe(bytes, text.data(), entry.packedSize, text.size())
                       : ZSTD_decompress(text.data(), text.size(), bytes, entry.packedSize);
  if (size != text.size())
    refuseDamaged();
  return text;
}

bool fitsDevice(const Entry &entry) {
  return entry.flags & forOneCapability ? entry.capability == capability
                                        : entry.capability <= capability;
}

/// sm_90a comes after sm_90.
u64 rankOf(const Entry &entry) {
  return 2ul * entry.capability + !!(entry.flags & forOneCapability);
}

/// The PTX for the latest GPU that is not later than ours, as the driver would choose.
std::string ptxOfFatbin(const char *fatbin) {
  const auto header = read<Header>(fatbin);
  const char *best = nullptr, *next = fatbin + header.headerSize;
  for (u64 left = header.contentSize; left;) {
    const auto entry = left < sizeof(Entry) ? Entry{} : read<Entry>(next);
    if (entry.headerSize < sizeof entry || entry.headerSize > left ||
        entry.paddedSize > left - entry.headerSize)
      refuseDamaged();
    if (entry.kind == ptxKind && fitsDevice(entry) &&
        (!best || rankOf(entry) > rankOf(read<Entry>(best))))
      best = next;
    next += entry.headerSize + entry.paddedSize;
    left -= entry.headerSize + entry.paddedSize;
  }
  if (!best)
    refuseMachineCode();
  const auto entry = read<Entry>(best);
  return unpack(entry, best + entry.headerSize).c_str(); // without the padding
}

} // namespace

std::string emulator::ptxOf(const void *image) {
  require(image, "cuModuleLoadData was given no image");
  const char *bytes = static_cast<const char *>(image);
  if (!strncmp(bytes, elfMagic, strlen(elfMagic)))
    refuseMachineCode();
  return strncmp(bytes, fatbinMagic, strlen(fatbinMagic)) ? bytes : ptxOfFatbin(bytes);
}
