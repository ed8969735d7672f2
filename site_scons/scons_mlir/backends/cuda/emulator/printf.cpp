// A kernel's printf. Its arguments lie in one buffer, each at its natural alignment.

#include "memory.h"

#include <stdio.h>
#include <string.h>

using namespace emulator;

namespace {

struct Arguments {
  const char *buffer;
  u64 offset = 0;
  int count = 0;

  template <typename T> T next() {
    T value;
    offset = roundUp(offset, sizeof value);
    memcpy(&value, buffer + offset, sizeof value);
    offset += sizeof value;
    ++count;
    return value;
  }
};

/// Prints one conversion, such as "%5.2f". One that CUDA does not know is printed as it stands.
void printConversion(const char *conversion, char kind, Arguments &arguments) {
  if (strchr("diouxX", kind) && strchr(conversion, 'l'))
    printf(conversion, arguments.next<long>());
  else if (strchr("diouxXc", kind))
    printf(conversion, arguments.next<int>());
  else if (strchr("eEfFgGaA", kind))
    printf(conversion, arguments.next<double>());
  else if (strchr("sp", kind))
    printf(conversion, arguments.next<const char *>());
  else
    fputs(kind == '%' ? "%" : conversion, stdout);
}

} // namespace

int emulator::printFromKernel(const char *format, const char *buffer) {
  if (!format)
    return -1;
  Arguments arguments = {buffer};
  while (*format) {
    char conversion[32] = "";
    const u64 length = *format == '%' ? strspn(format + 1, "#+- .0123456789hl") + 2 : 0;
    if (length && length < sizeof conversion && format[length - 1]) {
      memcpy(conversion, format, length);
      printConversion(conversion, format[length - 1], arguments);
      format += length;
    } else {
      putchar(*format++);
    }
  }
  return arguments.count;
}
