// Answers requests about the tokenizer in argv[1], one per line. Text is in hexadecimal both ways.
//   encode TEXT, encode-special TEXT  ->  ids
//   decode ID...                      ->  what each push gave, then finish, with commas between

#include "scons_mlir/error.h"
#include "scons_mlir/tokenizer.h"

#include <iostream>

namespace {

std::string fromHex(const std::string &hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2)
    bytes += char(std::stoi(hex.substr(i, 2), nullptr, 16));
  return bytes;
}

std::string toHex(const std::string &bytes) {
  const char *digits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : bytes)
    hex += {digits[byte / 16], digits[byte % 16]};
  return hex;
}

void answerRequests(const scons_mlir::Tokenizer &tokenizer) {
  scons_mlir::TextStream stream(tokenizer);
  for (std::string line; std::getline(std::cin, line); std::cout << '\n') {
    std::istringstream request(line);
    std::string verb, text;
    request >> verb;
    if (verb == "decode") {
      for (int32_t id; request >> id;)
        std::cout << toHex(stream.push(id)) << ',';
      std::cout << toHex(stream.finish());
    } else {
      request >> text;
      for (const int32_t id : tokenizer.encode(fromHex(text), verb == "encode-special"))
        std::cout << id << ' ';
    }
  }
}

} // namespace

int main(int, char **argv) {
  std::ios::sync_with_stdio(false);
  std::cin.tie(nullptr);
  try {
    answerRequests(scons_mlir::Tokenizer(argv[1]));
  } catch (const scons_mlir::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
