#pragma once

#include <string>
#include <string_view>

namespace scons_mlir {

/// A file's bytes, read as they are touched. Errors do not name the file: the caller adds that.
class MappedFile {
public:
  explicit MappedFile(const std::string &path);
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;
  ~MappedFile();

  std::string_view bytes() const { return content; }

private:
  std::string_view content;
};

bool fileExists(const std::string &path);

} // namespace scons_mlir
