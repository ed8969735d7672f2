"""Maps that subtract, divide or take remainders, on loops that are long enough to be tiled."""

import numpy as np
import pytest

from support import Project

#: The loops' sizes, the axes of the operand that is read, and the loops that are kept.
CASES = {
    "cycle": ({"i": 100_000}, ["i mod 5"], "i"),
    "upsample": ({"i": 300, "j": 300}, ["i floordiv 3", "j floordiv 3"], "ij"),
    "roll": ({"i": 300, "j": 300}, ["(i + 3) mod 300", "j"], "ij"),
    "rows": ({"i": 33, "k": 2}, ["i floordiv 3", "k"], "i"),
    "half_steps": ({"i": 100, "k": 3}, ["(i + k) floordiv 2"], "i"),
    "long_sum": ({"i": 2, "k": 1300}, ["i mod 2", "(k - i) mod 2"], "i"),
    "flipped": (
        {"y": 8, "x": 16, "f": 32, "r": 3, "s": 3, "c": 32},
        ["y - r + 2", "x - s + 2", "c"],
        "yxf",
    ),
}


def arrays(name):
    """The operand, a factor for each summed loop, the result's start, and the result."""
    sizes, axes, kept = CASES[name]
    loops = dict(zip(sizes, np.indices(sizes.values()), strict=True))
    at = tuple(eval(a.replace("floordiv", "//").replace("mod", "%"), dict(loops)) for a in axes)
    random = np.random.default_rng(0)
    x = random.integers(-9, 9, [axis.max() + 1 for axis in at]).astype("f4")
    w = random.integers(-9, 9, list(sizes.values())[len(kept) - 1 :]).astype("f4")
    expected = (x[at] * w).sum(tuple(range(len(kept), len(sizes))))
    return x, w, np.zeros_like(expected), expected


def function(name, is_open):
    sizes, axes, kept = CASES[name]
    x, w, y = (
        f"tensor<{''.join('?x' if is_open else f'{n}x' for n in array.shape)}f32>"
        for array in arrays(name)[:3]
    )
    maps = ", ".join(
        f"affine_map<({', '.join(sizes)}) -> ({', '.join(used)})>"
        for used in (axes, list(sizes)[len(kept) - 1 :], kept)
    )
    kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in sizes)
    return f"""func.func @{name}_{is_open}(%x: {x}, %w: {w}, %y: {y}) -> {y} {{
      %r = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
          ins(%x, %w : {x}, {w}) outs(%y : {y}) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %p = arith.mulf %a, %b : f32
        %s = arith.addf %sum, %p : f32
        linalg.yield %s : f32
      }} -> {y}
      return %r : {y}
    }}"""


@pytest.mark.parametrize("target", ["cpu", "sm_80", "kokkos", "spirv-cpu"])
def test_results_match_numpy(tmp_path, target):
    entries = [(name, is_open) for name in CASES for is_open in (False, True)]
    built = Project(tmp_path).build_text("".join(function(*entry) for entry in entries), target)
    for name, is_open in entries:
        *inputs, expected = arrays(name)
        (result,) = built(*inputs, options=["--entry", f"{name}_{is_open}"])
        np.testing.assert_array_equal(result, expected, f"{name}, open sizes: {is_open}")


WRITTEN = ["i + 1", "i * 2", "2 - i", "(i + 2) mod 3"]


def test_a_result_that_is_written_in_part_keeps_its_open_size(project, target):
    entries = (
        f"""func.func @f{number}(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
          %r = linalg.generic {{iterator_types = ["parallel"],
              indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ({axis})>]}}
              ins(%x : tensor<?xf32>) outs(%y : tensor<?xf32>) {{
          ^bb0(%new: f32, %old: f32):
            linalg.yield %new : f32
          }} -> tensor<?xf32>
          %negated = arith.negf %r : tensor<?xf32>
          return %negated : tensor<?xf32>
        }}"""
        for number, axis in enumerate(WRITTEN)
    )
    built = project.build_text("".join(entries), target)
    x, y = np.float32([1, 2, 3]), np.arange(10, 17, dtype="f4")
    for number, axis in enumerate(WRITTEN):
        expected = y.copy()
        expected[eval(axis.replace("mod", "%"), {"i": np.arange(3)})] = x
        np.testing.assert_array_equal(built(x, y, options=["--entry", f"f{number}"])[0], -expected)
