// y = A x on a 2-D grid of ranks. Each holds one block of A, and runs the kernel of models/spmv.
// Pieces of x go down the grid's columns, and pieces of y are summed along its rows.

#include "scons_mlir/error.h"
#include "scons_mlir/runner.h"
#include "scons_mlir/sparse.h"

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <mpi.h>

namespace {

using namespace scons_mlir;

constexpr size_t shownElements = 8;

/// The ranks in one row or one column of the grid, which split an axis of the matrix.
struct Line {
  MPI_Comm ranks;
  int size, position;

  int64_t start(int64_t length, int part) const { return __int128(length) * part / size; }
  int64_t start(int64_t length) const { return start(length, position); }
  int64_t end(int64_t length) const { return start(length, position + 1); }
  bool holds(int64_t length, int64_t index) const {
    return start(length) <= index && index < end(length);
  }
};

struct Grid {
  /// `down` splits the matrix's rows, and `across` its columns.
  Line down, across;

  Grid() {
    int rank, count, sizes[2] = {};
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    MPI_Dims_create(count, 2, sizes);
    down = {{}, sizes[0], rank / sizes[1]};
    across = {{}, sizes[1], rank % sizes[1]};
    MPI_Comm_split(MPI_COMM_WORLD, across.position, rank, &down.ranks);
    MPI_Comm_split(MPI_COMM_WORLD, down.position, rank, &across.ranks);
  }

  int rank() const { return down.position * across.size + across.position; }
};

/// If it fails on any rank, it ends them all, so that none waits for ever. One gives the reason.
void together(const Grid &grid, const std::function<void()> &work) {
  std::exception_ptr fault;
  try {
    work();
  } catch (...) {
    fault = std::current_exception();
  }
  int firstFailed = fault ? grid.rank() : INT_MAX;
  MPI_Allreduce(MPI_IN_PLACE, &firstFailed, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (firstFailed == grid.rank())
    std::rethrow_exception(fault);
  if (firstFailed != INT_MAX) {
    MPI_Finalize();
    std::exit(1);
  }
}

/// It has the whole matrix's sizes, and only this rank's entries, numbered from its corner.
Matrix readBlock(const Grid &grid, const std::string &path) {
  Matrix matrix = readMatrixMarket(path, [&](const Matrix &whole, const Matrix::Item &item) {
    return grid.down.holds(whole.rows, item.row) && grid.across.holds(whole.columns, item.column);
  });
  if (std::max(matrix.rows, matrix.columns) > INT_MAX)
    fail(path, ": it has more rows or columns than the ", INT_MAX, " that MPI can count");
  const int64_t top = grid.down.start(matrix.rows), left = grid.across.start(matrix.columns);
  for (Matrix::Item &item : matrix.items)
    item = {item.row - top, item.column - left, item.value};
  return matrix;
}

/// On the first rank. `part` is what this rank's block adds to its rows.
Array collect(const Grid &grid, const Array &part, int64_t rows) {
  std::vector<double> sums(grid.across.position ? 0 : part.type.count());
  MPI_Reduce(part.data, sums.data(), part.type.count(), MPI_DOUBLE, MPI_SUM, 0, grid.across.ranks);
  const auto [y, data] = Array::allocate({part.type.element, {grid.rank() ? 0 : rows}});
  std::vector<int> starts, counts;
  for (int position = 0; position < grid.down.size; ++position) {
    starts.push_back(grid.down.start(rows, position));
    counts.push_back(grid.down.start(rows, position + 1) - starts.back());
  }
  if (grid.across.position == 0)
    MPI_Gatherv(sums.data(), sums.size(), MPI_DOUBLE, data, counts.data(), starts.data(),
                MPI_DOUBLE, 0, grid.down.ranks);
  return y;
}

void report(const Grid &grid, const Array &y, const std::string &output) {
  std::printf("%dx%d ranks: %s [", grid.down.size, grid.across.size, y.type.spelling().c_str());
  for (size_t i = 0; i < std::min(y.type.count(), shownElements); ++i)
    std::printf("%s%.7g", i ? ", " : "", y.at(i));
  std::puts(y.type.count() > shownElements ? ", ...]" : "]");
  if (!output.empty())
    saveResults(output, {y});
}

void multiply(const Grid &grid, const std::vector<std::string> &paths, const std::string &output) {
  Program program;
  const Entry &entry = program.entry("spmv");
  const std::vector<DeclaredInput> declared = declaredInputs(entry);
  std::vector<Array> inputs;
  std::vector<double> x;
  int64_t rows = 0;
  together(grid, [&] {
    if (paths.size() != declared.size())
      fail("give the matrix and the vector, as in --input matrix.mtx --input x.npy");
    Matrix block = readBlock(grid, paths[0]);
    const int64_t columns = block.columns, left = grid.across.start(columns);
    rows = block.rows;
    block.rows = grid.down.end(rows) - grid.down.start(rows);
    x.resize(block.columns = grid.across.end(columns) - left);
    inputs = declared[0].encode(std::move(block));
    if (grid.down.position == 0) {
      const Array whole = DeclaredInput{{declared[1].type.element, {columns}}}.read(paths[1])[0];
      for (size_t i = 0; i < x.size(); ++i)
        x[i] = whole.at(left + i);
    }
  });
  MPI_Bcast(x.data(), x.size(), MPI_DOUBLE, 0, grid.down.ranks);

  Array part;
  together(grid, [&] {
    inputs.push_back({{declared[1].type.element, {int64_t(x.size())}}, x.data(), {}});
    Call call = program.prepare(entry, inputs);
    call.run();
    part = call.result(0);
  });
  const Array y = collect(grid, part, rows);
  if (grid.rank() == 0)
    report(grid, y, output);
}

} // namespace

int main(int argc, char **argv) {
  setenv("OMP_NUM_THREADS", "1", false); // the ranks share the cores
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  const Grid grid;
  if (grid.rank()) { // the first rank alone prints the help and the faults of the command line
    std::cout.setstate(std::ios::failbit);
    std::cerr.setstate(std::ios::failbit);
  }
  std::vector<std::string> inputs;
  std::string output;
  CommandLine line("Multiplies a sparse matrix by a vector, on all the ranks that mpiexec starts.");
  line.option("--input", inputs, "First the Matrix Market file, then the vector");
  line.option("--output", output, "The folder for the result, 0.npy");
  const int status = line.run(argc, argv, [&] { multiply(grid, inputs, output); });
  MPI_Finalize();
  return status;
}
