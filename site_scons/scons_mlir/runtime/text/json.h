#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace scons_mlir::text {

/// A JSON value whose accessors throw an Error that names the field when its type is wrong.
/// It keeps nlohmann's header, which is slow to compile, in one source file, and it loads a large
/// vocabulary faster than that library's own tree of maps.
class Json {
public:
  static Json readFile(const std::string &path);

  bool isNull() const { return kind == Kind::Null; }
  bool isString() const { return kind == Kind::String; }

  /// The name of this member, or of the array that holds this item.
  const std::string &name() const { return key; }
  bool boolean() const;
  double number() const;
  /// A whole number that is small enough to index a table, such as a token's id.
  int32_t index() const;
  const std::string &string() const;
  /// A string of exactly one character.
  const std::string &character() const;
  const std::vector<Json> &items() const;
  const std::vector<Json> &members() const;

  /// A member that must be there.
  const Json &operator[](std::string_view member) const;
  /// Nothing if the member is absent or null.
  const Json *find(std::string_view member) const;
  bool flag(std::string_view member, bool fallback) const;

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

/// The steps of a tokenizer's `section`, in order, with every Sequence opened. `listName` is what a
/// Sequence calls its steps there.
std::vector<const Json *> stepsOf(const Json &file, std::string_view section,
                                  std::string_view listName);

/// Throws an Error which says that `feature` is not covered, and what is.
[[noreturn]] void refuse(std::string_view feature, std::string_view name, std::string_view covered);

} // namespace scons_mlir::text
