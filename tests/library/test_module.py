"""MlirModule: two models, each for two targets, all in this one process."""

import ctypes
import ctypes.util
import importlib.util
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import TARGETS

X = np.arange(20, dtype=np.float32).reshape(5, 4)


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def modules(libraries):
    libraries.scons(f"target={','.join(TARGETS)}", "emulate=yes", "module")
    return {
        (name, target): load(libraries.root / f"build/{name}/{target}/{name}.py")
        for name in ("net", "nested")
        for target in TARGETS
    }


@pytest.fixture
def net(modules, target):
    return modules["net", target]


@pytest.fixture
def nested(modules, target):
    return modules["nested", target]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_of_any_layout(net, w):
    for x in (X, X[::-2], X[:0], np.asfortranarray(X), X.astype(">f4")):
        np.testing.assert_allclose(net.forward(x, 2), 2 * x @ w, atol=1e-4)
    for x in (OnlyDlpack(X), X.tolist()):
        np.testing.assert_allclose(net.forward(x, 0.5), 0.5 * X @ w, atol=1e-4)


def test_errors_are_raised_and_it_goes_on(net):
    with pytest.raises(ValueError, match=r"input0 must have the shape \(any, 4\), not \(4, 5\)"):
        net.forward(X.T, 1)
    with pytest.raises(TypeError, match="input0 must be float32, not float64"):
        net.forward(X.astype(float), 1)
    with pytest.raises(TypeError, match="missing a required argument"):
        net.forward(X)
    with pytest.raises(ValueError, match="does not fit int32"):
        net.sum([1, 2**31])
    with pytest.raises(TypeError, match="must be int32, not float64"):
        net.sum([1, 2.5])
    with pytest.raises(net.Error, match="n is over 9"):
        net.close_(10)
    assert net.close_(-9) == -9


def test_each_model_has_its_own_weights_and_state(net, libraries, w):
    with net.Model() as first, net.Model(libraries.root / "doubled") as second:
        first.sum([1, 2])
        assert second.sum([5, 5]).tolist() == [5, 5]
        assert first.sum([1, 2]).tolist() == [2, 4]
        np.testing.assert_allclose(second.forward(X, 1), first.forward(X, 2), atol=1e-4)
    with pytest.raises(net.Error, match="closed"):
        first.sum([1, 2])
    with pytest.raises(net.Error, match=r"the weight 'w' .* is 3x4xF32"):
        net.Model(libraries.root / "misfit")


def test_names_and_nesting(nested):
    a, bias = X[1], np.float32([1, 1.003, 1.005, np.nan])
    rounded = np.float32([1, 1, 1 + 2**-7, np.nan])
    assert str(inspect.signature(nested.forward)) == "(pair, exact=True, *, extra)"
    result = nested.forward((a, a), extra={"bias": bias})
    np.testing.assert_array_equal(result.sum, 2 * a + rounded)
    np.testing.assert_array_equal(result["rest"][0], rounded)
    assert result.rest[1] is None
    assert result[0] is result.sum
    with pytest.raises(ValueError, match="exact was fixed as True"):
        nested.forward((a, a), False, extra={"bias": bias})
    with pytest.raises(TypeError, match="extra must be a dictionary with the keys bias"):
        nested.forward((a, a), extra={"bais": bias})
    with pytest.raises(nested.Error, match="size"):
        nested.forward((a, a[:2]), extra={"bias": bias})


def test_threads_call_all_four_at_once(modules, w):
    def call(n):
        target = TARGETS[n % 2]
        y = modules["net", target].forward(X[: n % 5], n).ravel()
        return modules["nested", target].forward((y, y), extra={"bias": 0 * y}).sum

    with ThreadPoolExecutor(4) as pool:
        for n, result in enumerate(pool.map(call, range(40))):
            np.testing.assert_allclose(result, (2 * n * X[: n % 5] @ w).ravel(), atol=0.01)


@pytest.mark.skipif(ctypes.util.find_library("cuda") is not None, reason="a driver is installed")
def test_the_emulator_does_not_pass_for_the_driver(modules):
    modules["net", "sm_80"].close_(1)
    with pytest.raises(OSError):
        ctypes.CDLL("libcuda.so.1")


def test_a_reload_after_a_build_runs_the_new_model(project):
    project.write_sconstruct('env.MlirModule("net", "net.mlir")')
    for op, expected in (("addi", 10), ("muli", 25)):
        text = f"func.func @f(%x: i8) -> i8 {{ %y = arith.{op} %x, %x : i8\n return %y : i8 }}"
        project.write("net.mlir", text)
        project.scons()
        assert load(project.root / "build/net/cpu/net.py").f(5) == expected
