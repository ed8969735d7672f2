#pragma once

#include "scons_mlir/array.h"

#include <map>

namespace scons_mlir {

/// The tensors of a folder with model.safetensors, or with an index of shards.
class Checkpoint {
public:
  /// Throws an Error if they are known to belong to another model than this program's.
  explicit Checkpoint(const std::string &folder);

  /// The folder that the build linked beside the executable.
  static std::string builtFolder();

  bool has(const std::string &name) const { return tensors.contains(name); }
  /// Throws an Error unless it has this tensor, with this type.
  Array tensor(const std::string &name, const Type &expected) const;

private:
  struct Stored {
    std::string dtype;
    std::vector<int64_t> shape;
    std::string_view bytes;
    std::shared_ptr<const void> file;
  };

  void add(const std::string &path);

  std::string folder;
  std::map<std::string, Stored> tensors;
};

} // namespace scons_mlir
