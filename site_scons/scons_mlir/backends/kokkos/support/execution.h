// Where kernels run, and the memory that one call needs.

#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

// Before a loop whose iterations are independent. GCC would unroll a short one, and then vectorise
// the loop around it at half the speed. Other compilers need no help.
#if defined(_OPENMP) && defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define SCONS_MLIR_SIMD _Pragma("omp simd")
#else
#define SCONS_MLIR_SIMD
#endif

namespace {

using Index = int64_t;
using Space = Kokkos::DefaultExecutionSpace;
using Memory = Space::memory_space;
using Unmanaged = Kokkos::MemoryTraits<Kokkos::Unmanaged>;

/// A tensor, from its first element to its last. Kernels spell out its strides, so that they are
/// constants to the compiler.
template <class T> using View = Kokkos::View<T *, Memory, Unmanaged>;
template <class T> using HostView = Kokkos::View<T *, Kokkos::HostSpace, Unmanaged>;
template <class T> using Cell = Kokkos::View<T, Memory, Unmanaged>;
using Block = Kokkos::View<char *, Memory>;

using Range = Kokkos::RangePolicy<Space, Kokkos::IndexType<Index>>;
using Teams = Kokkos::TeamPolicy<Space>;
constexpr bool runs_on_host = std::is_same<Space, Kokkos::DefaultHostExecutionSpace>::value;
[[maybe_unused]] constexpr Index rows_of_a_team = runs_on_host ? 256 : 1;
template <unsigned rank>
using Grid =
    Kokkos::MDRangePolicy<Space, Kokkos::Rank<rank, Kokkos::Iterate::Right, Kokkos::Iterate::Right>,
                          Kokkos::IndexType<Index>>;

/// The body of several loops, as that of one. Neighbours differ in the last loop.
template <unsigned rank, class Body, class... Partial> struct Flattened {
  Kokkos::Array<Index, rank> sizes;
  Body body;

  KOKKOS_INLINE_FUNCTION void operator()(Index point, Partial &...partial) const {
    Index steps[rank];
    for (unsigned loop = rank - 1; loop > 0; point /= sizes[loop--])
      steps[loop] = point % sizes[loop];
    steps[0] = point;
    call(steps, std::make_index_sequence<rank>(), partial...);
  }

  template <size_t... loops>
  KOKKOS_INLINE_FUNCTION void call(const Index *steps, std::index_sequence<loops...>,
                                   Partial &...partial) const {
    body(steps[loops]..., partial...);
  }
};

/// A parallel_for over several loops, or with a reducer a parallel_reduce. On CUDA, releases of
/// Kokkos 3 and 4 skip or repeat the points of a large MDRangePolicy without an error.
template <unsigned rank, class Body, class... Reducer>
void parallel_grid(const char *label, const Space &space, const Kokkos::Array<Index, rank> &sizes,
                   const Body &body, const Reducer &...reducer) {
  const auto launch = [&](const auto &policy, const auto &functor) {
    if constexpr (sizeof...(Reducer) == 0)
      Kokkos::parallel_for(label, policy, functor);
    else
      Kokkos::parallel_reduce(label, policy, functor, reducer...);
  };
  if constexpr (runs_on_host) {
    launch(Grid<rank>(space, Kokkos::Array<Index, rank>{}, sizes), body);
  } else {
    Index count = 1;
    for (unsigned loop = 0; loop < rank; ++loop)
      count *= std::max<Index>(sizes[loop], 0);
    launch(Range(space, 0, count),
           Flattened<rank, Body, typename Reducer::value_type...>{sizes, body});
  }
}

inline void require(bool condition, const char *message) {
  if (!condition)
    throw std::invalid_argument(message);
}

inline int league(Index teams) {
  require(teams <= INT32_MAX, "a loop has more iterations than Kokkos has teams; split the input");
  return int(teams);
}

template <class T> T *place(char *arena, Index offset) {
  return reinterpret_cast<T *>(arena + offset);
}

inline Index span(std::initializer_list<Index> sizes, std::initializer_list<Index> strides) {
  Index last = 0;
  const Index *stride = strides.begin();
  for (const Index size : sizes) {
    if (size == 0)
      return 0;
    last += (size - 1) * *stride++;
  }
  return last + 1;
}

KOKKOS_INLINE_FUNCTION Index iterations(Index start, Index end, Index step) {
  return end > start ? (end - start + step - 1) / step : 0;
}

inline Block uninitialized(const std::string &label, size_t bytes) {
  return Block(Kokkos::view_alloc(Kokkos::WithoutInitializing, label), std::max<size_t>(bytes, 1));
}

/// The buffers whose sizes only a call knows. Each takes the first slot that is free, whatever its
/// size, so a call with smaller tensors finds every slot large enough.
class Pool {
public:
  char *take(size_t bytes) {
    auto slot = std::find_if(slots.begin(), slots.end(), [](const Slot &s) { return !s.taken; });
    if (slot == slots.end())
      slot = slots.emplace(slot);
    if (!slot->block.data() || slot->block.size() < bytes) {
      slot->block = Block(); // first, as the device may not hold both
      slot->block = uninitialized("scons_mlir::buffer", bytes);
    }
    slot->taken = true;
    return slot->block.data();
  }

  void give(const void *start) {
    for (Slot &slot : slots)
      slot.taken &= slot.block.data() != start;
  }

  void give_all() {
    for (Slot &slot : slots)
      slot.taken = false;
  }

private:
  struct Slot {
    Block block;
    bool taken = false;
  };
  std::vector<Slot> slots;
};

/// One call. All its work is queued on `space`, in order, so a released buffer can be taken at
/// once.
class Context {
public:
  Context(const Space &space, Pool &pool) : space(space), pool(pool) { pool.give_all(); }

  template <class T> T *allocate(std::initializer_list<Index> sizes) {
    Index bytes = sizeof(T);
    for (const Index size : sizes) {
      require(
          size >= 0 && (size == 0 || bytes <= (Index(1) << 48) / size),
          "a tensor's size came out negative or too large; check the inputs' shapes and values");
      bytes *= size;
    }
    return reinterpret_cast<T *>(pool.take(bytes));
  }

  void release(const void *start) { pool.give(start); }

  /// For an element that decides what the host does next.
  template <class T> T wait_and_read(const T *element) {
    T value;
    Kokkos::deep_copy(space, HostView<char>(reinterpret_cast<char *>(&value), sizeof value),
                      View<const char>(reinterpret_cast<const char *>(element), sizeof value));
    space.fence();
    return value;
  }

  const Space space;

private:
  Pool &pool;
};

/// Copies constants to the device. If `data` is shorter than `bytes`, it is repeated.
inline Block upload(const std::string &label, size_t bytes, const char *data, size_t given) {
  const Block block = uninitialized(label, bytes);
  std::string repeated;
  while (given < bytes && repeated.size() < bytes)
    repeated.append(data, given);
  Kokkos::deep_copy(View<char>(block.data(), bytes),
                    HostView<const char>(given < bytes ? repeated.data() : data, bytes));
  return block;
}

} // namespace
