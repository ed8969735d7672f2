// A main as people write it for upstream's lowering. It knows nothing of scons-mlir.
//
// Usage: llama WEIGHTS LOGITS ID...   Appends two greedy tokens, and saves the last call's logits.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

template <typename T, int rank> struct MemRef {
  T *allocated, *aligned;
  intptr_t offset, sizes[rank], strides[rank];
};

extern "C" void _mlir_ciface_forward(MemRef<float, 3> *, MemRef<float, 1> *, MemRef<int64_t, 2> *);

int main(int argc, char **argv) {
  std::vector<float> values(std::filesystem::file_size(argv[1]) / sizeof(float));
  std::ifstream(argv[1]).read(reinterpret_cast<char *>(values.data()), values.size() * 4);
  std::vector<int64_t> tokens(80);
  int count = argc - 3;
  std::transform(argv + 3, argv + argc, tokens.begin(), std::atoi);

  MemRef<float, 1> weights{values.data(), values.data(), 0, {intptr_t(values.size())}, {1}};
  MemRef<int64_t, 2> ids{tokens.data(), tokens.data(), 0, {1, 80}, {80, 1}};
  for (int step = 0; step < 2; ++step) {
    MemRef<float, 3> logits;
    _mlir_ciface_forward(&logits, &weights, &ids);
    const float *first = logits.aligned + logits.offset;
    const float *row = first + (count - 1) * logits.strides[1];
    tokens[count] = std::max_element(row, row + logits.sizes[2]) - row;
    std::printf("%ld\n", tokens[count++]);
    std::ofstream(argv[2]).write(reinterpret_cast<const char *>(first), logits.strides[0] * 4);
    std::free(logits.allocated);
  }
}
