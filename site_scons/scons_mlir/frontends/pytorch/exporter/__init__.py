"""The program that exports a PyTorch model. It runs in another interpreter, never in the build's.

That one has no scons_mlir, so imports here are relative and stay inside this folder. `tracing` and
what it imports also run in users' own interpreters: they need only PyTorch, and Python 3.10.
"""
