#include "scons_mlir/own_folder.h"

#include <dlfcn.h>
#include <link.h>

namespace scons_mlir {

std::filesystem::path ownFolder() {
  static const char here = 0;
  Dl_info symbol;
  link_map *object = nullptr;
  dladdr1(&here, &symbol, reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
  const char *file = object && *object->l_name ? object->l_name : "/proc/self/exe";
  std::error_code gone;
  return std::filesystem::canonical(file, gone).parent_path();
}

} // namespace scons_mlir
