// Explicit Euler steps whose right-hand side is a network.

#include "force.hpp"

#include <Kokkos_Timer.hpp>

#include <cmath>
#include <cstdio>

namespace {

constexpr int unknowns = 6;
constexpr double dt = 0.01;

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<double *[unknowns]>;

void simulate(const char *weights, int cells, int steps) {
  scons_mlir::force::Model force(weights);
  const Space space;
  const Kokkos::RangePolicy<Space> all_cells(space, 0, cells);
  const Field state("state", cells), rate("rate", cells);
  Kokkos::parallel_for(
      "start", all_cells, KOKKOS_LAMBDA(const int cell) {
        for (int n = 0; n < unknowns; ++n)
          state(cell, n) = std::sin(double(unknowns * cell + n));
      });
  space.fence();

  const Kokkos::Timer timer;
  for (int step = 0; step < steps; ++step) {
    force.forward(space, state, rate);
    Kokkos::parallel_for(
        "advance", all_cells, KOKKOS_LAMBDA(const int cell) {
          for (int n = 0; n < unknowns; ++n)
            state(cell, n) += dt * rate(cell, n);
        });
  }
  space.fence();
  const double seconds = timer.seconds();

  double energy = 0;
  Kokkos::parallel_reduce(
      "energy", all_cells,
      KOKKOS_LAMBDA(const int cell, double &sum) {
        for (int n = 0; n < unknowns; ++n)
          sum += state(cell, n) * state(cell, n);
      },
      energy);
  std::printf("energy %.17g\nstep %.4f ms\n", energy, 1e3 * seconds / steps);
}

} // namespace

int main(int argc, char **argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    if (argc != 4)
      throw std::invalid_argument("usage: timestep WEIGHTS CELLS STEPS");
    simulate(argv[1], std::stoi(argv[2]), std::stoi(argv[3]));
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
