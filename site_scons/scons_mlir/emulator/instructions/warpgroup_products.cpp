// wgmma. Each of a warpgroup's four warps computes its own 16 rows, and waits for no other.

#include "../driver/settings.h"
#include "../machine/watch.h"
#include "matrices.h"
#include "matrix_descriptors.h"

#include <string.h>

using namespace emulator;

namespace {

constexpr u32 warpsInGroup = 4, rowsOfWarp = 16, mostColumns = 256;

/// The positions of an instruction's sources. A is a descriptor, or four registers.
enum WarpgroupSource : u32 { DescriptorOfB, KeepsSums, StartOfA };

struct WarpgroupProduct {
  u32 columns;
  bool isAInRegisters, isATransposed, isBTransposed;
  float sign;
};

using Floats4 = float __attribute__((ext_vector_type(4)));
using Floats8 = float __attribute__((ext_vector_type(8)));

// The types of the factors. Each widens the elements of a chunk.

struct F16Factors {
  static constexpr u32 inChunk = 8;
  static Floats8 widen(Chunk chunk) {
    using Halves = _Float16 __attribute__((ext_vector_type(8)));
    return __builtin_convertvector(bitCast<Halves>(chunk), Floats8);
  }
};

struct Bf16Factors {
  static constexpr u32 inChunk = 8;
  static Floats8 widen(Chunk chunk) {
    using Halves = u16 __attribute__((ext_vector_type(8)));
    using Words = u32 __attribute__((ext_vector_type(8)));
    return bitCast<Floats8>(__builtin_convertvector(bitCast<Halves>(chunk), Words) << 16);
  }
};

struct Tf32Factors {
  static constexpr u32 inChunk = 4;
  static Floats4 widen(Chunk chunk) {
    using Words = u32 __attribute__((ext_vector_type(4)));
    return bitCast<Floats4>(bitCast<Words>(chunk) & ~u32(lowBits(13)));
  }
};

void requireWarpgroup(const Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWholeWarp(warp, instruction, lanes);
  if (roundUp(warp.number + 1, warpsInGroup) * warpSize > warp.block->launch->blockSize.count())
    raiseFault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION, "%s needs all 128 threads of a warpgroup",
               instruction.name);
}

/// Adds these lines of a matrix to what the product has read, and returns their chunks: two for
/// each line or, if it is transposed, one for each k of each eight lines.
const Chunk *readLines(const Warp &warp, PendingProduct &product, Slot descriptor, Range lines,
                       bool isTransposed) {
  const u64 *bits = warp.lanesOf<u64>(descriptor);
  for (u32 lane = 1; lane < warpSize; ++lane)
    if (bits[lane] != bits[0])
      raiseFault(warp, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "wgmma needs the same matrix descriptor in all lanes");
  const MatrixDescriptor matrix(bits[0]);
  const u32 before = product.offsets.size(), count = 2 * lines.size, first = lines.start;
  product.offsets.resize(before + count);
  product.chunks.resize(before + count);
  u32 *offsets = &product.offsets[before], highest = 0;
  for (u32 chunk = 0; chunk < count; ++chunk) {
    offsets[chunk] = isTransposed ? matrix.acrossLines(first / 8 + chunk / 16, chunk % 16)
                                  : matrix.alongK(first + chunk / 2, chunk % 2);
    highest = std::max(highest, offsets[chunk]);
  }
  const u32 size = roundUp(warp.block->launch->sharedBytes(), settings.watches ? 1 : 128);
  if (highest + sizeof(Chunk) > size)
    raiseFault(warp, 0, CUDA_ERROR_ILLEGAL_ADDRESS,
               "illegal access by wgmma at byte %u of shared memory, which has %u", highest, size);
  if (settings.watches)
    watchProductOperand(warp, product, matrix.start, {offsets, count});
  Chunk *chunks = &product.chunks[before];
  for (u32 chunk = 0; chunk < count; ++chunk)
    memcpy(chunks + chunk, warp.block->shared + offsets[chunk], sizeof(Chunk));
  return chunks;
}

