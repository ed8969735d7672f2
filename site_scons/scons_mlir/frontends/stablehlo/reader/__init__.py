"""The program that reads StableHLO. It runs in JAX's interpreter, never in the build's.

Of scons_mlir it may import only modules that need nothing but JAX and Python's own library.
"""
