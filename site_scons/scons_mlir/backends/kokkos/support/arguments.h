// Between the caller's Views, of any layout, and the row-major tensors that kernels take.

namespace {

template <class T> void hold(std::vector<Block> &owner, T *&pointer, const Block &block) {
  owner.push_back(block);
  pointer = place<T>(block.data(), 0);
}

/// In a shape: any size will do.
constexpr Index any_size = -1;

template <class Given>
void require_shape(const char *name, const Given &view, std::initializer_list<Index> shape) {
  unsigned axis = 0;
  bool fits = true;
  for (const Index size : shape) {
    fits &= size == any_size || size == Index(view.extent(axis));
    ++axis;
  }
  if (fits && (view.data() || view.size() == 0))
    return;
  if (fits)
    throw std::invalid_argument(std::string(name) + " is a View without memory");
  std::string wanted, found;
  axis = 0;
  for (const Index size : shape) {
    wanted += (axis ? "x" : "") + (size == any_size ? "?" : std::to_string(size));
    found += (axis ? "x" : "") + std::to_string(view.extent(axis));
    ++axis;
  }
  throw std::invalid_argument(std::string(name) + " must be " + wanted + ", not " + found);
}

/// Where a View has the element that comes at some position in row-major order.
struct Layout {
  Index sizes[8], strides[8], count = 1, span = 1;
  int rank = 0;

  template <class Given> explicit Layout(const Given &view) {
    for (int axis = 0; axis < int(Given::traits::rank); ++axis) {
      const Index size = view.extent(axis), stride = view.stride(axis);
      count *= size;
      span = count ? span + (size - 1) * stride : 0;
      if (size == 1)
        continue;
      if (rank && strides[rank - 1] == size * stride)
        sizes[rank - 1] *= size;
      else
        sizes[rank++] = size;
      strides[rank - 1] = stride;
    }
  }

  bool is_row_major() const { return count == 0 || rank == 0 || (rank == 1 && strides[0] == 1); }

  KOKKOS_INLINE_FUNCTION Index operator()(Index position) const {
    Index offset = 0;
    for (int axis = rank - 1; axis > 0; position /= sizes[axis--])
      offset += position % sizes[axis] * strides[axis];
    return rank ? offset + position * strides[0] : 0;
  }
};

/// The View's own memory if it is row-major, or else a copy. Entries never write to an input.
template <class T> T *gather(Context &context, const T *data, const Layout &layout) {
  // It takes a slot of the pool either way, so that the later buffers keep theirs.
  T *const copy = context.allocate<T>({layout.is_row_major() ? 0 : layout.count});
  if (layout.is_row_major())
    return const_cast<T *>(data);
  const View<const T> from(data, size_t(layout.span));
  const View<T> to(copy, size_t(layout.count));
  Kokkos::parallel_for(
      "scons_mlir::gather", Range(context.space, 0, layout.count),
      KOKKOS_LAMBDA(const Index i) { to(i) = from(layout(i)); });
  return copy;
}

template <class T> void scatter(Context &context, const T *result, T *data, const Layout &layout) {
  const View<const T> from(result, size_t(layout.count));
  const View<T> to(data, size_t(layout.span));
  Kokkos::parallel_for(
      "scons_mlir::scatter", Range(context.space, 0, layout.count),
      KOKKOS_LAMBDA(const Index i) { to(layout(i)) = from(i); });
}

template <class T> void store(Context &context, const T result, T *data) {
  const Cell<T> to(data);
  Kokkos::parallel_for(
      "scons_mlir::store", Range(context.space, 0, 1), KOKKOS_LAMBDA(Index) { to() = result; });
}

} // namespace
