// mma.sync and wmma.mma. Floats are summed in f32, or in f64, which holds integers' sums exactly
// too.

#include "../driver/settings.h"
#include "../machine/watch.h"
#include "matrices.h"
#include "rounding.h"

#include <algorithm>

using namespace emulator;

namespace {

/// The largest matrix of any shape: A of m16n8k64.
constexpr u32 mostElements = 1024;

struct Product {
  Shape shape;
  Layout a, b, c;
};

template <typename T, u32 n> void multiply(Warp &warp, const Instruction &instruction, u32 lanes) {
  requireWholeWarp(warp, instruction, lanes);
  const Product &product = *static_cast<const Product *>(instruction.details.get());
  alignas(64) T a[mostElements], b[mostElements], c[mostElements];
  const Slot *source = &instruction.operands[instruction.resultCount];
  for (const auto &[layout, matrix] : {std::pair{&product.a, +a}, {&product.b, b}, {&product.c, c}})
    for (auto position = layout->begin(); position != layout->end();) {
      const LaneOf<T> *elements = warp.lanesOf<LaneOf<T>>(*source++);
      for (u32 lane = 0; lane < warpSize; ++lane)
        matrix[*position++] = fromLane<T>(elements[lane]);
    }
  using Row = T __attribute__((ext_vector_type(n), aligned(32)));
  const u32 m = product.shape.m, k = product.shape.k;
  for (u32 step = 0; step < k; ++step)
    for (u32 row = 0; row < m; ++row) {
      Row &sums = reinterpret_cast<Row *>(c)[row];
      sums =
          __builtin_elementwise_fma(Row(a[row * k + step]), reinterpret_cast<Row *>(b)[step], sums);
    }
  auto position = product.c.begin();
  for (u32 result = 0; result < instruction.resultCount; ++result) {
    LaneOf<T> *elements = warp.lanesOf<LaneOf<T>>(instruction.operands[result]);
    for (u32 lane = 0; lane < warpSize; ++lane)
      elements[lane] = toLane(c[*position++]);
  }
}

/// The layouts of mma. Each group of four lanes has a row of A and of C, and a column of B.
Product mmaProduct(Shape shape, u32 packing) {
  Product product = {shape, {}, {}, {}};
  const u32 rowHalves = shape.m / 8;
  const auto fill = [](Layout &layout, u32 size, auto positionOf) {
    for (u32 next = 0; next < size; ++next)
      layout.push_back(positionOf(next / warpSize, next % warpSize / 4, next % 4));
  };
  const auto depthOf = [&](u32 step, u32 element, u32 member) {
    return (step * 4 + member) * packing + element % packing;
  };
  fill(product.a, shape.m * shape.k, [&](u32 element, u32 group, u32 member) {
    const u32 word = element / packing;
    return (group + word % rowHalves * 8) * shape.k + depthOf(word / rowHalves, element, member);
  });
  fill(product.b, shape.k * shape.n, [&](u32 element, u32 group, u32 member) {
    return depthOf(element / packing, element, member) * shape.n + group;
  });
  fill(product.c, shape.m * shape.n, [&](u32 element, u32 group, u32 member) {
    return (group + element / 2 * 8) * shape.n + member * 2 + element % 2;
  });
  return product;
}

Slots readNumbers(Decoder &d, u32 position, Type type) {
  Slots elements = readFragment(d, position, type);
  for (Slot &element : elements)
    element = type.isFloat()
                  ? widened(d, element, type)
                  : d.compute([](i32 a) { return double(a); }, extended(d, element, type));
  return elements;
}

Slot asResult(Decoder &d, Slot number, Type type, bool saturates) {
  if (type.isFloat())
    return narrowed(d, number, type);
  return saturates
             ? d.compute([](double a) { return i32(std::clamp(a, -0x1p31, 0x1p31 - 1)); }, number)
             : d.compute([](double a) { return u32(i64(a)); }, number);
}

void decodeProduct(Decoder &d, bool isWmma) {
  constexpr Shape shapes[] = {{8, 8, 4},  {8, 8, 16},  {8, 8, 32},  {16, 8, 4},
                              {16, 8, 8}, {16, 8, 16}, {16, 8, 32}, {16, 8, 64}};
  const Shape shape = isWmma ? takeWmmaShape(d)
                             : shapes[d.require({"m8n8k4", "m8n8k16", "m8n8k32", "m16n8k4",
                                                 "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})];
  const bool hasRows = d.require({"row", "col"}) == 0, hasColumns = d.require({"row", "col"}) == 1;
  const Type dType = d.takeType(), second = d.takeType();
  const bool namesFactors = d.hasType(); // wmma does not, where they are f16
  const Type aType = namesFactors ? second : types::f16,
             bType = namesFactors ? d.takeType() : aType;
  const Type cType = namesFactors ? d.takeType() : second;
  const bool saturates = !dType.isFloat() && d.take("satfinite"),
             isWide = !dType.isFloat() || dType.isWide();
  d.ignore({"rn"});

  if (settings.watches)
    d.emit(countTensorMultiplyAdds, {}, {}).constant = shape.m * shape.n * shape.k;

  const Slots a = readNumbers(d, 1, aType), b = readNumbers(d, 2, bType),
              c = readNumbers(d, 3, cType);
  const Product product = isWmma ? Product{shape, wmmaLayout(shape.m * shape.k, a.size()),
                                           wmmaLayout(shape.k * shape.n, b.size()),
                                           wmmaLayout(shape.m * shape.n, c.size())}
                                 : mmaProduct(shape, packingOf(aType));
  const auto fits = [](const Slots &elements, const Layout &layout, u32 size) {
    return layout.size() == elements.size() * warpSize && layout.size() >= size;
  };
  const bool isKnown =
      fits(a, product.a, shape.m * shape.k) && fits(b, product.b, shape.k * shape.n) &&
      fits(c, product.c, shape.m * shape.n) && d.itemsOf(0).size() * packingOf(dType) == c.size();
  Slots sources = a;
  for (const Slots *more : {&b, &c})
    sources.insert(sources.end(), more->begin(), more->end());
  if (!isKnown || (!isWmma && !(hasRows && hasColumns)) ||
      std::ranges::any_of(sources, [&](Slot slot) { return d.isWide(slot) != isWide; }))
    d.refuse();

  Slots results(c.size());
  std::ranges::generate(results, [&] { return d.temporary(isWide); });
  const auto handlerFor = [&]<typename T>(T) -> Handler {
    return shape.n == 8 ? multiply<T, 8> : shape.n == 16 ? multiply<T, 16> : multiply<T, 32>;
  };
  d.emit(isWide ? handlerFor(double()) : handlerFor(float()), results, sources);
  forWholeWarp(d, isWmma ? "wmma.mma" : "mma.sync").details = std::make_shared<Product>(product);
  for (Slot &result : results)
    result = asResult(d, result, dType, saturates);
  writeFragment(d, dType, results);
}

} // namespace

bool emulator::decodeMatrixProduct(Decoder &d) {
  if (!d.is("mma") && !(d.is("wmma") && d.take("mma")))
    return false;
  decodeProduct(d, d.is("wmma"));
  return true;
}
