#include "scons_mlir/json.h"

#include "scons_mlir/error.h"
#include "scons_mlir/mapped_file.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace scons_mlir {
namespace {

constexpr int32_t indexLimit = 1 << 24;
constexpr size_t depthLimit = 64; // Values are walked and destroyed by recursion.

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

Json Json::readFile(const std::string &path) { return parse(MappedFile(path).bytes()); }

Json Json::parse(std::string_view text) {
  Json root;
  root.key = "top level";
  Builder builder(root);
  // json::sax_parse does the same, but would compile its readers of five binary formats too.
  auto input = nlohmann::detail::input_adapter(text);
  nlohmann::detail::parser<nlohmann::json, decltype(input)>(std::move(input)).sax_parse(&builder);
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

int64_t Json::integer() const {
  require(std::abs(number()) <= 0x1p53 && value == int64_t(value), "a whole number");
  return int64_t(value);
}

bool Json::sameScalar(const Json &other) const {
  return kind == other.kind && value == other.value && text == other.text;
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

} // namespace scons_mlir
