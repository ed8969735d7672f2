#pragma once

#include "scons_mlir/matrix_market.h"
#include "scons_mlir/program.h"

namespace scons_mlir {

/// An input as the model's file declares it. A sparse matrix is several of `Entry::inputs`.
struct DeclaredInput {
  Type type;
  /// Such as CSR. Empty for a dense input, as is all that follows.
  std::string encoding = {};
  bool isByColumns = false;
  std::vector<std::pair<std::string, const Element *>> parts = {};

  std::string spelling() const;
  /// What `Program::prepare` takes for this input.
  std::vector<Array> encode(Matrix matrix) const;
  /// The same from a Matrix Market file, or for a dense input also from a .npy or a raw file.
  std::vector<Array> read(const std::string &path) const;
  /// The same for a sparse matrix with a few entries in most rows.
  std::vector<Array> random(int64_t openSize, const std::function<uint64_t()> &bits) const;
};

std::vector<DeclaredInput> declaredInputs(const Entry &entry);

} // namespace scons_mlir
