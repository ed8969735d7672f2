#include "scons_mlir/command_line.h"

#include <CLI/CLI.hpp>
#include <cmath>

namespace scons_mlir {
namespace {

constexpr int mostThreads = 1024;

/// The threads start with the first kernel, and read this variable then.
void useThreads(int count) { setenv("OMP_NUM_THREADS", std::to_string(count).c_str(), true); }

} // namespace

CommandLine::CommandLine(const std::string &description) : app(new CLI::App(description)) {
  app->failure_message([](const CLI::App *, const CLI::Error &error) {
    return std::string("error: ") + error.what() + ". --help lists the options.\n";
  });
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const char *name, bool &value, const char *help) {
  app->add_flag(name, value, help);
}

void CommandLine::option(const char *name, std::string &value, const char *help) {
  app->add_option(name, value, help)->capture_default_str();
}

void CommandLine::option(const char *name, std::vector<std::string> &values, const char *help) {
  app->add_option(name, values, help)->allow_extra_args(false);
}

void CommandLine::option(const char *name, int64_t &value, int64_t least, const char *help) {
  const auto check = [least](const std::string &text) {
    int64_t given;
    const bool fits = CLI::detail::lexical_cast(text, given) && given >= least;
    return fits ? "" : "must be a whole number of at least " + std::to_string(least);
  };
  CLI::Option *option = app->add_option(name, value, help)->check(check);
  if (value >= least)
    option->capture_default_str();
}

void CommandLine::option(const char *name, double &value, double least, double most,
                         const char *help) {
  const auto check = [=](const std::string &text) {
    double given;
    const bool fits = CLI::detail::lexical_cast(text, given) && given >= least && given <= most;
    return fits ? "" : (std::ostringstream() << "must be from " << least << " to " << most).str();
  };
  app->add_option(name, value, help)->check(check)->capture_default_str();
}

int CommandLine::run(int argc, char **argv, const std::function<void()> &work) {
  try {
    if (!app->get_option_no_throw("--threads"))
      app->add_option_function<int>("--threads", useThreads,
                                    "How many threads CPU kernels use (default: one for each core)")
          ->check(CLI::Range(1, mostThreads));
    app->parse(argc, argv);
    work();
    if (std::fflush(stdout) != 0)
      throw std::runtime_error(std::string("cannot write the output: ") + std::strerror(errno));
    return 0;
  } catch (const CLI::ParseError &error) {
    return app->exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc &) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}

} // namespace scons_mlir
