// Where a prompt comes from: a file, a pipe or a terminal.
#pragma once

#include "scons_mlir/chat.h"
#include "scons_mlir/error.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <poll.h>
#include <unistd.h>

inline void requireUtf8(const std::string &text, const std::string &source) {
  const size_t valid = std::min(scons_mlir::validUtf8Prefix(text), text.find('\0'));
  if (valid < text.size())
    scons_mlir::fail(source, " is not UTF-8 text at byte ", valid, ". Convert it to UTF-8.");
}

/// All of a file, or of standard input for "-". `isRaw` keeps its line ends as they are.
inline std::string readPrompt(const std::string &path, bool isRaw) {
  const bool isInput = path == "-";
  const std::string source = isInput ? "standard input" : path;
  if (pollfd input{STDIN_FILENO, POLLIN}; isInput && isatty(STDIN_FILENO))
    std::fputs("Type the prompt, and end it with Ctrl-D.\n", stderr);
  else if (isInput && poll(&input, 1, /*milliseconds=*/3000) == 0)
    std::fputs("note: waiting for a prompt on standard input\n", stderr);

  const std::unique_ptr<FILE, int (*)(FILE *)> opened(
      isInput ? nullptr : std::fopen(path.c_str(), "rb"), std::fclose);
  FILE *const file = isInput ? stdin : opened.get();
  std::string text;
  for (int byte; file && (byte = std::getc(file)) != EOF;) {
    if (byte == '\n' && !isRaw && text.ends_with('\r'))
      text.pop_back();
    text += char(byte);
    if (byte == '\0') // no text, and perhaps no end
      break;
  }
  if (!file || std::ferror(file))
    scons_mlir::fail("cannot read ", source, ": ", std::strerror(errno),
                     ". Give --prompt-file a text file, or use --prompt.");
  requireUtf8(text, source);
  text.erase(0, text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  if (!isRaw && text.ends_with('\n'))
    text.pop_back();
  if (isRaw ? text.empty() : scons_mlir::isBlank(text))
    scons_mlir::fail(source, " is empty. Put a prompt in it, or give one with --prompt.");
  return text;
}

/// The next line that is not blank, or nothing at the end of input.
inline std::optional<std::string> readTurn() {
  while (!std::feof(stdin) && !std::ferror(stdin)) {
    std::fputs("> ", stderr);
    std::string line;
    int byte;
    while ((byte = std::getchar()) != EOF && byte != '\n')
      line += char(byte);
    if (byte == EOF)
      std::fputc('\n', stderr);
    if (!scons_mlir::isBlank(line))
      return line;
  }
  return std::nullopt;
}

/// Linux drops the rest of a longer line, and does not say so.
inline void requireWholeLine(const std::string &line) {
  constexpr size_t longest = 4095;
  if (line.size() == longest)
    scons_mlir::fail("the terminal cuts a line off at ", longest,
                     " bytes. Send shorter ones, or use --prompt-file.");
}

/// While this lives, the first Ctrl-C only sets a flag. A second ends the program.
class Interruption {
public:
  Interruption() {
    struct sigaction noting{};
    noting.sa_handler = [](int) { isHeard = true; };
    noting.sa_flags = SA_RESTART | SA_RESETHAND;
    sigaction(SIGINT, &noting, &before);
  }
  ~Interruption() {
    sigaction(SIGINT, &before, nullptr);
    isHeard = false;
  }

  static inline std::atomic<bool> isHeard = false;

private:
  struct sigaction before;
};
