// Loading modules. A kernel is translated when the program first asks for it.

#include "modules.h"

#include "../translation/translate.h"
#include "fatbin.h"

#include <set>

using namespace emulator;

/// Unloaded ones are never freed, so that their handles stay invalid and graphs keep their kernels.
struct CUmod_st {
  std::string text;
  LoadedModule loaded;
  std::map<std::string, CUfunc_st> functions;
};

namespace {

void checkModule(CUmodule module) {
  if (!immortal<std::set<CUmodule>>().contains(module))
    refuse(CUDA_ERROR_INVALID_HANDLE, "the module is not loaded");
}

CUfunc_st makeFunction(LoadedModule &module, const char *name) {
  const auto found = module.source.functionNumbers.find(name);
  if (found == module.source.functionNumbers.end() ||
      !module.source.functions[found->second].isKernel)
    refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel '%s'", name);
  const Kernel *kernel = new Kernel(translate(module, found->second));
  return {kernel, defaultSharedBytes - std::min(kernel->staticSharedBytes, defaultSharedBytes)};
}

} // namespace

CUfunc_st &emulator::checkFunction(CUfunction function) {
  if (!immortal<std::set<CUfunction>>().contains(function))
    refuse(CUDA_ERROR_INVALID_HANDLE, "the function is in no module that is loaded");
  return *function;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  return api([&] {
    CUmodule &result = output(handle);
    auto module = std::make_unique<CUmod_st>();
    module->text = ptxOf(image);
    module->loaded.source = ptx::parse(module->text);
    const ptx::Module &source = module->loaded.source;
    if (source.isForOneCapability ? source.capability != capability
                                  : source.capability > capability)
      refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the PTX is for sm_%u%s, and this emulator is an sm_%u",
             source.capability, source.isForOneCapability ? "a" : "", capability);
    immortal<std::set<CUmodule>>().insert(result = module.release());
  });
}

/// The options are for a compiler, and there is none.
CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned, CUjit_option *,
                            void **) {
  return cuModuleLoadData(handle, image);
}

CUresult cuModuleUnload(CUmodule module) {
  return api([&] {
    checkModule(module);
    immortal<std::set<CUmodule>>().erase(module);
    for (auto &[name, function] : module->functions)
      immortal<std::set<CUfunction>>().erase(&function);
    module->loaded = {};
    module->text = std::string();
  });
}

CUresult cuModuleGetFunction(CUfunction *handle, CUmodule module, const char *name) {
  return api([&] {
    CUfunction &result = output(handle);
    checkModule(module);
    require(name, "cuModuleGetFunction was given no name");
    if (!module->functions.contains(name))
      module->functions.emplace(name, makeFunction(module->loaded, name));
    immortal<std::set<CUfunction>>().insert(result = &module->functions[name]);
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
             kernel.name.c_str(), value, kernel.staticSharedBytes, capability, mostSharedBytes());
    function->mostDynamicSharedBytes = value;
  });
}
