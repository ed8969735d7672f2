"""Runs executables on sparse matrices."""

import numpy as np
import scipy.io
import scipy.sparse


def random_matrix(rows, columns, density=0.3, seed=0):
    """Its first, last and every third row are empty."""
    random = np.random.default_rng(seed)
    dense = random.standard_normal((rows, columns)) * (random.random((rows, columns)) < density)
    dense[::3] = dense[-1:] = 0
    return scipy.sparse.coo_array(dense)


def input_options(folder, *inputs):
    """Each input is a sparse matrix, an array, or the bytes of a Matrix Market file."""
    options = []
    for position, value in enumerate(inputs):
        path = folder / f"input {position}.{'npy' if isinstance(value, np.ndarray) else 'mtx'}"
        if isinstance(value, bytes):
            path.write_bytes(value)
        else:
            (np.save if isinstance(value, np.ndarray) else scipy.io.mmwrite)(path, value)
        options += ["--input", path]
    return options


def call(executable, entry, *inputs):
    return executable(options=["--entry", entry, *input_options(executable.path.parent, *inputs)])
