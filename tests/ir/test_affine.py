"""Affine expressions, against brute force and against what mlir-opt prints."""

import itertools
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped, affine
from scons_mlir.ir.linalg import Access
from support import tool

LOOPS = 3
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def random_text(seed, depth=3):
    choose = seed if isinstance(seed, random.Random) else random.Random(seed)
    if not depth or choose.random() < 0.2:
        return f"d{choose.randrange(LOOPS)}" if choose.random() < 0.8 else str(choose.randint(0, 9))
    inner = random_text(choose, depth - 1)
    return choose.choice(
        [
            f"({inner}) {choose.choice('++-')} ({random_text(choose, depth - 1)})",
            f"({inner}) {choose.choice('++-')} {choose.randint(1, 9)}",
            f"({inner}) * {choose.choice([-3, -1, 2, 4])}",
            f"({inner}) {choose.choice(['floordiv', 'ceildiv', 'mod'])} {choose.randint(1, 5)}",
        ]
    )


def read(text):
    (expression,) = affine.results_of(f"affine_map<(d0, d1, d2) -> ({text})>")
    return expression


def in_python(text, point):
    """Its operators bind as MLIR's do."""
    text = re.sub(r"ceildiv (\d+)", r"// -\1 * -1", text).replace("floordiv", "//")
    return eval(text.replace("mod", "%"), {f"d{n}": index for n, index in enumerate(point)})


texts = st.integers(0, 2**32).map(random_text)
extents = st.tuples(*[st.integers(1, 6)] * LOOPS)


@seeded
@given(texts, extents)
def test_values_and_bounds(text, sizes):
    expression, points = read(text), list(itertools.product(*map(range, sizes)))
    values = [in_python(text, point) for point in points]
    assert list(map(expression.at, points)) == values
    low, high = (bound.at(points[-1]) for bound in expression.bounds())
    assert low <= min(values) and max(values) <= high
    assert (low, high) == (min(values), max(values)) or not expression.reaches_bounds


@seeded
@given(texts, extents)
def test_coefficients(text, point):
    linear = read(text).linear
    assert linear or re.search("div|mod", text)
    if linear:
        moved = sum(point[loop] * by for loop, by in linear.coefficients.items())
        assert linear.constant + moved == in_python(text, point)


@seeded
@given(texts, extents)
def test_substitution_and_printing_keep_the_meaning(text, point):
    rotated = read(text).substitute(
        lambda n: affine.loop((n + 1) % LOOPS) if n else affine.constant(2)
    )
    assert in_python(str(rotated), point) == in_python(text, (2, point[2], point[0]))


def test_what_mlir_prints_is_printed_again_as_it_was():
    maps = ", ".join(f"affine_map<(d0, d1, d2) -> ({random_text(n)}, d1)>" for n in range(1000))
    text = f"module attributes {{test.maps = [{maps}]}} {{}}"
    printed = tool("new", "mlir-opt", "--mlir-print-local-scope", input=text.encode())
    found = re.findall(r"affine_map<.*?\)>", printed)
    assert len(found) == 1000
    assert [affine.write_map(range(LOOPS), affine.results_of(map)) for map in found] == found


def test_the_reach_of_a_product_of_a_sum():
    assert read("(d0 + d1) * 4").bounds()[1].at([7, 7]) + 1 == 57


@pytest.mark.parametrize("map", ["affine_map<(d0) -> (d0 +)>", "#map", "affine_map<(i) -> (i)>"])
def test_other_text_is_refused(map):
    with pytest.raises(UserError, match="cannot read the affine map"):
        affine.results_of(map)


@seeded
@given(texts, texts)
def test_a_stride_holds_at_every_point(row, column):
    access, shaped = Access((read(row), read(column))), Shaped.of("memref<?x100xf32>")

    def address(point):
        return in_python(row, point) * 100 + in_python(column, point)

    assert access.stride(shaped, None) in (None, address([0] * LOOPS))
    for loop in range(LOOPS):
        steps = {
            address([n + (at == loop) for at, n in enumerate(point)]) - address(point)
            for point in itertools.product(range(4), repeat=LOOPS)
        }
        stride = access.stride(shaped, loop)
        assert steps == {stride} or (stride is None and re.search("div|mod", row + column))
