#include "scons_mlir/command_line.h"

#include "scons_mlir/error.h"

#include <charconv>
#include <cstdio>
#include <cstring>
#include <getopt.h>

namespace scons_mlir {
namespace {

constexpr int mostThreads = 1024, helpColumn = 28;
/// What getopt_long returns for a word that is no option, and for one that starts with --.
constexpr int plainWord = 1, longOption = 256;

struct Misuse : Error {
  using Error::Error;
};

template <typename Number> bool parseNumber(std::string_view text, Number &value) {
  text.remove_prefix(text.starts_with('+'));
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

} // namespace

struct CommandLine::Option {
  /// Those with dashes, and the one under which it may be given without any.
  std::vector<std::string> names;
  std::string plainName;
  /// The kind of its value, and its default. Empty for a flag.
  std::string value;
  const char *help;
  /// Returns what is wrong with the text, if anything.
  std::function<std::string(const char *text)> take;
  bool mayRepeat = false, isGiven = false;
  /// The name of each option that may not come with it, and the error then.
  std::vector<std::pair<std::string, std::string>> conflicts;

  void give(std::string_view name, const char *text) {
    if (isGiven && !mayRepeat && !value.empty())
      throw Misuse(joined(name, " is given twice"));
    isGiven = true;
    if (const std::string complaint = take(text); !complaint.empty())
      throw Misuse(joined(name, ": ", complaint));
  }
};

CommandLine::CommandLine(const std::string &description) : description(description) {}

CommandLine::~CommandLine() = default;

CommandLine::Option &CommandLine::add(std::string_view names, const std::string &value,
                                      const char *help) {
  Option &added = options.emplace_back();
  for (size_t start = 0, end; start < names.size(); start = end + 1) {
    end = std::min(names.find(',', start), names.size());
    start = std::min(names.find_first_not_of(' ', start), end);
    const std::string_view name = names.substr(start, end - start);
    (name.starts_with('-') ? added.names.emplace_back() : added.plainName) = name;
  }
  added.value = value;
  added.help = help;
  return added;
}

void CommandLine::flag(const char *name, bool &value, const char *help) {
  add(name, "", help).take = [&value](const char *) {
    value = true;
    return "";
  };
}

void CommandLine::option(const char *name, std::string &value, const char *help) {
  add(name, value.empty() ? "TEXT" : joined("TEXT [", value, "]"), help).take =
      [&value](const char *text) {
        value = text;
        return "";
      };
}

void CommandLine::option(const char *name, std::optional<std::string> &value, const char *help) {
  add(name, "TEXT", help).take = [&value](const char *text) {
    value = text;
    return "";
  };
}

void CommandLine::option(const char *name, std::vector<std::string> &values, const char *help) {
  Option &added = add(name, "TEXT ...", help);
  added.mayRepeat = true;
  added.take = [&values](const char *text) {
    values.push_back(text);
    return "";
  };
}

void CommandLine::option(const char *name, int64_t &value, int64_t least, const char *help) {
  add(name, value < least ? "INT" : joined("INT [", value, "]"), help).take =
      [&value, least](const char *text) {
        const bool fits = parseNumber(text, value) && value >= least;
        return fits ? "" : joined("must be a whole number of at least ", least);
      };
}

void CommandLine::option(const char *name, double &value, double least, double most,
                         const char *help) {
  add(name, joined("FLOAT [", value, "]"), help).take = [=, &value](const char *text) {
    const bool fits = parseNumber(text, value) && value >= least && value <= most;
    return fits ? "" : joined("must be from ", least, " to ", most);
  };
}

void CommandLine::conflict(const char *name, const char *other, const char *reason) {
  if (!find(name) || !find(other))
    fail("add the options ", name, " and ", other, " before their conflict");
  find(name)->conflicts.emplace_back(
      other, joined("give ", name, " or ", other, " but not both, as ", reason));
}

CommandLine::Option *CommandLine::find(std::string_view name) {
  for (Option &option : options)
    for (const std::string &known : option.names)
      if (known == name)
        return &option;
  return nullptr;
}

void CommandLine::addThreads() {
  if (find("--threads"))
    return;
  const char *help = "How many threads CPU kernels use (default: one for each core)";
  add("--threads", "INT", help).take = [](const char *text) -> std::string {
    int count;
    if (!parseNumber(text, count) || count < 1 || count > mostThreads)
      return joined("must be a whole number from 1 to ", mostThreads);
    // The threads start with the first kernel, and read this variable then.
    setenv("OMP_NUM_THREADS", joined(count).c_str(), true);
    return "";
  };
}

void CommandLine::printHelp(const char *program) const {
  std::string usage = joined("Usage: ", program, " [OPTIONS]");
  for (const Option &option : options)
    if (!option.plainName.empty())
      usage += joined(" [", option.plainName, "]");
  std::printf("%s\n\n%s\n\n", description.c_str(), usage.c_str());
  std::printf("  %-*s%s\n", helpColumn, "-h, --help", "Print this help");
  for (const Option &option : options) {
    std::string start = option.names.empty() ? option.plainName : "";
    for (const std::string &name : option.names)
      start += joined(start.empty() ? "" : ", ", name);
    start += joined(" ", option.value);
    if (start.size() >= helpColumn)
      start += "\n  " + std::string(helpColumn, ' ');
    std::printf("  %-*s%s\n", helpColumn, start.c_str(), option.help);
  }
}

void CommandLine::takePlain(const char *word) {
  for (Option &option : options)
    if (!option.plainName.empty() && (!option.isGiven || option.mayRepeat))
      return option.give(option.plainName, word);
  throw Misuse(joined("'", word, "' was not expected"));
}

bool CommandLine::parse(int argc, char **argv) {
  std::string letters = "-:h";
  std::vector<::option> words = {{"help", no_argument, nullptr, 'h'}};
  for (const Option &option : options)
    for (const std::string &name : option.names)
      if (name.starts_with("--"))
        words.push_back({&name[2], !option.value.empty(), nullptr, longOption});
      else
        letters += joined(name[1], option.value.empty() ? "" : ":");
  words.emplace_back();
  optind = 0;
  for (int at = 1, found;
       (found = getopt_long(argc, argv, letters.c_str(), words.data(), nullptr)) != -1;
       at = optind) {
    const bool isLetter = found != longOption && found != ':';
    const std::string name =
        isLetter ? joined('-', char(found)) : std::string(argv[at], std::strcspn(argv[at], "="));
    if (found == 'h')
      return false;
    if (found == plainWord)
      takePlain(optarg);
    else if (found == ':')
      throw Misuse(joined(name, " needs a value"));
    else if (Option *option = find(name))
      option->give(name, optarg);
    else // an abbreviation too, which a later option could make ambiguous
      throw Misuse(joined("'", argv[at], "' was not expected"));
  }
  for (int rest = optind; rest < argc; ++rest)
    takePlain(argv[rest]);
  for (const Option &option : options)
    for (const auto &[other, complaint] : option.conflicts)
      if (option.isGiven && find(other)->isGiven)
        throw Misuse(complaint);
  return true;
}

int CommandLine::run(int argc, char **argv, const std::function<void()> &work) {
  try {
    addThreads();
    parse(argc, argv) ? work() : printHelp(argv[0]);
    if (std::fflush(stdout) != 0)
      fail("cannot write the output: ", std::strerror(errno));
    if (std::ferror(stdout))
      fail("some of the output could not be written. Check that there is room where it goes.");
    return 0;
  } catch (const Misuse &error) {
    std::fprintf(stderr, "error: %s. --help lists the options.\n", error.what());
    return 2;
  } catch (const std::bad_alloc &) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}

} // namespace scons_mlir
