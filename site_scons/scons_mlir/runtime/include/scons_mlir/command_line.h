#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace scons_mlir {

/// An executable's options, with --threads among them. An option has one name or several, as in
/// "-i,--image,image". One without dashes lets its value stand alone.
class CommandLine {
public:
  explicit CommandLine(const std::string &description);
  ~CommandLine();

  void flag(const char *name, bool &value, const char *help);
  void option(const char *name, std::string &value, const char *help);
  void option(const char *name, std::optional<std::string> &value, const char *help);
  void option(const char *name, std::vector<std::string> &values, const char *help);
  void option(const char *name, int64_t &value, int64_t least, const char *help);
  void option(const char *name, double &value, double least, double most, const char *help);
  /// Refuses the two options together. Both must have been added.
  void conflict(const char *name, const char *other, const char *reason);

  /// Parses, then does `work`. Returns the exit status, having reported any fault on stderr.
  int run(int argc, char **argv, const std::function<void()> &work);

private:
  struct Option;

  Option &add(std::string_view names, const std::string &value, const char *help);
  void addThreads();
  Option *find(std::string_view name);
  void takePlain(const char *word);
  /// False if help is asked for.
  bool parse(int argc, char **argv);
  void printHelp(const char *program) const;

  std::string description;
  std::vector<Option> options;
};

} // namespace scons_mlir
