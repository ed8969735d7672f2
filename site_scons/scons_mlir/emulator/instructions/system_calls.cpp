// The functions that the driver gives every kernel: vprintf, malloc, free and __assertfail.

#include "../driver/memory.h"
#include "../machine/addresses.h"
#include "../machine/faults.h"
#include "instructions.h"

#include <stdio.h>
#include <string.h>

using namespace emulator;

namespace {

/// One thread's call. The result, if there is one, and each argument have a place in its frame.
struct SystemCall {
  Warp &warp;
  u32 lane;
  u64 frame;

  template <typename T> T read(u64 address) const {
    T value;
    memcpy(&value, locateToRead(warp, lane, address, sizeof value), sizeof value);
    return value;
  }

  template <typename T = u64> T parameter(u32 position) const {
    return read<T>(windowOf(Space::Local) + frame + position * frameAlignment);
  }

  template <typename T> void giveBack(T result) const {
    memcpy(warp.localMemory(lane) + frame, &result, sizeof result);
  }

  /// A fault does not unwind, so this lives outside the call.
  const char *readText(u64 address, std::string &text) const {
    text.clear();
    while (const char next = read<char>(address++))
      text += next;
    return text.c_str();
  }
};

thread_local std::string firstText, secondText;

/// printf's arguments lie in one buffer, each at its natural alignment.
struct Printer {
  const SystemCall &call;
  u64 address;
  int count = 0;

  template <typename T> T next() {
    ++count;
    address = roundUp(address, sizeof(T)) + sizeof(T);
    return call.read<T>(address - sizeof(T));
  }

  /// One conversion, such as "%5.2f". One that CUDA does not know is printed as it stands.
  void print(const char *conversion, char kind) {
    if (strchr("diouxX", kind) && strchr(conversion, 'l'))
      printf(conversion, next<long>());
    else if (strchr("diouxXc", kind))
      printf(conversion, next<int>());
    else if (strchr("eEfFgGaA", kind))
      printf(conversion, next<double>());
    else if (kind == 'p')
      printf(conversion, next<void *>());
    else if (kind != 's' || strchr(conversion, 'l'))
      fputs(kind == '%' ? "%" : conversion, stdout);
    else if (const u64 text = next<u64>())
      printf(conversion, call.readText(text, secondText));
    else
      printf(conversion, "(null)");
  }
};

void print(const SystemCall &call) {
  if (!call.parameter(1))
    return call.giveBack(-1);
  Printer printer = {call, call.parameter(2)};
  for (const char *format = call.readText(call.parameter(1), firstText); *format;) {
    const u64 length = *format == '%' ? strspn(format + 1, "#+- .*0123456789hl") + 2 : 0;
    if (!length || length > 32 || !format[length - 1]) {
      putchar(*format++);
      continue;
    }
    char conversion[32 * sizeof "-2147483648"], *end = conversion;
    for (const char *next = format + length; format != next; ++format) {
      const int number = *format == '*' ? printer.next<int>() : 0;
      if (*format != '*')
        *end++ = *format;
      else if (number < 0 && end[-1] == '.') // as if there were no precision
        --end;
      else
        end += sprintf(end, "%d", number);
    }
    *end = 0;
    printer.print(conversion, end[-1]);
  }
  call.giveBack(printer.count);
}

void allocate(const SystemCall &call) {
  char *bytes = allocateForKernels(call.parameter(1), 16, false);
  if (bytes)
    memset(bytes, poison, call.parameter(1));
  call.giveBack(bytes);
}

void release(const SystemCall &call) {
  if (const u64 address = call.parameter(0); address && !freeForKernels(address))
    raiseFault(call.warp, call.lane, CUDA_ERROR_ILLEGAL_ADDRESS,
               "it frees %#lx, which malloc did not give, or which is freed already", address);
  call.warp.block->forgetWindows();
}

void failAssertion(const SystemCall &call) {
  raiseFault(call.warp, call.lane, CUDA_ERROR_ASSERT, "assertion failed at %s:%u: %s",
             call.readText(call.parameter(1), firstText), call.parameter<u32>(2),
             call.readText(call.parameter(0), secondText));
}

template <void function(const SystemCall &)>
void forEachLane(Warp &warp, const Instruction &instruction, u32 lanes) {
  for (const u32 lane : Each{lanes})
    function({warp, lane, warp.lanesOf<u64>(instruction.source(0))[lane]});
}

} // namespace

Handler emulator::systemCallNamed(ptx::Name name) {
  return name == "vprintf"        ? forEachLane<print>
         : name == "malloc"       ? forEachLane<allocate>
         : name == "free"         ? forEachLane<release>
         : name == "__assertfail" ? forEachLane<failAssertion>
                                  : nullptr;
}
