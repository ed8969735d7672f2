#include "settings.h"

#include "counts.h"
#include "memory.h"

#include <charconv>
#include <stdlib.h>
#include <string_view>
#include <unistd.h>

using namespace emulator;

Settings emulator::settings;

namespace {

const char *variable(const char *name) {
  const char *value = getenv(name);
  return value ? value : "";
}

bool readNumber(std::string_view text, u64 &number) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end();
}

void readOrder(std::string_view order) {
  constexpr std::string_view seeded = "shuffle:";
  if (order == "forward")
    settings.order = Order::Forward;
  else if (order == "reverse")
    settings.order = Order::Reverse;
  else if (order == "shuffle" ||
           (order.starts_with(seeded) && readNumber(order.substr(seeded.size()), settings.seed)))
    settings.order = Order::Shuffle;
  else if (!order.empty() && order != "together")
    refuse(CUDA_ERROR_INVALID_VALUE,
           "SCONS_MLIR_EMULATOR_ORDER is '%s'. Choose from: together, forward, reverse, "
           "shuffle:<seed>",
           order.data());
}

} // namespace

void emulator::readSettings() {
  settings = {Order::Together, 0, false, sysconf(_SC_PHYS_PAGES) * pageSize};
  readOrder(variable("SCONS_MLIR_EMULATOR_ORDER"));
  if (const char *bytes = variable("SCONS_MLIR_EMULATOR_MEMORY");
      *bytes && !readNumber(bytes, settings.memoryBytes))
    refuse(CUDA_ERROR_INVALID_VALUE, "SCONS_MLIR_EMULATOR_MEMORY is '%s', not a number of bytes",
           bytes);
  if (const char *path = variable("SCONS_MLIR_EMULATOR_COUNTS"); *path) {
    writeCountsAtExit(path);
    settings.watches = true;
  }
}
