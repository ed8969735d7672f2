#include "scons_mlir/mapped_file.h"

#include "scons_mlir/error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace scons_mlir {

MappedFile::MappedFile(const std::string &path) {
  struct stat status;
  if (stat(path.c_str(), &status) != 0)
    fail("cannot be opened: ", std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    fail("cannot be read: it is not a regular file");
  if (status.st_size == 0)
    return;
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0)
    fail("cannot be opened: ", std::strerror(errno));
  const void *start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  const int cause = errno;
  close(file);
  if (start == MAP_FAILED)
    fail("cannot be read: ", std::strerror(cause));
  content = {static_cast<const char *>(start), size_t(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!content.empty())
    munmap(const_cast<char *>(content.data()), content.size());
}

bool fileExists(const std::string &path) { return access(path.c_str(), F_OK) == 0; }

} // namespace scons_mlir
