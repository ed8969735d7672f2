// What `_mlir_ciface_<entry>` does: host memrefs in, malloced results out.

#include "memref.h"
#include "scons_mlir/error.h"
#include "scons_mlir/program.h"
#include "scons_mlir/turn.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace scons_mlir {
namespace {

using Role = Parameter::Role;

std::vector<int64_t> contiguousStrides(const std::vector<int64_t> &shape) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// The caller's memory where that is contiguous, else a copy.
Array readMemref(const Type &wanted, Descriptor *memref) {
  if (!memref)
    fail("its descriptor is null");
  const size_t rank = wanted.shape.size(), width = wanted.element->width;
  const Type type{wanted.element, {memref->sizes(), memref->sizes() + rank}};
  if (!wanted.accepts(type))
    fail("it must be ", wanted.spelling(), ", not ", type.spelling());
  if (type.count() && !memref->aligned)
    fail("its aligned pointer is null");
  const std::vector<int64_t> contiguous = contiguousStrides(type.shape);
  const int64_t *strides = memref->strides(rank);
  bool isContiguous = true;
  for (size_t axis = 0; axis < rank && type.count(); ++axis) {
    if (type.shape[axis] > 1 && strides[axis] == 0)
      fail("its stride along axis ", axis, " is 0. Fill in the descriptor's strides.");
    isContiguous &= type.shape[axis] == 1 || strides[axis] == contiguous[axis];
  }
  const char *first = memref->first(width);
  if (isContiguous)
    return {type, first, std::shared_ptr<const void>(first, [](const void *) {})};
  const auto [array, data] = Array::allocate(type);
  copyStrided(width, rank, type.shape.data(), data, contiguous.data(), first, strides);
  return array;
}

/// Fills the next member of the C struct that starts at `results`, and returns where it ends.
size_t writeResult(char *results, size_t at, const Array &array, bool isScalar) {
  const size_t alignment = isScalar ? array.type.bytes() : alignof(Descriptor);
  at = (at + alignment - 1) / alignment * alignment;
  if (isScalar) {
    std::memcpy(results + at, array.data, array.type.bytes());
    return at + array.type.bytes();
  }
  char *data = static_cast<char *>(std::malloc(std::max<size_t>(array.type.bytes(), 1)));
  if (!data)
    throw std::bad_alloc();
  std::memcpy(data, array.data, array.type.bytes());
  Descriptor &memref = *reinterpret_cast<Descriptor *>(results + at) = {data, data, 0};
  const std::vector<int64_t> &shape = array.type.shape;
  std::ranges::copy(shape, memref.sizes());
  std::ranges::copy(contiguousStrides(shape), memref.strides(shape.size()));
  return at + sizeof(Descriptor) + 2 * shape.size() * sizeof(int64_t);
}

void writeBack(Descriptor &memref, const Array &array) {
  const std::vector<int64_t> &shape = array.type.shape;
  const size_t width = array.type.element->width;
  copyStrided(width, shape.size(), shape.data(), memref.first(width), memref.strides(shape.size()),
              static_cast<const char *>(array.data), contiguousStrides(shape).data());
}

class Interface {
public:
  const Entry &entry(int64_t number) const { return program.entries()[number]; }

  void call(Entry entry, char *results, const int64_t *slots) {
    if (entry.hasState())
      fail("this entry keeps state between calls. Call it through scons_mlir::Program.");
    if (!Turn::hasDeviceStarted())
      Turn::startDevice();
    std::vector<Array> inputs;
    std::vector<Descriptor *> written;
    for (size_t position = 0; position < entry.arguments.size(); ++position) {
      Parameter &parameter = entry.arguments[position];
      const std::string subject = "argument " + std::to_string(position);
      auto *memref = reinterpret_cast<Descriptor *>(slots[position]);
      if (parameter.isResident && parameter.role == Role::Input) {
        parameter.role = Role::Weight;
        parameter.name = subject + " of type " + parameter.type.spelling();
      }
      concerning(subject, [&] {
        if (parameter.isScalar)
          inputs.push_back({parameter.type, &slots[position], {}});
        else if (parameter.role == Role::Weight)
          placeOnce(parameter, memref);
        else
          inputs.push_back(readMemref(parameter.type, memref));
      });
      if (parameter.isWritten)
        written.push_back(memref);
    }

    Call call = program.prepare(entry, inputs);
    call.run();
    call.wait();
    size_t position = 0;
    for (size_t at = 0; position < entry.results.size() - written.size(); ++position)
      at = writeResult(results, at, call.result(position), entry.results[position].isScalar);
    for (Descriptor *memref : written)
      writeBack(*memref, call.result(position++));
  }

private:
  /// A weight goes to the device again only when the caller passes other memory.
  void placeOnce(const Parameter &weight, Descriptor *memref) {
    std::vector<int64_t> description;
    if (memref) {
      description = {&memref->offset, memref->sizes() + 2 * weight.type.shape.size()};
      description.push_back(reinterpret_cast<int64_t>(memref->aligned));
    }
    if (memref && placed[weight.name] == description)
      return;
    program.setWeight(weight.name, readMemref(weight.type, memref));
    placed[weight.name] = description;
  }

  Program program;
  std::map<std::string, std::vector<int64_t>> placed;
};

} // namespace

/// The first slot points to the results, and each of the others holds one parameter.
extern "C" void sconsMlirCallFromC(int64_t number, const int64_t *slots) {
  try {
    const Turn turn;
    static Interface &interface = *new Interface; // never freed: the driver may end before it
    const Entry &entry = interface.entry(number);
    concerning("_mlir_ciface_" + entry.name,
               [&] { interface.call(entry, reinterpret_cast<char *>(slots[0]), slots + 1); });
    return;
  } catch (const std::bad_alloc &) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  std::exit(1); // the caller, written for upstream, expects no exception
}

} // namespace scons_mlir
