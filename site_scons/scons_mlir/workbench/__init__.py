"""Measuring and tuning kernels: `bench`, `tune` and `scons-mlir problem`."""
