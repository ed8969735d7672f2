#include "scons_mlir/npy.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace scons_mlir {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t headerAlignment = 64;

struct Header {
  char byteOrder;
  std::string_view code;
  bool columnMajor;
  std::vector<int64_t> shape;
  std::string_view data;
};

[[noreturn]] void damaged() { fail("its .npy header is damaged or cut off; save it again"); }

/// What follows a key in the header's Python dictionary.
std::string_view valueOf(std::string_view dictionary, const std::string &key) {
  const size_t at = dictionary.find("'" + key + "'");
  const size_t start = dictionary.find_first_not_of(": ", at + key.size() + 2);
  if (at == dictionary.npos || start == dictionary.npos)
    damaged();
  return dictionary.substr(start);
}

std::vector<int64_t> readShape(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == text.npos)
    damaged();
  std::vector<int64_t> shape;
  for (const char *at = text.data() + 1, *end = text.data() + text.find(')'); at != end;) {
    if (*at == ',' || *at == ' ') {
      ++at;
      continue;
    }
    const auto [next, error] = std::from_chars(at, end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 0)
      damaged();
    at = next;
  }
  return shape;
}

Header readHeader(std::string_view file) {
  if (file.size() < 12)
    damaged();
  const size_t lengthBytes = file[magic.size()] == 1 ? 2 : 4,
               start = magic.size() + 2 + lengthBytes;
  uint32_t length = 0;
  std::memcpy(&length, file.data() + start - lengthBytes, lengthBytes);
  if (file.size() < start + length)
    damaged();
  const std::string_view dictionary = file.substr(start, length);
  const std::string_view descr = valueOf(dictionary, "descr");
  if (descr.size() < 4 || descr[0] != '\'')
    fail("it holds records; save a plain array of numbers");
  return {descr[1], descr.substr(2, descr.find('\'', 2) - 2),
          valueOf(dictionary, "fortran_order").starts_with("True"),
          readShape(valueOf(dictionary, "shape")), file.substr(start + length)};
}

std::string numpyName(std::string_view code) {
  const size_t kind = code.empty() ? code.npos : std::string_view("fiucb").find(code[0]);
  if (kind == code.npos)
    return std::string(code);
  const char *kinds[] = {"float", "int", "uint", "complex", "bool"};
  const int bytes = std::atoi(std::string(code.substr(1)).c_str());
  return kinds[kind] + (code[0] == 'b' ? "" : std::to_string(8 * bytes));
}

std::string tuple(const std::vector<int64_t> &shape) {
  std::string text;
  for (const int64_t size : shape)
    text += (text.empty() ? "" : ", ") + (size == Type::open ? "any" : std::to_string(size));
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

/// NumPy saves a transposed array as it lies in memory.
Array toRowMajor(const Array &array) {
  const auto [result, out] = Array::allocate(array.type);
  const std::vector<int64_t> &shape = array.type.shape;
  const size_t width = array.type.element->width;
  for (size_t position = 0, count = array.type.count(); position < count; ++position) {
    size_t source = 0, rest = position;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      source = source * shape[axis] + rest % shape[axis];
    std::memcpy(out + position * width, static_cast<const char *>(array.data) + source * width,
                width);
  }
  return result;
}

Array toLittleEndian(const Array &array) {
  const auto [result, out] = Array::allocate(array.type);
  const Element &element = *array.type.element;
  const size_t width = element.npy[0] == 'c' ? element.width / 2 : element.width;
  const char *in = static_cast<const char *>(array.data);
  for (size_t at = 0, end = array.type.bytes(); at < end; at += width)
    std::reverse_copy(in + at, in + at + width, out + at);
  return result;
}

template <typename To> Array convert(const Array &array, std::string_view element) {
  const auto [result, out] = Array::allocate({&Element::named(element), array.type.shape});
  for (size_t position = 0, count = array.type.count(); position < count; ++position)
    reinterpret_cast<To *>(out)[position] = To(float(array.at(position)));
  return result;
}

Array readNpy(const std::shared_ptr<MappedFile> &file, const Type &expected) {
  const Header header = readHeader(file->bytes());
  const bool isBf16 = expected.element->name == "bf16", widened = isBf16 && header.code == "f4";
  const Type stored{widened ? &Element::named("f32") : expected.element, header.shape};
  if (header.code != stored.element->npy || !expected.accepts({expected.element, header.shape}))
    fail("it holds ", numpyName(header.code), " of shape ", tuple(header.shape),
         ", but the model takes ", isBf16 ? "float32 (for bf16)" : numpyName(expected.element->npy),
         " of shape ", tuple(expected.shape), ". Convert it with astype or reshape.");
  if (header.data.size() < stored.bytes())
    fail("it is truncated: it has ", header.data.size(), " of ", stored.bytes(),
         " bytes of data. Save it again.");
  Array array{stored, header.data.data(), file};
  if (header.byteOrder == '>')
    array = toLittleEndian(array);
  if (header.columnMajor)
    array = toRowMajor(array);
  return widened ? convert<__bf16>(array, "bf16") : array;
}

using FileId = std::pair<dev_t, ino_t>;

std::set<FileId> filesRead;
std::mutex filesReadInUse;

FileId idOf(const std::string &path) {
  struct stat status = {};
  stat(path.c_str(), &status);
  return {status.st_dev, status.st_ino};
}

} // namespace

bool wasRead(const std::string &path) {
  const std::lock_guard lock(filesReadInUse);
  return filesRead.contains(idOf(path));
}

Array readArray(const std::string &path, const Type &expected) {
  {
    const std::lock_guard lock(filesReadInUse);
    filesRead.insert(idOf(path));
  }
  return concerning(path, [&] {
    const auto file = std::make_shared<MappedFile>(path);
    const std::string_view bytes = file->bytes();
    if (bytes.starts_with(magic))
      return readNpy(file, expected);
    if (path.ends_with(".npy") || path.ends_with(".npz") || !expected.isStatic())
      fail("it is not a .npy file. Save each input with numpy.save.");
    if (bytes.size() != expected.bytes())
      fail("it is not a .npy file, and as raw data it has ", bytes.size(), " bytes where ",
           expected.spelling(), " takes ", expected.bytes());
    return Array{expected, bytes.data(), file};
  });
}

void writeNpy(const std::string &path, const Array &given) {
  const Array array = given.type.element->name == "bf16" ? convert<float>(given, "f32") : given;
  const Element &element = *array.type.element;
  std::string header = std::string("{'descr': '") + (element.width == 1 ? '|' : '<');
  header.append(element.npy) +=
      "', 'fortran_order': False, 'shape': " + tuple(array.type.shape) + "}";
  const size_t prefix = magic.size() + 4;
  header.append(headerAlignment - 1 - (prefix + header.size()) % headerAlignment, ' ') += '\n';
  const char versionAndLength[] = {1, 0, char(header.size()), char(header.size() >> 8)};
  header = std::string(magic).append(versionAndLength, 4) + header;

  const std::string partial = path + ".partial" + std::to_string(getpid());
  FILE *file = std::fopen(partial.c_str(), "wb");
  if (!file)
    fail("cannot write ", path, ": ", std::strerror(errno));
  const bool written = std::fwrite(header.data(), 1, header.size(), file) == header.size() &&
                       std::fwrite(array.data, 1, array.type.bytes(), file) == array.type.bytes();
  if (std::fclose(file) != 0 || !written || std::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(partial.c_str());
    fail("cannot write ", path, ": ", std::strerror(cause));
  }
}

} // namespace scons_mlir
