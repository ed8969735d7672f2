// Kernels as people write them in CUDA C++. test_cuda_cpp.py says what each must give.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void

constexpr unsigned allLanes = ~0u;

__device__ int threadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

KERNEL sum(const float *x, float *total, int count) {
  __shared__ float partial[32];
  float own = 0;
  for (int i = threadNumber(); i < count; i += gridDim.x * blockDim.x)
    own += x[i];
  for (int step = 16; step; step /= 2)
    own += __shfl_down_sync(allLanes, own, step);
  if (threadIdx.x % 32 == 0)
    partial[threadIdx.x / 32] = own;
  __syncthreads();
  if (threadIdx.x < blockDim.x / 32)
    atomicAdd(total, partial[threadIdx.x]);
}

KERNEL scan(long long *x) {
  extern __shared__ long long ends[];
  long long own = x[threadNumber()];
  for (int step = 1; step < 32; step *= 2)
    if (const long long before = __shfl_up_sync(allLanes, own, step); threadIdx.x % 32 >= step)
      own += before;
  if (threadIdx.x % 32 == 31)
    ends[threadIdx.x / 32] = own;
  __syncthreads();
  for (int warp = 0; warp < threadIdx.x / 32; ++warp)
    own += ends[warp];
  x[threadNumber()] = own;
}

KERNEL histogram(const uchar4 *bytes, unsigned *counts) {
  __shared__ unsigned near[256];
  near[threadIdx.x] = 0;
  __syncthreads();
  const uchar4 four = bytes[threadNumber()];
  atomicAdd(&near[four.x], 1), atomicAdd(&near[four.y], 1);
  atomicAdd(&near[four.z], 1), atomicAdd(&near[four.w], 1);
  __syncthreads();
  atomicAdd(&counts[threadIdx.x], near[threadIdx.x]);
}

KERNEL transpose(const double *from, double *to, int rows, int columns) {
  __shared__ double tile[16][17];
  const int row = blockIdx.y * 16, column = blockIdx.x * 16, x = threadIdx.x, y = threadIdx.y;
  if (row + y < rows && column + x < columns)
    tile[y][x] = from[(row + y) * columns + column + x];
  __syncthreads();
  if (column + y < columns && row + x < rows)
    to[(column + y) * rows + row + x] = tile[x][y];
}

KERNEL bitonicSort(short *keys) {
  __shared__ short near[256];
  const int self = threadIdx.x;
  near[self] = keys[self];
  for (int size = 2; size <= 256; size *= 2)
    for (int step = size / 2; step; step /= 2) {
      __syncthreads();
      const short own = near[self], other = near[self ^ step];
      __syncthreads();
      near[self] = !(self & size) == !(self & step) ? min(own, other) : max(own, other);
    }
  keys[self] = near[self];
}

KERNEL compact(const int *x, int *kept, int *count) {
  const bool keeps = x[threadNumber()] % 3 == 0;
  const unsigned keeping = __ballot_sync(allLanes, keeps), lane = threadIdx.x % 32;
  if (!keeps)
    return;
  const int leader = __ffs(keeping) - 1;
  int first;
  if (lane == leader)
    first = atomicAdd(count, __popc(keeping));
  kept[__shfl_sync(keeping, first, leader) + __popc(keeping & (1u << lane) - 1)] =
      x[threadNumber()];
}

KERNEL groups(const long long *keys, int *found) {
  const long long key = keys[threadIdx.x];
  const unsigned alike = __match_any_sync(allLanes, key);
  int *own = found + 4 * threadIdx.x, allAlike;
  own[0] = __reduce_add_sync(alike, threadIdx.x);
  own[1] = __syncthreads_count(key > 0);
  own[2] = __syncthreads_or(key == 2) + 2 * __syncthreads_and(key == 2);
  __match_all_sync(allLanes, key, &allAlike);
  own[3] = allAlike;
}

// The lanes of one warp take the lock in turn, which needs Volta's scheduling.
KERNEL locked(int *lock, volatile int *total) {
  while (atomicCAS(lock, 0, 1))
    ;
  __threadfence();
  *total = *total + threadNumber();
  __threadfence();
  atomicExch(lock, 0);
}

