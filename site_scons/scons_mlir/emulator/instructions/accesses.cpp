// ld and st, and the instructions that only order memory or advise caches.

#include "../driver/settings.h"
#include "../machine/watch.h"
#include "instructions.h"

#include <string.h>

using namespace emulator;

namespace {

template <typename T, u32 count> void load(Warp &warp, const Instruction &instruction, u32 lanes) {
  // Once the lanes' bytes are adjacent, vector shuffles deal them out, and best in whole words.
  constexpr u64 bytes = sizeof(T) * count;
  using Word = std::conditional_t<sizeof(T) < 4 && bytes >= 4, u32, T>;
  constexpr u32 packing = sizeof(Word) / sizeof(T);
  alignas(64) char gathered[warpSize * bytes];
  const char *adjacent = locateAdjacent(warp, instruction, lanes);
  if (!adjacent) {
    Places places;
    locate(warp, instruction, lanes, places);
    for (const u32 lane : Each{lanes})
      memcpy(gathered + lane * bytes, places.of[lane], bytes);
    adjacent = gathered;
  }
  LaneOf<T> *results[count];
  for (u32 item = 0; item < count; ++item)
    results[item] = warp.lanesOf<LaneOf<T>>(instruction.operands[item]);
  forLanes(lanes, [&](u64 lane) {
    Word words[count / packing];
    for (u32 word = 0; word < count / packing; ++word)
      words[word] = reinterpret_cast<const Word *>(adjacent)[lane * (count / packing) + word];
    for (u32 item = 0; item < count; ++item)
      results[item][lane] = T(words[item / packing] >> item % packing * 8 * sizeof(T));
  });
}

template <typename T, u32 count> void store(Warp &warp, const Instruction &instruction, u32 lanes) {
  Places places;
  locate(warp, instruction, lanes, places);
  const LaneOf<T> *sources[count];
  for (u32 item = 0; item < count; ++item)
    sources[item] = warp.lanesOf<LaneOf<T>>(instruction.source(1 + item));
  for (const u32 lane : Each{lanes})
    for (u32 item = 0; item < count; ++item)
      reinterpret_cast<T *>(places.of[lane])[item] = sources[item][lane];
}

template <typename T> void loadArgument(Warp &warp, const Instruction &instruction, u32 lanes) {
  T value;
  memcpy(&value, warp.block->launch->arguments + instruction.constant, sizeof value);
  LaneOf<T> *result = warp.lanesOf<LaneOf<T>>(instruction.operands[0]);
  forLanes(lanes, [&](u32 lane) { result[lane] = value; });
}

/// With one, a kernel may well order its accesses without a barrier.
void fence(Warp &, const Instruction &, u32) {
  __atomic_thread_fence(__ATOMIC_SEQ_CST);
  if (settings.watches)
    watchBarrier();
}

template <typename Make> Handler byBytes(u32 bytes, Make make) {
  return bytes == 1   ? make(u8())
         : bytes == 2 ? make(u16())
         : bytes == 4 ? make(u32())
                      : make(u64());
}

/// Arguments are read by every warp, and are the same for all lanes.
bool readsArgument(Decoder &d, Address address, Type type, Slot result) {
  const Kernel &kernel = d.draft.kernel;
  if (address.space != Space::Param || address.base != d.constant(0, true) ||
      !Range{0, kernel.parameterBytes}.contains(address.offset, type.bytes()))
    return false;
  const Handler run =
      byBytes(type.bytes(), []<typename T>(T) -> Handler { return loadArgument<T>; });
  d.emit(run, {result}, {}).constant = address.offset;
  if (!type.isWide())
    return true;
  d.last().origin = loadedOrigin; // unless it is a whole parameter, and not a field of one
  for (u32 position = 0; const Parameter &parameter : kernel.parameters) {
    if (parameter.offset == address.offset && parameter.bytes == sizeof(u64))
      d.last().origin = position;
    ++position;
  }
  return true;
}

void access(Decoder &d) {
  const bool isStore = d.is("st"), isStrong = takeAccessModifiers(d);
  const u32 count = 1 << (d.choose({"v2", "v4", "v8"}) + 1);
  const Address address = d.address(isStore ? 0 : 1, d.takeSpace());
  const Type type = d.takeType();
  const std::vector<ptx::Operand> items = d.itemsOf(isStore ? 1 : 0);
  if (items.size() != count || !type.bytes() || type == types::pred)
    d.refuse();
  Slots values;
  for (const ptx::Operand &item : items)
    values.push_back(isStore ? d.source(item, type) : d.temporary(type.isWide()));

  if (isStore || count > 1 || !readsArgument(d, address, type, values[0])) {
    const Handler run = byBytes(type.bytes(), [&]<typename T>(T) -> Handler {
      constexpr u32 most = sizeof(T) == 4 ? 8 : 4;
      if (isStore)
        return count == 1   ? store<T, 1>
               : count == 2 ? store<T, 2>
               : count == 4 ? store<T, 4>
                            : store<T, most>;
      return count == 1   ? load<T, 1>
             : count == 2 ? load<T, 2>
             : count == 4 ? load<T, 4>
                          : load<T, most>;
    });
    if (count == 8 && type.bytes() != 4)
      d.refuse();
    d.emitAccess(run, isStore ? Access::Store : Access::Load, address, type.bytes() * count,
                 isStore ? Slots{} : values, isStore ? values : Slots{});
    d.last().origin = type.width() >= 32 ? loadedOrigin : noOrigin;
    d.draft.kernel.sites.back().isStrong = isStrong;
    d.draft.kernel.sites.back().mayBeWidened = !isStore;
  }
  for (u32 item = 0; item < count && !isStore; ++item)
    d.assign(items[item], type, values[item], !type.isSigned());
}

} // namespace

bool emulator::takeAccessModifiers(Decoder &d) {
  d.ignore({"weak", "nc", "ca", "cg", "cs", "lu", "wb", "wt", "L1::", "L2::", "mmio", "cta",
            "cluster", "gpu", "sys"});
  const int order = d.choose({"relaxed", "volatile", "acquire", "release", "acq_rel"});
  const bool isStrong = order >= 0;
  d.draft.kernel.mayPoll |= d.take("cv") || isStrong;
  if (order >= 2)
    d.emit(fence, {}, {});
  return isStrong;
}

bool emulator::decodeAccess(Decoder &d) {
  if (d.isAny({"ld", "ldu", "st"})) {
    access(d);
  } else if (d.is("createpolicy")) {
    d.ignoreAll();
    d.assign(0, types::b64, d.constant(0, true));
  } else if (d.is("fence") && d.take("proxy") && d.take("async")) { // it orders no two threads
    if (d.takeSpace() != Space::Global && settings.watches)
      d.emit(watchProxyFence, {}, {});
    d.ignoreAll();
  } else if (d.isAny({"fence", "membar"})) {
    d.ignoreAll();
    d.emit(fence, {}, {});
    d.draft.kernel.mayPoll = true;
  } else if (d.isAny({"prefetch", "prefetchu", "applypriority", "discard"})) {
    d.ignoreAll();
  } else {
    return false;
  }
  return true;
}
