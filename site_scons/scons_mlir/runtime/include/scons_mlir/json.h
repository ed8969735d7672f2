#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace scons_mlir {

/// A JSON value whose accessors throw an Error that names the field when its type is wrong.
/// It keeps nlohmann's header, which is slow to compile, in one source file, and it loads a large
/// vocabulary faster than that library's own tree of maps.
class Json {
public:
  /// Errors do not name the file: the caller adds that, to those of the accessors too.
  static Json readFile(const std::string &path);
  static Json parse(std::string_view text);

  bool isNull() const { return kind == Kind::Null; }
  bool isArray() const { return kind == Kind::Array; }
  bool isObject() const { return kind == Kind::Object; }
  bool isString() const { return kind == Kind::String; }

  /// The name of this member, or of the array that holds this item.
  const std::string &name() const { return key; }
  bool boolean() const;
  double number() const;
  /// A whole number that is small enough to index a table, such as a token's id.
  int32_t index() const;
  int64_t integer() const;
  const std::string &string() const;
  const std::vector<Json> &items() const;
  const std::vector<Json> &members() const;

  /// A member that must be there.
  const Json &operator[](std::string_view member) const;
  /// Nothing if the member is absent or null.
  const Json *find(std::string_view member) const;
  bool flag(std::string_view member, bool fallback) const;
  /// Whether both are the same string, number or boolean.
  bool sameScalar(const Json &other) const;

private:
  enum class Kind { Null, Boolean, Number, String, Array, Object };
  class Builder;

  void require(bool condition, const char *expected) const;

  Kind kind = Kind::Null;
  double value = 0;
  std::string key;
  std::string text;
  std::vector<Json> children;
};

} // namespace scons_mlir
