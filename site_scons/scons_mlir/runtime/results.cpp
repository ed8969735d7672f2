// The folder of a run's results, where a user's own files may lie too.

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"
#include "scons_mlir/npy.h"
#include "scons_mlir/runner.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

namespace scons_mlir {
namespace {

namespace fs = std::filesystem;

/// An extended attribute, so that the folder holds nothing but results.
constexpr const char *attribute = "user.scons_mlir.result";

std::string nameOf(size_t position) { return std::to_string(position) + ".npy"; }

/// It no longer fits once the file is renamed or written. Empty for all but a regular file.
std::string markFor(const fs::path &path) {
  struct stat status;
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return "";
  return path.filename().string() + " " + std::to_string(status.st_size) + " " +
         std::to_string(status.st_mtim.tv_sec) + "." + std::to_string(status.st_mtim.tv_nsec);
}

/// Empty if it has none.
std::string storedMark(const fs::path &path) {
  char stored[128];
  const ssize_t length = getxattr(path.c_str(), attribute, stored, sizeof stored);
  return {stored, size_t(std::max<ssize_t>(length, 0))};
}

bool isMarked(const fs::path &path) {
  const std::string mark = markFor(path);
  return !mark.empty() && mark == storedMark(path);
}

/// NumPy ends its own with a comma.
bool hasOurHeader(const fs::path &path) {
  if (markFor(path).empty() || access(path.c_str(), R_OK) != 0)
    return false;
  const MappedFile file(path);
  const std::string_view start = file.bytes().substr(0, 1024);
  return start.starts_with("\x93NUMPY") &&
         start.substr(0, start.find('\n', 10)).find(")}") != start.npos;
}

/// Where marks were lost, a result is a file of ours that follows a result and was not renamed.
bool looksLikeResult(const fs::path &path) {
  const std::string stored = storedMark(path);
  return (stored.empty() || stored.starts_with(path.filename().string() + " ")) &&
         hasOurHeader(path);
}

void removeResultsFrom(size_t first, const fs::path &folder, bool lostMarks) {
  std::error_code error;
  std::set<size_t> positions;
  for (const fs::path &path : fs::directory_iterator(folder, error))
    if (const size_t position = std::strtoul(path.filename().c_str(), nullptr, 10);
        position >= first && path.filename() == nameOf(position))
      positions.insert(position);
  for (const size_t position : positions) {
    const fs::path path = folder / nameOf(position);
    if (!isMarked(path) && !(lostMarks && position == first && looksLikeResult(path))) {
      if (position == first && !wasRead(path))
        std::fprintf(stderr, "warning: %s is no result of this run\n", path.c_str());
      continue;
    }
    first = position + 1;
    if (!wasRead(path) && !fs::remove(path, error) && error)
      fail("cannot remove ", path.string(), ", which an earlier run wrote: ", error.message());
  }
}

} // namespace

void saveResults(const std::string &folder, const std::vector<Array> &results) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    fail("cannot make the folder ", folder, ": ", error.message());
  // As in a copied folder, or on a file system without attributes.
  const fs::path first = fs::path(folder) / nameOf(0);
  const bool lostMarks = !isMarked(first) && looksLikeResult(first);
  for (size_t position = 0; position < results.size(); ++position) {
    const std::string path = folder + "/" + nameOf(position);
    writeNpy(path, results[position]);
    const std::string mark = markFor(path);
    setxattr(path.c_str(), attribute, mark.data(), mark.size(), 0);
  }
  removeResultsFrom(results.size(), folder, lostMarks);
}

} // namespace scons_mlir
