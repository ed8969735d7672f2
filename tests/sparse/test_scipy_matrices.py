import ctypes
import importlib.util
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from sparse_support import random_matrix


@pytest.fixture(scope="module")
def module(sparse_project):
    model = Path(__file__).with_name("encodings.mlir")
    sparse_project.scons(f"model={model}", "target=cpu", "module")
    path = sparse_project.root / "build/encodings.mlir/cpu/encodings_model.py"
    spec = importlib.util.spec_from_file_location("sparse_encodings", path)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


@pytest.mark.parametrize("entry", ["csr", "csc", "dcsr", "coo"])
def test_any_format_serves_any_encoding(module, entry):
    x, y = np.linspace(0, 1, 200), np.ones(30)
    for a in (random_matrix(30, 200), random_matrix(30, 200, 0)):
        for given in (a, a.tocsr(), a.tocsc(), a.tolil(), a.tobsr(), scipy.sparse.csr_matrix(a)):
            assert_allclose(getattr(module, entry)(given, x, y), y + a @ x)


def test_duplicates_add_up_and_the_matrix_stays(module):
    a = scipy.sparse.csr_array(([1, 2, 4], [5, 0, 5], [0, 3, 3, 3, 3, 3, 3]), (6, 6), "f4")
    assert_allclose(module.sums(a, a)[0], 2 * a.toarray())
    assert list(a.indices) == [5, 0, 5]


def test_bad_matrices_are_refused(module):
    a, x = scipy.sparse.eye_array(300, format="csr"), np.ones(300)
    with pytest.raises(TypeError, match=r"must be a scipy\.sparse matrix"):
        module.csr(a.toarray(), x, x)
    with pytest.raises(TypeError, match="must be float64, not float32"):
        module.csr(a.astype("f4"), x, x)
    with pytest.raises(ValueError, match=r"must have the shape \(6, 6\)"):
        module.sums(a, a)
    with pytest.raises(ValueError, match="too large"):
        module.dcsr(a, x, x)
    a.indices[7] = 10**9
    with pytest.raises(ValueError, match="damaged"):
        module.csc(a, x, x)


@pytest.mark.parametrize(("entry", "dtype"), [("csr", "i8"), ("csc", "i4")])
@pytest.mark.parametrize(
    ("positions", "coordinates", "message"),
    [
        ([0, 1, 2], [0, 2], b"outside its shape"),
        ([0, 1, 2], [-1, 2**31 - 1], b"outside its shape"),
        ([0, 1, 3], [0, 1], b"positions"),
        ([2, 0, 2], [0, 1], b"positions"),
    ],
)
def test_a_c_caller_s_bad_indices_are_errors(module, entry, dtype, positions, coordinates, message):
    library = ctypes.CDLL(str(Path(module.__file__).with_name("libencodings.so")))
    model, size, result = ctypes.c_void_p(), ctypes.c_int64(), ctypes.POINTER(ctypes.c_double)()
    assert library.encodings_open(ctypes.byref(model), None) == 0
    arrays = [np.array(positions, dtype), np.array(coordinates, dtype), np.ones(2)]
    arrays += [np.array([3.0, 4.0]), np.zeros(2)]
    passed = [part for array in arrays for part in (array.ctypes, ctypes.c_int64(len(array)))]
    outputs, two = [*map(ctypes.byref, (result, size))], ctypes.c_int64(2)
    multiply = getattr(library, f"encodings_{entry}")
    assert multiply(model, two, two, *passed, *outputs) != 0
    library.encodings_error.restype = ctypes.c_char_p
    assert message in library.encodings_error()

    arrays[0][:], arrays[1][:] = [0, 1, 2], [0, 1]
    assert multiply(model, two, two, *passed, *outputs) == 0
    assert result[:2] == [3, 4]
    library.encodings_free(result)
    library.encodings_close(model)


def call_from_c(module, entry, *inputs, outputs):
    """Returns the error, if there is one. An array is followed by its size."""
    library = ctypes.CDLL(str(Path(module.__file__).with_name("libencodings.so")))
    library.encodings_error.restype = ctypes.c_char_p
    model, passed = ctypes.c_void_p(), []
    assert library.encodings_open(ctypes.byref(model), None) == 0
    for each in inputs:
        is_size = isinstance(each, int)
        passed += [ctypes.c_int64(each)] if is_size else [each.ctypes, ctypes.c_int64(len(each))]
    status = getattr(library, f"encodings_{entry}")(model, *passed, *outputs)
    library.encodings_close(model)
    return library.encodings_error().decode() if status else None


@pytest.mark.parametrize(
    ("columns", "rows", "is_good"),
    [
        ([1, 4, 0], [0, 5], True),
        ([4, 1, 0], [0, 5], False),
        ([4, 4, 0], [0, 5], False),
        ([1, 4, 0], [5, 0], False),
        ([1, 4, 0], [5, 5], False),
    ],
)
def test_a_c_caller_s_unsorted_or_repeated_entries_are_errors(module, columns, rows, is_good):
    ones, results = np.ones(3, "f4"), np.zeros((3, 36), "f4")
    a = 6, 6, np.int64([0, 0, 2, 2, 3, 3, 3]), np.int64(columns), ones
    b = 6, 6, np.int16([0, 2]), np.int8(rows), np.int16([0, 2, 3]), np.int8([1, 4, 0]), ones
    error = call_from_c(module, "sums", *a, *b, outputs=[each.ctypes for each in results])
    assert error is None if is_good else "out of order or repeated" in error

    coo = np.int64([0, 3]), np.int64(rows)[[0, 0, 1]], np.int64(columns), np.ones(3)
    outputs = [ctypes.byref(ctypes.c_int64()) for _ in range(2)]
    error = call_from_c(module, "coo", 6, 6, *coo, np.ones(6), np.ones(6), outputs=outputs)
    assert error is None if is_good else "out of order or repeated" in error


@pytest.mark.parametrize(("entry", "dtype"), [("csr", "i8"), ("csc", "i4")])
def test_a_product_takes_entries_in_any_order_and_checks_them_all(module, entry, dtype):
    random = np.random.default_rng(0)
    positions, indices = np.array([0, 200, 200, 385], dtype), random.integers(3, size=385)
    arrays, x = [positions, indices.astype(dtype), random.random(385)], np.float64([1, 2, 3])
    result = ctypes.POINTER(ctypes.c_double)()
    outputs = [ctypes.byref(result), ctypes.byref(ctypes.c_int64())]
    assert call_from_c(module, entry, 3, 3, *arrays, x, x, outputs=outputs) is None
    expected = getattr(scipy.sparse, f"{entry}_array")(tuple(arrays[::-1]), (3, 3)) @ x + x
    assert_allclose(result[:3], expected)
    for place in (0, 127, 128, 384):
        arrays[1] = np.where(np.arange(385) == place, 3, indices).astype(dtype)
        assert "outside" in call_from_c(module, entry, 3, 3, *arrays, x, x, outputs=outputs)
