#include "scons_mlir/sparse.h"

#include "scons_mlir/error.h"
#include "scons_mlir/json.h"
#include "scons_mlir/npy.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sys/mman.h>

extern "C" const char sconsMlirSignature[];

namespace scons_mlir {
namespace {

using Item = Matrix::Item;

constexpr size_t pageBytes = 4096;
constexpr int exactBits = 53; // of a double
constexpr int randomRow = 8;  // one more than the most entries

template <typename T> void store(char *place, T value) { std::memcpy(place, &value, sizeof value); }

/// In huge pages where it can be: scattered reads of small ones mostly wait for the TLB.
std::pair<Array, char *> allocateLarge(const Type &type) {
  const auto made = Array::allocate(type);
  const size_t skipped = -uintptr_t(made.second) % pageBytes;
  if (type.bytes() > skipped)
    madvise(made.second + skipped, type.bytes() - skipped, MADV_HUGEPAGE);
  return made;
}

/// What a sparse matrix multiplies is read at scattered places, so it does not stay in its file.
Array readDense(const std::string &path, const Type &type) {
  const Array mapped = readArray(path, type);
  if (!std::strstr(sconsMlirSignature, "\"sparse\":"))
    return mapped;
  const auto [array, data] = allocateLarge(mapped.type);
  std::copy_n(static_cast<const char *>(mapped.data), mapped.type.bytes(), data);
  return array;
}

void storeValue(char *place, const Element &element, double value) {
  if (element.npy[0] == 'i') {
    const double limit = std::ldexp(1, std::min<int>(8 * element.width - 1, exactBits));
    if (value != std::trunc(value) || value >= limit || value < -limit + (element.width == 8))
      fail("the value ", value, " cannot be read as ", element.name, ", which the model takes");
    const int64_t integer = value;
    std::memcpy(place, &integer, element.width);
  } else if (element.name == "f64") {
    store(place, value);
  } else if (element.name == "f32") {
    store(place, float(value));
  } else if (element.name == "f16") {
    store(place, _Float16(value));
  } else if (element.name == "bf16") {
    store(place, __bf16(float(value)));
  } else {
    fail("the model takes ", element.name, ", which is not read from such a file. Use a .npy.");
  }
}

/// By rows, then columns, with one entry in each place.
void order(std::vector<Item> &items) {
  const auto precedes = [](const Item &first, const Item &second) {
    return first.row != second.row ? first.row < second.row : first.column < second.column;
  };
  if (!std::is_sorted(items.begin(), items.end(), precedes))
    std::stable_sort(items.begin(), items.end(), precedes);
  size_t kept = 0;
  for (const Item &item : items)
    if (kept && !precedes(items[kept - 1], item))
      items[kept - 1].value += item.value;
    else
      items[kept++] = item;
  items.resize(kept);
}

Array asDense(const Element &element, const std::vector<int64_t> &shape, const Matrix &matrix) {
  const auto [array, data] = allocateLarge({&element, shape});
  std::memset(data, 0, array.type.bytes());
  for (const Item &item : matrix.items)
    storeValue(data + (item.row * matrix.columns + item.column) * element.width, element,
               item.value);
  return array;
}

/// The sparsifier's code reads them as unsigned.
template <typename At> Array indices(const Element &element, size_t count, At at) {
  const auto [array, data] = allocateLarge({&element, {int64_t(count)}});
  for (size_t position = 0; position < count; ++position) {
    const uint64_t index = at(position);
    if (element.width < sizeof index && index >> 8 * element.width)
      fail("the matrix is too large for the model's indices of ", 8 * element.width,
           " bits. Raise posWidth or crdWidth in its encoding.");
    std::memcpy(data + position * element.width, &index, element.width);
  }
  return array;
}

/// The matrix is in order, and its rows are the outer level. sparse/encoding.py names the parts.
Array part(const DeclaredInput &input, const std::string &name, const Element &element,
           const Matrix &matrix) {
  const std::vector<Item> &items = matrix.items;
  if (name == "rows" || name == "columns") {
    const auto [array, data] = Array::allocate({&element, {}});
    store(data, (name == "rows") != input.isByColumns ? matrix.rows : matrix.columns);
    return array;
  }
  if (name == "values") {
    const auto [array, data] = allocateLarge({&element, {int64_t(items.size())}});
    for (size_t position = 0; position < items.size(); ++position)
      storeValue(data + position * element.width, element, items[position].value);
    return array;
  }
  if (name == "coordinates1")
    return indices(element, items.size(), [&](size_t n) { return items[n].column; });
  if (input.encoding.starts_with("CS")) {
    size_t start = 0;
    return indices(element, size_t(matrix.rows) + 1, [&](int64_t row) {
      while (start < items.size() && items[start].row < row)
        ++start;
      return start;
    });
  }
  std::vector<size_t> starts; // of what the outer level stores: rows, or single entries
  for (size_t n = 0; n < items.size(); ++n)
    if (!n || input.encoding == "COO" || items[n].row != items[n - 1].row)
      starts.push_back(n);
  if (name == "positions0")
    return indices(element, 2, [&](size_t n) { return n * starts.size(); });
  if (name == "coordinates0")
    return indices(element, starts.size(), [&](size_t n) { return items[starts[n]].row; });
  starts.push_back(items.size());
  return indices(element, starts.size(), [&](size_t n) { return starts[n]; });
}

} // namespace

std::string DeclaredInput::spelling() const {
  return type.spelling() + (encoding.empty() ? "" : " in " + encoding);
}

std::vector<Array> DeclaredInput::encode(Matrix matrix) const {
  Type given{type.element, {matrix.rows, matrix.columns}};
  if (type.shape.size() == 1 && (matrix.rows == 1 || matrix.columns == 1))
    given.shape = {matrix.rows * matrix.columns};
  if (!type.accepts(given))
    fail("the matrix is ", matrix.rows, "x", matrix.columns, ", but the model takes ", spelling());
  if (isByColumns) {
    std::swap(matrix.rows, matrix.columns);
    for (Item &item : matrix.items)
      std::swap(item.row, item.column);
  }
  order(matrix.items);
  if (encoding.empty())
    return {asDense(*type.element, given.shape, matrix)};
  std::vector<Array> arrays;
  for (const auto &[name, element] : parts)
    arrays.push_back(part(*this, name, *element, matrix));
  return arrays;
}

std::vector<Array> DeclaredInput::read(const std::string &path) const {
  if (encoding.empty() && !isMatrixMarket(path))
    return {readDense(path, type)};
  Matrix matrix = readMatrixMarket(path);
  return concerning(path, [&] { return encode(std::move(matrix)); });
}

std::vector<Array> DeclaredInput::random(int64_t openSize,
                                         const std::function<uint64_t()> &bits) const {
  const auto size = [&](int64_t fixed) { return fixed == Type::open ? openSize : fixed; };
  Matrix matrix{size(type.shape[0]), size(type.shape[1]), {}};
  const double unit = type.element->npy[0] == 'i' ? 1 : 0.125;
  for (int64_t row = 0; row < matrix.rows && matrix.columns; ++row)
    for (int left = bits() % randomRow; left; --left)
      matrix.items.push_back({row, int64_t(bits() % matrix.columns), (bits() % 16 - 8.0) * unit});
  return encode(std::move(matrix));
}

std::vector<DeclaredInput> declaredInputs(const Entry &entry) {
  const Json signature = Json::parse(sconsMlirSignature);
  const auto isThis = [&](const Json &each) { return each["name"].string() == entry.name; };
  const Json &described = *std::ranges::find_if(signature["entries"].items(), isThis);
  std::vector<DeclaredInput> inputs;
  for (size_t next = 0; next < entry.arguments.size();) {
    const Json *sparse = described["arguments"].items()[next].find("sparse");
    if (!sparse) {
      if (const Parameter &dense = entry.arguments[next++]; dense.role == Parameter::Role::Input)
        inputs.push_back({dense.type});
      continue;
    }
    DeclaredInput input{{}, (*sparse)["name"].string(), (*sparse)["by_columns"].boolean()};
    for (const Json &name : (*sparse)["parts"].items())
      input.parts.emplace_back(name.string(), entry.arguments.at(next++).type.element);
    input.type.element = input.parts.back().second;
    for (const Json &size : (*sparse)["shape"].items())
      input.type.shape.push_back(size.integer());
    inputs.push_back(input);
  }
  return inputs;
}

} // namespace scons_mlir
