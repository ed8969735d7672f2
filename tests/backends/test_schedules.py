"""Each kind of schedule gives NumPy's numbers, at sizes that leave remainders."""

import re

import numpy as np
import pytest

from support import Project, refusal

_DTYPES = {"f16": "f2", "f32": "f4", "f64": "f8", "i8": "i1", "i32": "i4", "i64": "i8"}
_UFUNCS = {"addf": np.add, "addi": np.add, "maximumf": np.maximum, "minsi": np.minimum}
_UFUNCS |= {"xori": np.bitwise_xor, "mulf": np.multiply}

# name: (einsum-like loops, sizes, element, combiner). Capital letters are sized at run time.
REDUCTIONS = {
    "rows": ("ik->i", {"i": 7, "k": 100}, "f32", "addf"),
    "long_rows": ("ik->i", {"i": 3, "k": 9001}, "f64", "addf"),
    "columns": ("ki->i", {"i": 67, "k": 33}, "f32", "maximumf"),
    "few_columns": ("ki->i", {"i": 3, "k": 500}, "i64", "addi"),
    "everything": ("jk->", {"j": 300, "k": 35}, "i32", "xori"),
    "bytes": ("ik->i", {"i": 5, "k": 512}, "i8", "minsi"),
    "halves": ("ik->i", {"i": 5, "k": 64}, "f16", "maximumf"),
    "product": ("ik->i", {"i": 2, "k": 17}, "f64", "mulf"),
    "matvec": ("nk,k->n", {"n": 37, "k": 136}, "f32", "addf"),
    "matmul_rows": ("mk,nk->mn", {"m": 12, "n": 101, "k": 64}, "f32", "addf"),
    "matmul_columns": ("mk,kn->mn", {"m": 12, "n": 48, "k": 19}, "f32", "addf"),
    "transposed_batch": ("bmk,bkn->nbm", {"b": 2, "m": 5, "n": 7, "k": 3}, "i32", "addi"),
    "open_sizes": ("MK,NK->MN", {"M": 9, "N": 11, "K": 45}, "f32", "addf"),
    "longer_rows": ("ik->i", {"i": 2, "k": 45678}, "f32", "maximumf"),
    "long_columns": ("ki->i", {"i": 44, "k": 1500}, "i32", "minsi"),
    "open_length": ("K->", {"K": 40003}, "i32", "addi"),
    "open_and_empty": ("IK->I", {"I": 4, "K": 0}, "f32", "addf"),
}


def function(name, loops, sizes, element, combiner):
    """A reduction that adds to its last argument."""
    operands = re.split(",|->", loops)
    types = [
        f"tensor<{''.join('?x' if a.isupper() else f'{sizes[a]}x' for a in axes)}{element}>"
        for axes in operands
    ]
    maps = ", ".join(f"affine_map<({', '.join(sizes)}) -> ({', '.join(a)})>" for a in operands)
    kinds = ", ".join('"parallel"' if loop in operands[-1] else '"reduction"' for loop in sizes)
    *inputs, output = (f"%a{n}" for n in range(len(operands)))
    term = f"%e0 = arith.mul{element[0]} %p, %q : {element}" if len(inputs) == 2 else ""
    elements = ["%p", "%q"] if term else ["%e0"]
    return f"""
    func.func @{name}({", ".join(f"%a{n}: {t}" for n, t in enumerate(types))}) -> {types[-1]} {{
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins({", ".join(inputs)} : {", ".join(types[:-1])}) outs({output} : {types[-1]}) {{
      ^bb0({", ".join(f"{e}: {element}" for e in [*elements, "%so_far"])}):
        {term}
        %next = arith.{combiner} %so_far, %e0 : {element}
        linalg.yield %next : {element}
      }} -> {types[-1]}
      return %r : {types[-1]}
    }}"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("schedules"))
    text = "".join(function(name, *recipe) for name, recipe in REDUCTIONS.items())
    return {target: project.build_text(text, target) for target in ("cpu", "sm_80")}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction(built, target, name):
    loops, sizes, element, combiner = REDUCTIONS[name]
    random = np.random.default_rng(0)
    *inputs, start = (
        np.asarray(random.normal(0, 3, [sizes[a] for a in axes])).astype(_DTYPES[element])
        for axes in re.split(",|->", loops)
    )
    if len(inputs) == 2:
        expected = start + np.einsum(loops, *inputs)
    else:
        axes, kept = loops.split("->")
        summed = tuple(n for n, axis in enumerate(axes) if axis not in kept)
        expected = _UFUNCS[combiner](start, _UFUNCS[combiner].reduce(inputs[0], summed))
    (result,) = built[target](*inputs, start, options=["--entry", name])
    np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-4)


def test_longer_rows_get_more_lanes_and_then_more_blocks(built):
    text = next(built["sm_80"].path.parent.glob("*-schedule.mlir")).read_text()
    teams = {
        kernel.partition("(")[0].rsplit("_", 1)[0]: tuple(map(int, team))
        for kernel in text.split("func.func @")[1:]
        for team in re.findall(r"blocks = (\d+) : i64, combiner.*? lanes = (\d+)", kernel)
    }
    assert teams["reduce_7x100_f32"] == (1, 8)
    assert teams["reduce_3x9001_f64"] == (1, 512)
    assert teams["reduce_2x45678_f32"] == (8, 256)


def test_no_schedule_fell_back(built, target):
    chosen, applied = (
        re.findall(r'scons_mlir.schedule = "(\w+)"', path.read_text())
        for stage in ("choose", "schedule")
        for path in built[target].path.parent.glob(f"*-{stage}.mlir")
    )
    assert chosen == applied
    assert len(set(chosen)) > 1


def own_schedule(project, pattern, schedule):
    project.write("net.mlir", function("f", *REDUCTIONS["matvec"]))
    project.write("mine.mlir", schedule)
    project.write_sconstruct(
        f'env.MlirProgram("net", "net.mlir", schedules={{"{pattern}": "mine.mlir"}})'
    )
    return project.try_scons("until=schedule")


def test_a_user_overrides_a_schedule_by_pattern(project):
    own_schedule(
        project,
        "matvec_*",
        '{% from "steps.mlir" import distribute %}{{ distribute(kernel, [37]) }}',
    )
    scheduled = next(project.root.glob("build/net/cpu/*-schedule.mlir")).read_text()
    assert scheduled.count('scons_mlir.schedule = "mine"') == 1


def test_a_pattern_that_matches_nothing_is_an_error(project):
    assert "'conv_*' matches no kernel" in refusal(own_schedule(project, "conv_*", ""))
