#include "json.h"

#include "scons_mlir/error.h"
#include "utf8.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

namespace scons_mlir::text {
namespace {

constexpr int32_t indexLimit = 1 << 24;
constexpr size_t depthLimit = 64; // Values are walked and destroyed by recursion.

std::string readBytes(const std::string &path) {
  const auto close = [](FILE *file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  if (!file)
    fail("cannot be opened: ", std::strerror(errno));
  std::string bytes;
  char block[1 << 16];
  while (const size_t count = std::fread(block, 1, sizeof block, file.get()))
    bytes.append(block, count);
  if (std::ferror(file.get()))
    fail("cannot be read: ", std::strerror(errno));
  return bytes;
}

void collectSteps(const Json &step, std::string_view listName, std::vector<const Json *> &steps) {
  if (step["type"].string() != "Sequence")
    return steps.push_back(&step);
  for (const Json &inner : step[listName].items())
    collectSteps(inner, listName, steps);
}

} // namespace

/// Receives the parser's events; nlohmann's SAX interface fixes the names.
class Json::Builder {
public:
  explicit Builder(Json &root) : root(root) {}

  bool null() { return addScalar(Kind::Null, 0); }
  bool boolean(bool value) { return addScalar(Kind::Boolean, value); }
  bool number_integer(int64_t value) { return addScalar(Kind::Number, value); }
  bool number_unsigned(uint64_t value) { return addScalar(Kind::Number, value); }
  bool number_float(double value, const std::string &) { return addScalar(Kind::Number, value); }
  bool string(const std::string &text) {
    add(Kind::String).text = text;
    return true;
  }
  bool binary(const nlohmann::json::binary_t &) { return false; }
  bool key(const std::string &name) {
    nextKey = name;
    return true;
  }
  bool start_object(size_t) { return enter(Kind::Object); }
  bool start_array(size_t) { return enter(Kind::Array); }
  bool end_object() { return leave(); }
  bool end_array() { return leave(); }
  bool parse_error(size_t position, const std::string &, const std::exception &) {
    fail("not valid JSON at byte ", position, "; if it is cut off, download it again");
  }

private:
  Json &add(Kind kind) {
    Json *added = &root;
    if (!open.empty()) {
      Json &parent = *open.back();
      added = &parent.children.emplace_back();
      added->key = parent.kind == Kind::Object ? nextKey : parent.key;
    }
    added->kind = kind;
    return *added;
  }

  bool addScalar(Kind kind, double value) {
    add(kind).value = value;
    return true;
  }

  bool enter(Kind kind) {
    if (open.size() == depthLimit)
      fail("values are nested more than ", depthLimit, " deep");
    open.push_back(&add(kind));
    return true;
  }

  bool leave() {
    open.pop_back();
    return true;
  }

  Json &root;
  std::vector<Json *> open;
  std::string nextKey;
};

Json Json::readFile(const std::string &path) {
  Json root;
  root.key = "top level";
  Builder builder(root);
  nlohmann::json::sax_parse(readBytes(path), &builder);
  return root;
}

void Json::require(bool condition, const char *expected) const {
  if (!condition)
    fail("expected ", expected, " in '", key, "'");
}

bool Json::boolean() const {
  require(kind == Kind::Boolean, "true or false");
  return value != 0;
}

double Json::number() const {
  require(kind == Kind::Number, "a number");
  return value;
}

int32_t Json::index() const {
  require(number() >= 0 && value < indexLimit && value == int32_t(value),
          "a whole number from 0 to 2^24 - 1");
  return int32_t(value);
}

const std::string &Json::string() const {
  require(kind == Kind::String, "a string");
  return text;
}

const std::string &Json::character() const {
  require(!string().empty() && firstCharacter(text) == text, "one character");
  return text;
}

const std::vector<Json> &Json::items() const {
  require(kind == Kind::Array, "an array");
  return children;
}

const std::vector<Json> &Json::members() const {
  require(kind == Kind::Object, "an object");
  return children;
}

const Json *Json::find(std::string_view member) const {
  for (const Json &child : members())
    if (child.key == member && !child.isNull())
      return &child;
  return nullptr;
}

const Json &Json::operator[](std::string_view member) const {
  const Json *found = find(member);
  if (!found)
    fail("'", member, "' is missing from '", key, "'");
  return *found;
}

bool Json::flag(std::string_view member, bool fallback) const {
  const Json *found = find(member);
  return found ? found->boolean() : fallback;
}

std::vector<const Json *> stepsOf(const Json &file, std::string_view section,
                                  std::string_view listName) {
  std::vector<const Json *> steps;
  if (const Json *top = file.find(section))
    collectSteps(*top, listName, steps);
  return steps;
}

void refuse(std::string_view feature, std::string_view name, std::string_view covered) {
  fail(feature, " '", name, "' is not supported (supported: ", covered, ")");
}

} // namespace scons_mlir::text
