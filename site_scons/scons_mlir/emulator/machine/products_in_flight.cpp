#include "../driver/settings.h"
#include "faults.h"
#include "watch.h"

#include <algorithm>
#include <string.h>
#include <utility>

using namespace emulator;

namespace {

constexpr u32 positionBits = 7, serialBits = 14, payloadBits = positionBits + serialBits;
constexpr u32 signallingNan = 0x7fa00000;

/// Lanes differ, so that a program's own integers are not taken for a placeholder.
u32 placeholderIn(u32 lane, u32 payload) {
  return signallingNan | ((payload ^ lane * 0x9e3779b9) & lowBits(payloadBits));
}

void checkUnchanged(const Warp &warp, const PendingProduct &product) {
  for (u32 chunk = 0; const u32 offset : product.offsets)
    if (memcmp(warp.block->shared + offset, &product.chunks[chunk++], sizeof(Chunk)))
      raiseFault(warp, 0, CUDA_ERROR_LAUNCH_FAILED,
                 "missing wait: the 16 bytes at byte %u of shared memory have changed while a "
                 "wgmma was reading them",
                 offset);
}

} // namespace

void ProductsInFlight::reset() {
  hasFence = false;
  firstSerial += std::exchange(count, 0);
}

PendingProduct &ProductsInFlight::issue(const Warp &warp, u32 registerCount) {
  if (!hasFence)
    raiseFault(warp, 0, CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "the first wgmma.mma_async needs a wgmma.fence before it");
  if (count == 1 << serialBits)
    raiseFault(warp, 0, CUDA_ERROR_LAUNCH_FAILED,
               "the emulator cannot keep more than %u wgmma in flight", count);
  if (count == products.size())
    products.emplace_back();
  PendingProduct &product = products[count++];
  product.group = committedGroups;
  product.sums.resize(registerCount * warpSize);
  product.offsets.clear();
  product.chunks.clear();
  return product;
}

/// Empty, unless the words are a placeholder of one of the first so many products.
ProductsInFlight::Held ProductsInFlight::heldBy(const u32 *words, u32 stride,
                                                u32 productCount) const {
  const u32 payload = words[0] ^ signallingNan, position = payload & lowBits(positionBits);
  const u32 number = ((payload >> positionBits) - firstSerial) & lowBits(serialBits);
  if (payload >> payloadBits || number >= productCount ||
      position * warpSize >= products[number].sums.size())
    return {};
  u32 differences = 0;
  for (u32 lane = 0; lane < warpSize; ++lane)
    differences |= words[lane * stride] ^ placeholderIn(lane, payload);
  return differences ? Held{}
                     : Held{&products[number], &products[number].sums[position * warpSize]};
}

const float *ProductsInFlight::lookThrough(const u32 *accumulator) const {
  const auto [product, sums] = heldBy(accumulator, 1, count - 1);
  const bool isChained = product && product->sums.size() == products[count - 1].sums.size();
  return isChained ? sums : reinterpret_cast<const float *>(accumulator); // one shape keeps order
}

void ProductsInFlight::writePlaceholder(u32 *accumulator, u32 position) const {
  const u32 payload = (firstSerial + count - 1) << positionBits | position;
  forLanes(allLanes, [&](u32 lane) { accumulator[lane] = placeholderIn(lane, payload); });
}

void ProductsInFlight::await(Warp &warp, u64 groupsLeft) {
  u32 done = 0;
  for (; done < count && committedGroups - products[done].group > groupsLeft; ++done) {
    checkUnchanged(warp, products[done]);
    if (settings.watches)
      watchProductEnd(warp, products[done]);
  }
  if (!done)
    return;
  for (const Register &variable : warp.block->launch->kernel.variables) {
    const u32 stride = 1 + variable.isWide; // LLVM may keep a pair of floats in one register
    for (u32 half = 0; half < stride; ++half) {
      u32 *words = warp.lanesOf(variable.slot) + half;
      if (const float *sums = heldBy(words, stride, done).sums)
        for (u32 lane = 0; lane < warpSize; ++lane)
          words[lane * stride] = bitCast<u32>(sums[lane]);
    }
  }
  std::rotate(products.begin(), products.begin() + done, products.begin() + count);
  count -= done;
  firstSerial += done;
}
