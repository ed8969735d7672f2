"""Ops and types that users' files hold, beyond those of the random graphs."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest

from emulator_support import every_emulation
from support import TARGETS, Project, refusal

OPS = Path(__file__).with_name("ops.mlir")
V = np.float32([1, -2, 3, 4])
M = np.arange(12, dtype="f4").reshape(3, 4)
BYTES = np.uint8([0, 7, 200, 255])
Z = np.complex64([1 + 2j, -3j, 2, -1 - 1j])
NONE = np.zeros((3, 0), "f4")
ROWS = np.float32([V, 2 * V])
CUBE = np.arange(24, dtype="f4").reshape(3, 4, 2)
MANY = np.arange(1, 1801, dtype="f4").reshape(200, 9)
PLACES = np.random.default_rng(0).integers(3, size=200)
LAST_WRITES = [np.flatnonzero(place == PLACES)[-1] for place in range(3)]
#: Three windows of three, which start two apart.
OVERLAPS = np.eye(7, dtype="f4")[[0, 1, 2, 2, 3, 4, 4, 5, 6]]


def updated(array, index, values):
    array = array.copy()
    array[index] = values
    return array


# entry: (inputs, results)
CASES = {
    "from_elements": ([V], [V[[3, 0, 0, 3]].reshape(2, 2)]),
    "splat": ([np.float32(2), 3], [np.full((3, 2), 2, "f4")]),
    "generate": ([5], [np.arange(5) ** 2]),
    "reshape": ([M, np.int32([2, 6])], [M.reshape(2, 6), M.reshape(4, 3)]),
    "reshape_slice": ([M], [M[:, 1:3].reshape(2, 3)]),
    "gather": (
        [M, np.array([[2, 1], [0, 3]]), np.int32([[3], [0]])],
        [M[[2, 0], [1, 3]], M.T[[3, 0], :, None]],
    ),
    "scatter": ([M, ROWS, np.array([[2], [0]])], [updated(M, [2, 0], ROWS)]),
    "scatter_apart": (
        [CUBE, M[:2].reshape(2, 1, 4), np.int32([[[2, 1]], [[0, 0]]])],
        [updated(CUBE, ([2, 0], slice(None), [1, 0]), M[:2])],
    ),
    "scatter_many": ([M[:, :2], MANY[:, :2], PLACES[:, None]], [MANY[LAST_WRITES, :2]]),
    "counts": ([PLACES, np.int32([5, 0, 0])], [np.int32(np.bincount([*PLACES, *[0] * 5])), 200]),
    "swaps": ([V, 4], [np.sort(V), V]),
    "old_and_new": ([V, 4], [np.float32([1, 1, -2, 3])]),
    "rows_apart": ([MANY], [MANY / MANY.sum(1, keepdims=True)]),
    "overlapping": ([MANY, np.zeros((200, 7), "f4")], [MANY @ OVERLAPS]),
    "open_while": ([V, 3], [V[::-1]]),
    "bitcast": ([V], [V.view("i4"), V.view("u4")]),
    "unsigned": ([BYTES], [BYTES.astype("f4"), BYTES // 2, BYTES[::-1], np.uint8([1, 254])]),
    "complex": ([Z], [Z * Z, np.abs(Z), np.exp(Z), Z.sum() + 1j]),
    "pack": ([M], [np.pad(M, [(0, 1), (0, 0)]).reshape(2, 2, 2, 2).transpose(0, 2, 1, 3), M]),
    "pack_open": ([M], [np.pad(M, [(0, 1), (0, 0)]).reshape(2, 2, 4).transpose(0, 2, 1), M]),
    "forall": ([M], [M * M]),
    "switch": ([V, 2], [-V]),
    "branches": ([V, 3], [V * 8]),
    "early_return": ([V, False], [V * V]),
    "calls": ([V], [V**4]),
    "global": ([V], [V + np.float32([1, 2, 3, 4])]),
    "diagonal": ([V], [np.diag(V), np.diag(V)]),
    "every_other": ([V, M.ravel()], [updated(M.ravel(), slice(0, 8, 2), V)]),
    "last_wins": ([M, NONE, V[:3]], [M[:, -1], V[:3]]),
    "two_results": ([M], [-M, (M * M).T]),
    "no_results": ([V], [V]),
    "nothing": ([NONE, M], [NONE.T, np.zeros((3, 3), "f4"), M]),
    "join_nothing": ([np.zeros((0, 2), "f4")], [np.zeros((0, 5), "f4")]),
    "one_window": ([V, V[:3]], [np.float32([14])]),
    "same_kernel": ([M, M.reshape(2, 6)], [-M, -M.reshape(2, 6)]),
    "yields_twice": ([V, 2], [np.float32([16, 9, 0, 0])] * 2),
    "lookup": ([V[:0], np.zeros((0, 1), "i8")], [V[:0]]),
    "open_loop": ([V, 5], [V[::-1]]),
    "open_bias": ([M, V], [M.sum(0) + V]),
    "empty_product": ([NONE.T, M], [M[:0]]),
    "reverse_in_loop": ([V, 3], [V[::-1]]),
    "shift": ([V], [V[[0, 0, 1, 2]] * 2]),
    "pad_by_position": ([V, 2], [np.float32([0, 1, *V, 6])]),
    "copy": ([M], [M.astype("f8"), M]),
    "affine": ([V], [V * 8]),
    "nibbles": ([np.int8([1, 7, 9, -1])], [np.int8([1, 7, -7, -1])]),
    "empty_window": ([np.zeros(0, "f4"), V[:3], np.zeros(0, "f4")], [np.zeros(0, "f4")]),
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ops"))
    return {target: project.build_file(OPS, target) for target in TARGETS}


@pytest.mark.parametrize("name", CASES)
def test_op(built, target, name, monkeypatch):
    inputs, expected = CASES[name]
    for _ in every_emulation(target, monkeypatch):
        results = built[target](*inputs, options=["--entry", name])
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-6, strict=True)


def test_only_explicit_element_ops_cross_to_the_host(built):
    program = next(built["sm_80"].path.parent.glob("*-addresses.mlir")).read_text()
    functions = re.findall(r"func\.func @entry\.(\w+)(.*?)\n  }", program, re.DOTALL)
    crossing = {name for name, body in functions if re.search("sconsMlir(Up|Down)load", body)}
    assert crossing == {"counts", "reshape", "yields_twice"}


def test_random_numbers_are_the_same_on_both_targets(built):
    (cpu,), (gpu,) = (built[t](np.int32(7), options=["--entry", "random"]) for t in TARGETS)
    np.testing.assert_allclose(cpu, gpu, rtol=1e-6)
    assert 2 <= cpu.min() < cpu.max() <= 3


def test_short_turns_and_single_elements_take_no_launch_or_transfer_each(built, target):
    program = next(built[target].path.parent.glob("*-plan.mlir")).read_text()
    bodies = dict(re.findall(r"func\.func @(\w+)(\(.*?\{\n.*?)\n  }", program, re.DOTALL))
    for name in ("counts", "swaps", "rows_apart"):
        assert not re.search(r"\n {6}.*(call @|memref\.load|memref\.store)", bodies[name]), name


def test_a_scatter_updates_state_in_place(project):
    state = 'tensor<4x3x5xf32> {scons_mlir.state = "s"}'
    project.write(
        "net.mlir",
        f"""
        func.func @f(%new: tensor<2x3xf32>, %at: tensor<2x2xi32>, %s: {state}) -> ({state}) {{
          %r = tensor.scatter %new into %s[%at] scatter_dims([0, 2]) unique
              : (tensor<2x3xf32>, tensor<4x3x5xf32>, tensor<2x2xi32>) -> tensor<4x3x5xf32>
          return %r : tensor<4x3x5xf32>
        }}
        """,
    )
    assert "call @copy" not in project.scons("-s", "model=net.mlir", "until=plan", "show").stdout


def test_a_bad_index_stops_a_loop_over_elements(built, target):
    for entry, inputs in {"counts": [PLACES, np.int32([0, 0])], "swaps": [V, 2**40]}.items():
        options = built[target].input_options(inputs)
        assert "outside its tensor" in refusal(built[target].try_run("--entry", entry, *options))


@pytest.mark.parametrize("entry", ["open_loop", "open_while"])
def test_a_loop_frees_the_tensors_that_it_has_replaced(built, entry):
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    inputs = built["cpu"].input_options([np.zeros(2**20, "f4"), 256])  # 1 GiB if none is freed
    built["cpu"].run("--entry", entry, *inputs, preexec_fn=limit_memory)


def test_a_lookup_in_an_empty_table_is_refused(built, target):
    options = built[target].input_options([V[:0], np.array([[0]])])
    assert "table is empty" in refusal(built[target].try_run("--entry", "lookup", *options))


REFUSED = {
    "vector.transfer_read": """
        %v = vector.transfer_read %x[%n], %s : tensor<4xf32>, vector<2xf32>
        %r = vector.transfer_write %v, %x[%c0] : vector<2xf32>, tensor<4xf32>""",
    "ml_program.global_store": """
        ml_program.global_store @g = %x : tensor<4xf32>
        %r = ml_program.global_load @g : tensor<4xf32>""",
    "@outside": "%r = func.call @outside(%x) : (tensor<4xf32>) -> tensor<4xf32>",
    "linalg.generic": """
        %r = linalg.generic {indexing_maps = [affine_map<() -> (2)>], iterator_types = []}
            outs(%x : tensor<4xf32>) {
        ^bb0(%out: f32):
          linalg.yield %s : f32
        } -> tensor<4xf32>""",
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_has_no_lowering_is_named(project, name):
    project.write(
        "net.mlir",
        f"""
        ml_program.global private mutable @g(dense<0.0> : tensor<4xf32>) : tensor<4xf32>
        func.func private @outside(tensor<4xf32>) -> tensor<4xf32>
        func.func @f(%x: tensor<4xf32>, %n: index, %s: f32) -> tensor<4xf32> {{
          %c0 = arith.constant 0 : index
          {REFUSED[name]}
          return %r : tensor<4xf32>
        }}
        """,
    )
    assert name in refusal(project.try_scons("model=net.mlir", "until=addresses"))


def test_a_reshape_to_another_count_is_refused(built, target):
    options = built[target].input_options([M, np.int32([5, 6])])
    assert "sizes" in refusal(built[target].try_run("--entry", "reshape", *options))
