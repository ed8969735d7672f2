#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace scons_mlir {

/// An executable's options, with --threads among them. It keeps CLI11's header, which is slow to
/// compile, out of every main.
class CommandLine {
public:
  explicit CommandLine(const std::string &description);
  ~CommandLine();

  void flag(const char *name, bool &value, const char *help);
  void option(const char *name, std::string &value, const char *help);
  void option(const char *name, std::vector<std::string> &values, const char *help);
  void option(const char *name, int64_t &value, int64_t least, const char *help);
  void option(const char *name, double &value, double least, double most, const char *help);

  /// Parses, then does `work`. Returns the exit status, having reported any fault on stderr.
  int run(int argc, char **argv, const std::function<void()> &work);

private:
  std::unique_ptr<CLI::App> app;
};

} // namespace scons_mlir
