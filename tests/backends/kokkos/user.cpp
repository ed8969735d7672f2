// A user's program around net.mlir. It prints what it sees, one fact on each line.

#include "net.hpp"

#include <iostream>

namespace {

using Space = Kokkos::DefaultExecutionSpace;
int allocations = 0, fences = 0;

template <class View> void print(const std::string &name, const View &view) {
  std::cout << name << ":";
  for (size_t i = 0; i < view.extent(0); ++i)
    for (size_t j = 0; j < view.extent(1); ++j)
      std::cout << " " << view(i, j);
  std::cout << "\n";
}

template <class Layout> void forward(scons_mlir::net::Model &model, const char *name, int batch) {
  const Kokkos::View<double *[7], Layout> wide("wide", batch);
  const Kokkos::View<double **, Layout> x("x", batch, 5), y("y", batch, 20);
  const auto slice = Kokkos::subview(wide, Kokkos::ALL, std::make_pair(1, 6));
  for (int i = 0; i < batch; ++i)
    for (int j = 0; j < 5; ++j)
      slice(i, j) = x(i, j) = (5 * i + j) / 16. - 1;
  allocations = fences = 0;
  if (std::string(name) == "slice")
    model.forward(Space(), slice, y);
  else
    model.forward(Space(), x, y);
  std::cout << name << " allocations: " << allocations << "\n" << name << " fences: " << fences;
  print(std::string("\n") + name, y);
}

void misuse(scons_mlir::net::Model &model, const char *name, int width, int results) try {
  model.forward(Space(), Kokkos::View<double **>("x", 3, width),
                Kokkos::View<double **>("y", results, 20));
} catch (const std::invalid_argument &error) {
  std::cout << name << ": " << error.what() << "\n";
}

void use(const char *checkpoint) {
  scons_mlir::net::Model model(checkpoint), other(checkpoint);
  forward<Kokkos::LayoutRight>(model, "first", 9);
  forward<Kokkos::LayoutRight>(model, "again", 9);
  misuse(model, "narrow", 4, 3);
  misuse(model, "short", 5, 2);
  forward<Kokkos::LayoutRight>(model, "smaller", 2);
  forward<Kokkos::LayoutRight>(model, "empty", 0);
  forward<Kokkos::LayoutLeft>(model, "left", 30);
  forward<Kokkos::LayoutRight>(model, "slice", 13);

  const Kokkos::View<float[4096]> ones("ones");
  const Kokkos::View<float> total("total");
  Kokkos::deep_copy(ones, 1);
  std::cout << "totals:";
  fences = 0;
  for (auto *each : {&model, &model, &other}) {
    each->tally(Space(), ones, total);
    std::cout << " " << total();
  }
  std::cout << "\ntally fences: " << fences << "\n";
  Space().fence();
  Kokkos::fence();
  std::cout << "own fences: " << fences << "\n";
}

} // namespace

// The link sends both kinds of fence here. Kokkos 3.4 tells no tool of them.
extern "C" void __wrap__ZN6Kokkos5fenceEv() { ++fences; }
extern "C" void __wrap__ZNK6Kokkos6OpenMP5fenceEv() { ++fences; }

int main(int argc, char **argv) {
  const Kokkos::ScopeGuard kokkos;
  Kokkos::Tools::Experimental::set_allocate_data_callback(
      [](Kokkos::Tools::SpaceHandle, const char *, const void *, uint64_t) { ++allocations; });
  std::cout.precision(17);
  try {
    use(argv[argc - 1]);
  } catch (const std::runtime_error &error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}
