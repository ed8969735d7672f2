// Runs the commands on standard input against replay.mlir, and prints a line for each.

#include "scons_mlir/program.h"

#include <algorithm>
#include <dlfcn.h>
#include <iostream>

using namespace scons_mlir;

namespace {

Array filled(Type type, int value, int64_t openSize) {
  std::ranges::replace(type.shape, Type::open, openSize);
  const auto [array, data] = Array::allocate(type);
  std::fill_n(reinterpret_cast<int32_t *>(data), type.count(), value);
  return array;
}

} // namespace

int main() {
  Program program;
  std::map<std::string, Call> calls;
  std::string command, name, entry;
  int value, other, size;
  while (std::cin >> command >> name) {
    try {
      if (command == "weights") {
        program.loadWeights([&](const std::string &, const Type &type) {
          return filled(type, std::stoi(name), 0);
        });
      } else if (command == "prepare" && std::cin >> entry >> value >> other >> size) {
        const std::vector<Parameter> inputs = program.entry(entry).inputs();
        calls.erase(name);
        calls.emplace(name,
                      program.prepare(program.entry(entry), {filled(inputs[0].type, value, size),
                                                             filled(inputs[1].type, other, size)}));
      } else if (command == "set" && std::cin >> other >> value >> size) {
        const Type type{&Element::named("i32"), std::vector<int64_t>(size > 0, size)};
        calls.at(name).setInput(other, filled(type, value, 0));
      } else if (command == "unbind") {
        void *setCurrent = dlsym(dlopen(name.c_str(), RTLD_NOW), "cuCtxSetCurrent");
        reinterpret_cast<int (*)(void *)>(setCurrent)(nullptr);
      } else if (command == "time") {
        Call &call = calls.at(name);
        const auto times = device::timeKernels([&] { call.run(); });
        const bool ticks = device::secondsOf([&] { call.run(); }) > 0 && times[0].seconds > 0;
        std::cout << times.size() << " " << times[0].name << " " << ticks << "\n";
      } else {
        calls.at(name).run();
        const Array result = calls.at(name).result(0);
        std::cout << result.at(0) << "x" << result.type.count() << "\n";
      }
    } catch (const Error &error) {
      std::cout << error.what() << "\n";
    }
  }
}
