// Tensor cores and what feeds them, as the PTX manual defines them. In its terms, a lane belongs to
// group `lane / 4` and has place `lane % 4` within it.
#pragma once

/// All 32 lanes must run the same form of these instructions.
[[gnu::always_inline]] inline Thread *meetWholeWarp(Stop stop, u32 form) {
  Thread *self = waitFor(Request::of(stop, allLanes), form);
  if (self->warp->liveLanes != allLanes)
    faultInstruction("mma.sync and ldmatrix need all 32 lanes of a warp, and some have exited");
  if (self->warp->exchanged[0] != form)
    faultInstruction("the lanes of a warp run different forms of mma.sync or ldmatrix");
  return self;
}

// mma.sync

enum class Format : u32 { F16, BF16, TF32, F32 };

constexpr u32 perRegister(Format format) { return format <= Format::BF16 ? 2 : 1; }

/// The first element of a register is in its low bits.
template <Format format> [[gnu::always_inline]] inline float element(const u32 *registers, u32 n) {
  const u32 word = registers[n / perRegister(format)];
  const unsigned short half = word >> n % 2 * 16;
  if (format == Format::F16)
    return __builtin_bit_cast(_Float16, half);
  if (format == Format::BF16)
    return __builtin_bit_cast(float, u32(half) << 16);
  return __builtin_bit_cast(float, format == Format::TF32 ? word & ~0x1fffu : word);
}

/// D = A × B + C, where A is 16 × k, B is k × 8, and `operands` are the registers of A, B and C.
///
/// Each register of A or B holds neighbours along k, and a group's four lanes hold one `span` of k.
/// A's registers alternate between the group's row and the row 8 further down.
template <Format input, u32 k, Format sum> void multiply(u32 *d, const u32 *operands) {
  constexpr u32 packed = perRegister(input), span = 4 * packed, spans = k / span;
  const u32 *a = operands, *b = a + 2 * spans, *c = b + spans;
  const u32 lane = currentThread->lane, group = lane / 4, place = lane % 4;
  Warp &warp = *currentThread->warp;
  Factors &factors = warp.factors[warp.factorsInUse[lane] ^= 1];
  for (u32 s = 0; s < spans; ++s)
    for (u32 n = 0; n < packed; ++n) {
      const u32 depth = s * span + place * packed + n;
      factors.rows[group][depth] = element<input>(a + 2 * s, n);
      factors.rows[group + 8][depth] = element<input>(a + 2 * s + 1, n);
      factors.columns[group][depth] = element<input>(b + s, n);
    }
  meetWholeWarp(Stop::Multiply, k << 16 | u32(input) << 8 | u32(sum));

  for (u32 n = 0; n < 4; ++n) {
    const float *row = factors.rows[group + n / 2 * 8];
    const float *column = factors.columns[2 * place + n % 2];
    float total = element<sum>(c, n);
    for (u32 depth = 0; depth < k; ++depth) {
#pragma clang fp reassociate(on) // PTX leaves the order open
      total += row[depth] * column[depth];
    }
    if (sum == Format::F32) {
      __builtin_memcpy(d + n, &total, sizeof total);
    } else {
      const _Float16 rounded = total;
      __builtin_memcpy(reinterpret_cast<_Float16 *>(d) + n, &rounded, sizeof rounded);
    }
  }
}

#define MMA(k, types, input, sum)                                                                  \
  extern "C" [[gnu::noinline]] void nvvm_mma_m16n8k##k##_row_col_##types##_into(                   \
      u32 *d, const u32 *operands) {                                                               \
    multiply<Format::input, k, Format::sum>(d, operands);                                          \
  }

MMA(8, f16_f16, F16, F16)
MMA(8, f32_f32, F16, F32)
MMA(8, bf16, BF16, F32)
MMA(16, f16_f16, F16, F16)
MMA(16, f32_f32, F16, F32)
MMA(16, bf16, BF16, F32)
MMA(4, tf32, TF32, F32)
MMA(8, tf32, TF32, F32)

/// cvt.rna.tf32.f32: to the nearest, and away from zero in a tie.
INLINED u32 nvvm_f2tf32_rna(float x) {
  const u32 bits = __builtin_bit_cast(u32, x);
  return __builtin_isnan(x) ? 0x7fffe000 : (bits + 0x1000) & ~0x1fffu;
}

// ldmatrix

/// Lanes 8m to 8m + 7 point to the rows of matrix m. Each lane gets two neighbours of its group's
/// row of each matrix, or of its group's column.
template <u32 count, bool transposed>
[[gnu::noinline]] void loadMatrices(u32 *registers, const char *row) {
  const Thread *self = meetWholeWarp(Stop::LoadMatrix, 2 * count + transposed);
  const u32 lane = self->lane, group = lane / 4, place = lane % 4;
  auto &rows = self->warp->matrixRows;
  if (lane < 8 * count) {
    if (u64(row) % sizeof rows[0])
      faultMisaligned(u64(row), sizeof rows[0]);
    __builtin_memcpy(rows[lane], row, sizeof rows[0]);
  }
  waitFor(Request::of(Stop::LoadMatrix, allLanes), 0);
  for (u32 matrix = 0; matrix < count; ++matrix) {
    const auto at = [&](u32 n) -> u32 {
      return transposed ? rows[8 * matrix + n][group] : rows[8 * matrix + group][n];
    };
    registers[matrix] = at(2 * place) | at(2 * place + 1) << 16;
  }
}

#define LOAD_MATRICES(type, transposed)                                                            \
  INLINED u32 nvvm_ldmatrix_sync_aligned_m8n8_x1_##type(const char *row) {                         \
    u32 only;                                                                                      \
    loadMatrices<1, transposed>(&only, row);                                                       \
    return only;                                                                                   \
  }                                                                                                \
  INLINED void nvvm_ldmatrix_sync_aligned_m8n8_x2_##type##_into(u32 *result, const char *row) {    \
    loadMatrices<2, transposed>(result, row);                                                      \
  }                                                                                                \
  INLINED void nvvm_ldmatrix_sync_aligned_m8n8_x4_##type##_into(u32 *result, const char *row) {    \
    loadMatrices<4, transposed>(result, row);                                                      \
  }

LOAD_MATRICES(b16, false)
LOAD_MATRICES(trans_b16, true)

// cp.async

#define COPY(cache, size)                                                                          \
  INLINED void nvvm_cp_async_##cache##_shared_global_##size(char *to, const char *from) {          \
    startCopy(to, from, size, size);                                                               \
  }                                                                                                \
  INLINED void nvvm_cp_async_##cache##_shared_global_##size##_s(char *to, const char *from,        \
                                                                u32 sourceSize) {                  \
    startCopy(to, from, size, sourceSize);                                                         \
  }

COPY(ca, 4)
COPY(ca, 8)
COPY(ca, 16)
COPY(cg, 16)

INLINED void nvvm_cp_async_commit_group() { commitCopies(); }
INLINED void nvvm_cp_async_wait_group(u32 groupsLeft) { awaitCopies(groupsLeft); }
INLINED void nvvm_cp_async_wait_all() {
  commitCopies();
  awaitCopies(0);
}
