#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace scons_mlir {

/// A matrix as a list of entries, in any order. Those in the same place add up.
struct Matrix {
  struct Item {
    int64_t row, column; // from 0
    double value;
  };

  int64_t rows = 0, columns = 0;
  std::vector<Item> items;
};

/// Given the matrix, whose sizes are known by then: whether to keep an entry.
using MatrixFilter = std::function<bool(const Matrix &, const Matrix::Item &)>;

bool isMatrixMarket(const std::string &path);

/// Both halves of a symmetric matrix are listed. An error names the file and the line.
Matrix readMatrixMarket(const std::string &path, const MatrixFilter &keeps = {});

} // namespace scons_mlir
