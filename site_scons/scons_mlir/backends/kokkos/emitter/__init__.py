"""Writes scf, memref, arith and math ops as Kokkos C++, on top of the headers in support/."""