// Warp 0 makes the numbers, and warp 1 adds them up.
KERNEL pipeline(int *sums, int rounds) {
  __shared__ int slot[32];
  const int lane = threadIdx.x % 32;
  for (int round = 0; round < rounds; ++round)
    if (threadIdx.x < 32) {
      slot[lane] = round * lane;
      asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
    } else {
      asm volatile("bar.sync 1, 64;" ::: "memory");
      sums[lane] += slot[lane];
      asm volatile("bar.arrive 2, 64;" ::: "memory");
    }
}

// C = A B^T, for 16 rows of A and 8 of B.
KERNEL multiplyTiles(const half *a, const half *b, float *c, int depth) {
  __shared__ alignas(16) half near[24][16];
  const int lane = threadIdx.x;
  const auto shared = [](const void *place) { return unsigned(__cvta_generic_to_shared(place)); };
  float sums[4] = {};
  for (int k = 0; k < depth; k += 16) {
    for (int piece = lane; piece < 48; piece += 32) {
      const int row = piece / 2, column = piece % 2 * 8;
      const half *from = (row < 16 ? a + row * depth : b + (row - 16) * depth) + k + column;
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared(&near[row][column])),
                   "l"(from));
    }
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncwarp();
    unsigned x[4], y[2];
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                 : "r"(shared(&near[lane % 16][lane / 16 * 8])));
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                 : "=r"(y[0]), "=r"(y[1])
                 : "r"(shared(&near[16 + lane % 8][lane / 8 % 2 * 8])));
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
    __syncwarp();
  }
  for (int i = 0; i < 4; ++i)
    c[(lane / 4 + i / 2 * 8) * 8 + lane % 4 * 2 + i % 2] = sums[i];
}

// C = 2 (A B + C), where B is stored by columns.
template <typename Stored, typename Factor, typename Sum, int m, int n, int k>
__device__ void multiplyFragments(const Stored *a, const Stored *b, Sum *c, int depth) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, m, n, k, Factor, row_major> x;
  fragment<matrix_b, m, n, k, Factor, col_major> y;
  fragment<accumulator, m, n, k, Sum> sums;
  load_matrix_sync(sums, c, n, mem_row_major);
  for (int step = 0; step < depth; step += k) {
    load_matrix_sync(x, a + step, depth);
    load_matrix_sync(y, b + step, depth);
    mma_sync(sums, x, y, sums);
  }
  for (int i = 0; i < sums.num_elements; ++i)
    sums.x[i] = sums.x[i] + sums.x[i];
  store_matrix_sync(c, sums, n, mem_row_major);
}

#define WMMA(name, Stored, Factor, Sum, m, n, k)                                                   \
  KERNEL wmma_##name(const Stored *a, const Stored *b, Sum *c, int depth) {                        \
    multiplyFragments<Stored, Factor, Sum, m, n, k>(a, b, c, depth);                               \
  }
WMMA(f16, half, half, float, 16, 16, 16)
WMMA(f16_sums, half, half, half, 8, 32, 16)
WMMA(bf16, nv_bfloat16, nv_bfloat16, float, 32, 8, 16)
WMMA(tf32, float, nvcuda::wmma::precision::tf32, float, 16, 16, 8)
WMMA(s8, signed char, signed char, int, 16, 16, 16)
WMMA(f64, double, double, double, 8, 8, 4)

KERNEL halves(const half2 *x, half2 *out, half *total) {
  const half2 a = x[threadIdx.x], b = x[threadIdx.x + 1];
  out[threadIdx.x] = __hmul2(__hfma2(a, b, __hmax2(a, __hneg2(b))), __hgt2(a, b));
  atomicAdd(total, __habs(a.x));
}

