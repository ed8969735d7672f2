"""Sparse inputs. Each becomes plain tensors, and each op on one a linalg op with loops inside.

Upstream's sparsifier writes the loops. As they sit in a linalg.generic, the later stages fuse,
bufferize, schedule and launch them like any other.
"""