/// Calls `put(line, k, value)` for each element of what `readLines` returns.
template <typename Factors>
void forElements(const Chunk *chunks, u32 lineCount, bool isTransposed, auto put) {
  for (u32 chunk = 0; chunk < 2 * lineCount; ++chunk) {
    const auto values = Factors::widen(chunks[chunk]);
    if (isTransposed)
      for (u32 element = 0; element < Factors::inChunk; ++element)
        put(chunk / 16 * 8 + element, chunk % 16, values[element]);
    else
      for (u32 element = 0; element < Factors::inChunk; ++element)
        put(chunk / 2, chunk % 2 * Factors::inChunk + element, values[element]);
  }
}

/// A's registers are as in mma, where four lanes hold one chunk of a row.
const Chunk *chunksOfRegisters(const Warp &warp, const Instruction &instruction, Chunk *chunks) {
  for (u32 word = 0; word < 4; ++word)
    for (u32 row = 0; row < 8; ++row)
      memcpy(&chunks[(word % 2 * 8 + row) * 2 + word / 2],
             warp.lanesOf(instruction.source(StartOfA + word)) + 4 * row, sizeof(Chunk));
  return chunks;
}

/// Register 4j + 2h + e of lane 4g + t holds row 8h + g and column 8j + 2t + e. The factors are
/// spread to match, so that the sums need no shuffle.
template <u32 depth> struct SpreadFactors {
  Floats4 a[depth][rowsOfWarp];         ///< The same for each t.
  Floats4 b[mostColumns / 8][2][depth]; ///< By j, e and k, and then t.

  /// For the two registers of this j and e. `upper` has h = 0.
  void addProducts(u32 j, u32 e, float *upper, float *lower) const {
    Floats8 sums[8];
    for (u32 part = 0; part < 8; ++part)
      memcpy(&sums[part], (part < 4 ? upper : lower) + part % 4 * 8, sizeof(Floats8));
    for (u32 k = 0; k < depth; ++k) {
      const Floats8 columns = b[j][e][k].xyzwxyzw, *rows = reinterpret_cast<const Floats8 *>(a[k]);
      for (u32 part = 0; part < 8; ++part)
        sums[part] = __builtin_elementwise_fma(rows[part], columns, sums[part]);
    }
    for (u32 part = 0; part < 8; ++part)
      memcpy((part < 4 ? upper : lower) + part % 4 * 8, &sums[part], sizeof(Floats8));
  }
};

void startSums(const Warp &warp, const Instruction &instruction, PendingProduct &product) {
  const u32 count = instruction.resultCount;
  const Slot *accumulators = &instruction.operands.back() - count; // before the mask
  const u32 *keeps = warp.lanesOf(instruction.source(KeepsSums));
  for (u32 position = 0; position < count; ++position) {
    const float *given = warp.products.lookThrough(warp.lanesOf(accumulators[position]));
    float *sums = &product.sums[position * warpSize];
    forLanes(allLanes, [&](u32 lane) { sums[lane] = keeps[lane] ? given[lane] : 0; });
  }
}

template <typename Factors>
void issueProduct(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWarpgroup(warp, instruction, lanes);
  const auto &form = *static_cast<const WarpgroupProduct *>(instruction.details.get());
  PendingProduct &product = warp.products.issue(warp, instruction.resultCount);

  alignas(64) SpreadFactors<2 * Factors::inChunk> spread;
  Chunk inRegisters[2 * rowsOfWarp];
  const Range rows = {warp.number % warpsInGroup * rowsOfWarp, rowsOfWarp};
  forElements<Factors>(form.isAInRegisters ? chunksOfRegisters(warp, instruction, inRegisters)
                                           : readLines(warp, product, instruction.source(StartOfA),
                                                       rows, form.isATransposed),
                       rowsOfWarp, form.isATransposed,
                       [&](u32 row, u32 k, float value) { spread.a[k][row] = form.sign * value; });
  forElements<Factors>(readLines(warp, product, instruction.source(DescriptorOfB),
                                 {0, form.columns}, form.isBTransposed),
                       form.columns, form.isBTransposed, [&](u32 column, u32 k, float value) {
                         Floats4 &four = spread.b[column / 8][column % 2][k];
                         reinterpret_cast<float *>(&four)[column % 8 / 2] = value;
                       });

  startSums(warp, instruction, product);
  const auto sumsOf = [&](u32 position) { return &product.sums[position * warpSize]; };
  for (u32 j = 0; j < form.columns / 8; ++j)
    for (u32 e = 0; e < 2; ++e)
      spread.addProducts(j, e, sumsOf(4 * j + e), sumsOf(4 * j + 2 + e));
  for (u32 position = 0; position < instruction.resultCount; ++position)
    warp.products.writePlaceholder(warp.lanesOf(instruction.operands[position]), position);
}

