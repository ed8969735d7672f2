#pragma once

#include <cpuid.h>
#include <cstdint>
#include <string>

namespace scons_mlir::host {

/// An extension of x86-64, and the bit by which CPUID reports it.
struct Feature {
  enum Register { Eax, Ebx, Ecx, Edx };
  /// The registers that the system must save for it, as bits of XCR0.
  enum State : uint32_t { None = 0, Avx = 0x6, Avx512 = 0xE6, Apx = 1 << 19 };

  std::string_view name; ///< LLVM's.
  uint32_t leaf, subleaf;
  Register word;
  int bit;
  State state = None;

  bool isPresent() const {
    uint32_t words[4], saved = 0;
    if (state) {
      constexpr int systemUsesXsave = 27;
      __cpuid(1, words[Eax], words[Ebx], words[Ecx], words[Edx]);
      if (words[Ecx] >> systemUsesXsave & 1)
        asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    }
    return (saved & state) == state &&
           __get_cpuid_count(leaf, subleaf, words + Eax, words + Ebx, words + Ecx, words + Edx) &&
           (words[word] >> bit & 1);
  }
};

/// Of these features, separated by spaces, those that this CPU lacks. Only those count that LLVM
/// uses unasked: a virtual machine often hides others, such as rdrnd, that no kernel has.
inline std::string missingFeatures(const char *wanted) {
  using enum Feature::Register;
  using enum Feature::State;
  constexpr uint32_t extended = 0x80000001;
  // clang-format off
  static constexpr Feature known[] = {
      {"sse3", 1, 0, Ecx, 0},                    {"ssse3", 1, 0, Ecx, 9},
      {"sse4.1", 1, 0, Ecx, 19},                 {"sse4.2", 1, 0, Ecx, 20},
      {"movbe", 1, 0, Ecx, 22},                  {"popcnt", 1, 0, Ecx, 23},
      {"avx", 1, 0, Ecx, 28, Avx},               {"f16c", 1, 0, Ecx, 29, Avx},
      {"fma", 1, 0, Ecx, 12, Avx},               {"avx2", 7, 0, Ebx, 5, Avx},
      {"bmi", 7, 0, Ebx, 3},                     {"bmi2", 7, 0, Ebx, 8},
      {"gfni", 7, 0, Ecx, 8},                    {"lzcnt", extended, 0, Ecx, 5},
      {"sse4a", extended, 0, Ecx, 6},            {"xop", extended, 0, Ecx, 11, Avx},
      {"fma4", extended, 0, Ecx, 16, Avx},       {"tbm", extended, 0, Ecx, 21},
      {"avx512f", 7, 0, Ebx, 16, Avx512},        {"avx512dq", 7, 0, Ebx, 17, Avx512},
      {"avx512ifma", 7, 0, Ebx, 21, Avx512},     {"avx512cd", 7, 0, Ebx, 28, Avx512},
      {"avx512bw", 7, 0, Ebx, 30, Avx512},       {"avx512vl", 7, 0, Ebx, 31, Avx512},
      {"avx512vbmi", 7, 0, Ecx, 1, Avx512},      {"avx512vbmi2", 7, 0, Ecx, 6, Avx512},
      {"avx512vnni", 7, 0, Ecx, 11, Avx512},     {"avx512bitalg", 7, 0, Ecx, 12, Avx512},
      {"avx512vpopcntdq", 7, 0, Ecx, 14, Avx512}, {"avx512fp16", 7, 0, Edx, 23, Avx512},
      {"avx512bf16", 7, 1, Eax, 5, Avx512},      {"avxvnni", 7, 1, Eax, 4, Avx},
      {"avxifma", 7, 1, Eax, 23, Avx},           {"avxvnniint8", 7, 1, Edx, 4, Avx},
      {"avxneconvert", 7, 1, Edx, 5, Avx},       {"avxvnniint16", 7, 1, Edx, 10, Avx},
      {"egpr", 7, 1, Edx, 21, Apx},
  };
  // clang-format on
  const std::string listed = " " + std::string(wanted) + " ";
  std::string missing;
  for (const Feature &feature : known)
    if (listed.find(" " + std::string(feature.name) + " ") != listed.npos && !feature.isPresent())
      missing.append(missing.empty() ? "" : ", ").append(feature.name);
  return missing;
}

} // namespace scons_mlir::host