KERNEL roundings(const float *x, const long long *n, float *out, unsigned char *small) {
  const int i = threadIdx.x;
  const float a = x[i], b = x[i + 1];
  const float all[] = {__fadd_rd(a, b),
                       __fmul_ru(a, b),
                       __fdiv_rz(a, b),
                       __fsqrt_ru(fabsf(a)),
                       __ll2float_rd(n[i]),
                       __double2float_ru(double(a) * b),
                       __half2float(__float2half_rz(a)),
                       __bfloat162float(__float2bfloat16_rz(a)),
                       float(__float2int_rd(a))};
  for (int row = 0; row < 9; ++row)
    out[row * blockDim.x + i] = all[row];
  small[i] = __nv_cvt_float_to_fp8(a, __NV_SATFINITE, __NV_E4M3);
}

KERNEL words(const unsigned *x, unsigned long long *out) {
  const unsigned a = x[threadIdx.x], b = x[threadIdx.x + 1];
  const unsigned long long wide = (unsigned long long)a << 32 | b;
  const unsigned __int128 square = (unsigned __int128)wide * wide + wide;
  const unsigned long long all[] = {__brev(a),
                                    __byte_perm(a, b, 0x5173),
                                    __funnelshift_r(a, b, 7),
                                    unsigned(__dp4a(int(a), int(b), 1)),
                                    __umulhi(a, b),
                                    __sad(a, b, 5),
                                    wide / (b | 1),
                                    (unsigned long long)(square >> 64)};
  for (int row = 0; row < 8; ++row)
    out[row * blockDim.x + threadIdx.x] = all[row];
}

struct Problem {
  int *results;
  char offset;
  double scale;
};

__constant__ int weights[2][3] = {{1, 2}, {4, 5, 6}};

__device__ __noinline__ int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
__device__ __noinline__ int weigh(int n) { return weights[n % 2][n % 3]; }
__device__ __noinline__ int countDigits(int n) {
  int counts[10] = {};
  for (int rest = n * 987654; rest; rest /= 10)
    ++counts[rest % 10];
  return counts[n % 10];
}
__device__ int (*const functions[])(int) = {fibonacci, weigh, countDigits};

KERNEL calls(Problem problem) {
  const int n = threadIdx.x;
  problem.results[n] = functions[n % 3](n / 3 + problem.offset) * problem.scale;
}

// Its pointer is an argument or a variable of the module, and its lock is in shared memory.
KERNEL lockedInShared(const int *given, int *total) {
  __shared__ int lock, sum;
  if (threadIdx.x == 0)
    lock = sum = 0;
  __syncthreads();
  const int *numbers = threadIdx.x % 2 ? given : weights[1];
  while (atomicCAS(&lock, 0, 1))
    __nanosleep(10);
  __threadfence_block();
  sum += numbers[threadIdx.x % 3];
  __threadfence_block();
  atomicExch(&lock, 0);
  __syncthreads();
  *total = sum;
}

KERNEL spin(int *flag, float *sign) {
  if (threadIdx.x == 63)
    *flag = __fns(0b101100, 0, 2);
  while (!*flag)
    __threadfence_block();
  sign[threadIdx.x] = copysignf(1, sign[threadIdx.x] / sign[threadIdx.x]);
}

// Each of these three is wrong.

KERNEL countTooEarly(int *counts) {
  __shared__ int count;
  atomicAdd(&count, 1);
  counts[threadIdx.x] = count;
}

KERNEL waitTooLate(int *numbers) {
  __shared__ int near[64];
  const unsigned place = __cvta_generic_to_shared(&near[threadIdx.x]);
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(place), "l"(numbers + threadIdx.x));
  __syncthreads();
  asm volatile("cp.async.wait_all;" ::: "memory");
  numbers[threadIdx.x] = near[63 - threadIdx.x];
}

KERNEL readTooFar(int *offsets) {
  __shared__ char first[64], second[64];
  first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
  __syncthreads();
  offsets[threadIdx.x] = first[offsets[threadIdx.x] + 1] + second[63 - threadIdx.x];
}

KERNEL greet(int count) {
  const char *names[] = {"zero", "one"};
  if (threadIdx.x < count)
    printf("%s:%*d|%c|%.1f\n", names[threadIdx.x], 3, -int(threadIdx.x), 'a' + threadIdx.x, 0.5f);
}