void fenceProducts(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWarpgroup(warp, instruction, lanes);
  warp.products.hasFence = true;
}

void commitProducts(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWarpgroup(warp, instruction, lanes);
  warp.products.commit();
}

void awaitProducts(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWarpgroup(warp, instruction, lanes);
  warp.products.await(warp, instruction.constant);
}

/// Whether an immediate is the second of the two values that it may have.
bool isSecondOf(Decoder &d, u32 position, i64 first, i64 second) {
  const i64 value = d.integer(position);
  if (value != first && value != second)
    d.refuse("a scale or a transposition is out of range in", "wgmma.mma_async");
  return value == second;
}

void decodeWarpgroupMultiply(Decoder &d) {
  d.require({"f32"});
  const Type type = d.takeType();
  const Handler run = type == types::f16    ? issueProduct<F16Factors>
                      : type == types::bf16 ? issueProduct<Bf16Factors>
                      : type == types::tf32 ? issueProduct<Tf32Factors>
                                            : nullptr;
  const std::vector<ptx::Operand> accumulators = d.itemsOf(0), a = d.itemsOf(1);
  WarpgroupProduct form = {u32(2 * accumulators.size()), a.size() == 4, false, false, 1};
  const u32 depth = 256 / type.bits, transpositions = depth == 16 ? 2 - form.isAInRegisters : 0;
  if (!run || d.takeType() != type || !form.columns || form.columns % 8 ||
      form.columns > mostColumns || d.operandCount() != 6 + transpositions ||
      !d.take("m64n" + std::to_string(form.columns) + "k" + std::to_string(depth)))
    d.refuse();
  form.sign = isSecondOf(d, 4, 1, -1) == isSecondOf(d, 5, 1, -1) ? 1 : -1;
  form.isATransposed = transpositions == 2 && isSecondOf(d, 6, 0, 1);
  form.isBTransposed = transpositions && isSecondOf(d, 5 + transpositions, 0, 1);

  if (settings.watches)
    d.emit(countTensorMultiplyAdds, {}, {}).constant = rowsOfWarp * form.columns * depth;
  Slots sources = {d.source(2, types::b64), d.source(3, types::pred)}, results;
  if (form.isAInRegisters)
    for (const ptx::Operand &item : a)
      sources.push_back(d.source(item, types::b32));
  else
    sources.push_back(d.source(1, types::b64));
  for (const ptx::Operand &item : accumulators) {
    sources.push_back(d.source(item, types::b32));
    results.push_back(d.temporary());
  }
  d.emit(run, results, sources);
  forWholeWarp(d, "wgmma.mma_async").details = std::make_shared<WarpgroupProduct>(form);
  writeFragment(d, types::f32, results);
}

} // namespace

bool emulator::decodeWarpgroupProduct(Decoder &d) {
  if (!d.is("wgmma"))
    return false;
  if (const ptx::Module &module = d.draft.module.source;
      module.capability != 90 || !module.isForOneCapability)
    d.refuse("only PTX with .target sm_90a may use", "wgmma");
  constexpr std::pair<const char *, Handler> steps[] = {{"wgmma.fence", fenceProducts},
                                                        {"wgmma.commit_group", commitProducts},
                                                        {"wgmma.wait_group", awaitProducts}};
  if (d.take("mma_async")) {
    decodeWarpgroupMultiply(d);
  } else {
    const auto [name, run] = steps[d.require({"fence", "commit_group", "wait_group"})];
    d.emit(run, {}, {}).constant = run == awaitProducts ? d.integer(0) : 0;
    forWholeWarp(d, name);
  }
  return true;
}
