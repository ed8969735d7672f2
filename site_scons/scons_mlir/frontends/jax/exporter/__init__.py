"""The program that exports a JAX function. `stablehlo/reader/launch.py` starts it.

`tracing` and what it imports also run in users' own interpreters.
"""
