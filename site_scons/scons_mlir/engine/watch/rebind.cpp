// Scons itself is running already, so nothing can be preloaded into it. This gives its extension
// modules and their libraries the functions of preload.cpp, by rewriting their import tables.

#include "log.h"

#include <atomic>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <span>
#include <sys/mman.h>

extern "C" [[gnu::visibility("hidden")]] char __ehdr_start[], _end[];

namespace {

constexpr uintptr_t page = 4096;

void *ourHandle;
/// The loader lists objects in the order of loading. This many are done, and stay loaded.
std::atomic<size_t> rebound;
std::atomic_flag isWriting;

void rebindNewObjects(bool notesThem);

char *notedGetenv(const char *name) {
  note(Variable, AT_FDCWD, name);
  return getenv(name);
}

void *replacementOf(const char *name) {
  if (!strcmp(name, "getenv"))
    return reinterpret_cast<void *>(notedGetenv);
  char *found = static_cast<char *>(dlsym(ourHandle, name));
  return found >= __ehdr_start && found < _end ? found : nullptr;
}

/// This comes between loading a library and calling it. It is also how ctypes finds `open`.
void *watchedDlsym(void *library, const char *name) {
  if (library != RTLD_NEXT) {
    rebindNewObjects(true);
    if (void *ours = replacementOf(name); ours && dlsym(library, name) == dlsym(RTLD_NEXT, name))
      return ours;
  }
  [[clang::musttail]] return dlsym(library, name); // its answer depends on who calls it
}

const Elf64_Phdr *segmentOf(const dl_phdr_info &object, uint32_t type, uintptr_t holding = 0) {
  for (const Elf64_Phdr &segment : std::span(object.dlpi_phdr, object.dlpi_phnum))
    if (segment.p_type == type &&
        (!holding || holding - object.dlpi_addr - segment.p_vaddr < segment.p_memsz))
      return &segment;
  return nullptr;
}

void overwrite(const dl_phdr_info &object, uintptr_t slot, void *function) {
  const Elf64_Phdr *loaded = segmentOf(object, PT_LOAD, slot);
  const Elf64_Phdr *sealed = segmentOf(object, PT_GNU_RELRO, slot);
  if (!loaded || !(loaded->p_flags & PF_W))
    return;
  // The loader seals only whole pages.
  const bool isSealed =
      sealed && slot / page < (object.dlpi_addr + sealed->p_vaddr + sealed->p_memsz) / page;
  void *start = reinterpret_cast<void *>(slot / page * page);
  while (isWriting.test_and_set()) {
  }
  if (!isSealed || mprotect(start, page, PROT_READ | PROT_WRITE) == 0)
    *reinterpret_cast<void **>(slot) = function;
  if (isSealed)
    mprotect(start, page, PROT_READ);
  isWriting.clear();
}

bool holds(const dl_phdr_info &object, const void *address) {
  return address && segmentOf(object, PT_LOAD, reinterpret_cast<uintptr_t>(address));
}

void rebind(const dl_phdr_info &object) {
  const Elf64_Phdr *dynamic = segmentOf(object, PT_DYNAMIC);
  if (!dynamic || holds(object, __ehdr_start))
    return;
  uintptr_t tags[DT_NUM] = {};
  for (auto *tag = reinterpret_cast<Elf64_Dyn *>(object.dlpi_addr + dynamic->p_vaddr); tag->d_tag;
       ++tag)
    if (size_t(tag->d_tag) < DT_NUM)
      tags[tag->d_tag] = tag->d_un.d_val;
  // The loader makes these absolute only where it can write them.
  const auto at = [&](int tag) {
    return tags[tag] + (tags[tag] < object.dlpi_addr ? object.dlpi_addr : 0);
  };
  // python.py hears of what the interpreter does, and knows better what counts.
  const bool isPython = holds(object, dlsym(RTLD_DEFAULT, "Py_IsInitialized")) ||
                        strstr(object.dlpi_name, "/_posixsubprocess.");
  const int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
  for (const auto [table, size] : tables)
    for (const Elf64_Rela &entry :
         std::span(reinterpret_cast<Elf64_Rela *>(at(table)), tags[size] / sizeof(Elf64_Rela))) {
      const auto type = ELF64_R_TYPE(entry.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64)
        continue;
      const auto &symbol = reinterpret_cast<Elf64_Sym *>(at(DT_SYMTAB))[ELF64_R_SYM(entry.r_info)];
      if (symbol.st_shndx != SHN_UNDEF)
        continue;
      const char *name = reinterpret_cast<char *>(at(DT_STRTAB)) + symbol.st_name;
      if (!strcmp(name, "dlsym"))
        overwrite(object, object.dlpi_addr + entry.r_offset, (void *)watchedDlsym);
      else if (void *ours = isPython ? nullptr : replacementOf(name))
        overwrite(object, object.dlpi_addr + entry.r_offset, ours);
    }
}

void rebindNewObjects(bool notesThem) {
  for (size_t position = rebound;; position = rebound) {
    struct Search {
      size_t toSkip;
      dl_phdr_info object;
      char name[PATH_MAX];
    } search = {position};
    const auto visit = [](dl_phdr_info *object, size_t, void *data) {
      Search &search = *static_cast<Search *>(data);
      if (search.toSkip--)
        return 0;
      search.object = *object;
      search.object.dlpi_name = strncpy(search.name, object->dlpi_name, PATH_MAX - 1);
      return 1;
    };
    if (!dl_iterate_phdr(visit, &search))
      return;
    // This waits for a thread that is still loading it, and keeps it from being unloaded.
    if (dlopen(*search.name ? search.name : nullptr, RTLD_LAZY | RTLD_NOLOAD))
      rebind(search.object);
    if (notesThem)
      note(Look, AT_FDCWD, search.name);
    rebound.compare_exchange_strong(position, position + 1);
  }
}

} // namespace

extern "C" void sconsMlirWatchThisProcess(void *handle, const char *log) {
  ourHandle = handle;
  logPath = strdup(log);
  rebindNewObjects(false);
}
