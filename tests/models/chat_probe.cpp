// Prints a conversation in its chat template. Usage: probe FOLDER, with a JSON object on stdin.

#include "scons_mlir/scons_mlir.h"

using namespace scons_mlir;

int main(int, char **argv) {
  return CommandLine("").run(1, argv, [&] {
    std::string text;
    for (int byte; (byte = std::getchar()) != EOF;)
      text += char(byte);
    const Json given = Json::parse(text);
    std::optional<std::string> system;
    if (given.find("system"))
      system = given["system"].string();
    std::vector<std::string> messages;
    for (const Json &message : given["messages"].items())
      messages.push_back(message.string());
    std::fputs(Chat(argv[1], &given["learnt"]).inTemplate(system, messages).c_str(), stdout);
  });
}
