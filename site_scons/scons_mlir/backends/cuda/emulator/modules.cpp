// Finding the host code that stands for a fatbin.

#include "modules.h"

#include <map>
#include <string.h>

using namespace emulator;

struct CUmod_st {
  const Image *image;
  CUfunc_st *functions;
};

namespace {

struct FatbinHeader {
  u32 magic;
  unsigned short version, headerSize;
  u64 contentSize;
};

constexpr u32 fatbinMagic = 0xba55ed50;

/// Each loaded module, by the address of its first function. Unloaded ones are never freed, so
/// that their handles stay invalid.
using Modules = std::map<CUfunction, CUmodule>;

/// The bytes as one big-endian number, modulo the prime that catalog.py uses.
u64 digest(const unsigned char *bytes, u64 size) {
  constexpr u64 prime = ~0ul - 58;
  unsigned __int128 remainder = 0;
  for (u64 i = 0; i < size; ++i) {
    remainder = remainder << 8 | bytes[i];
    if (i % 8 == 7)
      remainder %= prime;
  }
  return remainder % prime;
}

const Image &findImage(const void *data) {
  require(data, "cuModuleLoadData was given no image");
  FatbinHeader header;
  memcpy(&header.magic, data, sizeof header.magic);
  if (header.magic != fatbinMagic)
    refuse(CUDA_ERROR_INVALID_IMAGE, "the module is not a fatbin, the only format that it loads");
  memcpy(&header, data, sizeof header);
  const u64 size = header.headerSize + header.contentSize;
  u64 wanted = 0;
  for (const Image *image = catalog.images; image != catalog.images + catalog.imageCount; ++image) {
    if (image->size != size)
      continue;
    if (!wanted)
      wanted = digest(static_cast<const unsigned char *>(data), size);
    if (image->digest == wanted)
      return *image;
  }
  refuse(CUDA_ERROR_NO_BINARY_FOR_GPU,
         "this libcuda.so.1 was built for other kernels than the program's. Build again, and "
         "use the emulator folder beside this executable");
}

Modules::iterator checkModule(CUmodule module) {
  Modules &loaded = immortal<Modules>();
  const auto found = module ? loaded.find(module->functions) : loaded.end();
  if (found == loaded.end())
    refuse(CUDA_ERROR_INVALID_HANDLE, "the module is not loaded");
  return found;
}

} // namespace

CUfunc_st &emulator::checkFunction(CUfunction function) {
  const Modules &loaded = immortal<Modules>();
  auto owner = loaded.upper_bound(function);
  if (owner == loaded.begin() ||
      (--owner, function >= owner->first + owner->second->image->kernelCount))
    refuse(CUDA_ERROR_INVALID_HANDLE, "the function is in no module that is loaded");
  return *function;
}

CUresult cuModuleLoadData(CUmodule *module, const void *data) {
  return api([&] {
    CUmodule &result = output(module);
    const Image &image = findImage(data);
    result = new CUmod_st{&image, new CUfunc_st[image.kernelCount]};
    for (u32 i = 0; i < image.kernelCount; ++i) {
      const u32 taken = std::min(image.kernels[i].staticSharedBytes, defaultSharedBytes);
      result->functions[i] = {&image.kernels[i], defaultSharedBytes - taken};
    }
    immortal<Modules>()[result->functions] = result;
  });
}

CUresult cuModuleUnload(CUmodule module) {
  return api([&] { immortal<Modules>().erase(checkModule(module)); });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return api([&] {
    checkModule(module);
    require(name, "cuModuleGetFunction was given no name");
    for (u32 i = 0; i < module->image->kernelCount; ++i)
      if (!strcmp(module->image->kernels[i].name, name)) {
        output(function) = &module->functions[i];
        return;
      }
    refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel '%s'", name);
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return api([&] {
    const Kernel &kernel = *checkFunction(function).kernel;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
      return require(value >= -1 && value <= 100, "a carveout is a percentage, or -1");
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            "that attribute of a function cannot be set");
    if (value < 0 || u64(value) + kernel.staticSharedBytes > mostSharedBytes())
      refuse(CUDA_ERROR_INVALID_VALUE,
             "kernel '%s': %d dynamic and %u static bytes of shared memory are over sm_%u's %u",
             kernel.name, value, kernel.staticSharedBytes, catalog.capability, mostSharedBytes());
    function->mostDynamicSharedBytes = value;
  });
}
