"""Products and convolutions of small integers are exact, and use the integer dot products."""

import re
from dataclasses import dataclass

import numpy as np
import pytest

from support import Project, save_weights

_RANDOM = np.random.default_rng(0)


def _type(array, is_open=False):
    sizes = ["?" if is_open and not axis else str(n) for axis, n in enumerate(array.shape)]
    element = f"{'u' * (array.dtype.kind == 'u')}i{8 * array.itemsize}"
    return f"tensor<{'x'.join([*sizes, element])}>"


def _element(array):
    return _type(array[(0,) * array.ndim])[len("tensor<") : -1]


def _numbers(shape, dtype):
    """Half are the type's extremes, which would saturate a sum of two products in i16."""
    limits = np.iinfo(dtype)
    extremes = _RANDOM.choice([limits.min, limits.max], shape)
    others = _RANDOM.integers(limits.min, limits.max, shape)
    return np.where(_RANDOM.random(shape) < 0.5, extremes, others).astype(dtype)


@dataclass
class Factor:
    shape: tuple
    dtype: str
    #: The axes of the tensor and of its zero point, in the loops' letters.
    axes: str
    zero_axes: str | None = None
    is_weight: bool = False
    #: What the model clamps it to.
    largest: int | None = None
    #: Whether an op of its own widens it.
    is_apart: bool = False

    def __post_init__(self):
        self.stored = _numbers(self.shape, self.dtype)
        sizes = dict(zip(self.axes.split(), self.shape, strict=True))
        self.zero = _numbers([sizes[n] for n in (self.zero_axes or "").split()], self.dtype)

    @property
    def arrays(self):
        return [self.stored] if self.zero_axes is None else [self.stored, self.zero]

    @property
    def values(self):
        wide = self.stored.astype(np.int64)
        wide = wide.clip(-self.largest, self.largest) if self.largest else wide
        if self.zero_axes is None:
            return wide
        kept = [slice(None) if n in self.zero_axes.split() else None for n in self.axes.split()]
        return wide - self.zero[tuple(kept)]

    def formula(self, name):
        """From %{name}0 and %{name}1 to %{name}."""
        lines, bits = [], f"i{8 * self.stored.itemsize}"
        for n, array in enumerate(self.arrays):
            x = f"%{name}{n}e"
            if array.dtype.kind == "u":
                lines += [f"{x}s = builtin.unrealized_conversion_cast {x} : u{bits} to {bits}"]
                lines += [f"{x}w = arith.extui {x}s : {bits} to i32"]
            else:
                lines += [f"{x}w = arith.extsi {x} : {bits} to i32"]
        top, zero = self.largest or 2**31 - 1, f"%{name}1ew" if self.arrays[1:] else "%zero"
        return "\n".join(lines) + (f"""
            %{name}low = arith.constant {-top} : i32
            %{name}high = arith.constant {top} : i32
            %{name}above = arith.maxsi %{name}0ew, %{name}low : i32
            %{name}within = arith.minsi %{name}above, %{name}high : i32
            %{name}e = arith.subi %{name}within, {zero} : i32""" if self.largest else f"""
            %{name}e = arith.subi %{name}0ew, {zero} : i32""")  # fmt: skip


def _generic(name, loops, reads, output, body):
    """Each read is a value's name, its type, its element's type and its axes."""
    operands = [*reads, output]
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(x[3].split())})>" for x in operands)
    kinds = ('"parallel"' if loop in output[3].split() else '"reduction"' for loop in loops)
    return f"""
        %{name} = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                                   iterator_types = [{", ".join(kinds)}]}}
            ins({", ".join(f"%{x[0]}" for x in reads)} : {", ".join(x[1] for x in reads)})
            outs(%{output[0]} : {output[1]}) {{
        ^bb0({", ".join(f"%{x[0]}e: {x[2]}" for x in operands)}):
            {body}
        }} -> {output[1]}"""


@dataclass
class Case:
    a: Factor
    b: Factor
    axes: str = "m n"
    #: Whether the first axis of a, and so of the result, has an open size.
    is_open: bool = False

    def expected(self):
        a, axes = self.a.values, self.a.axes
        if "h*2+i" in axes:
            where = [axes.split().index(window) for window in ("h*2+i", "w+j")]
            a = np.lib.stride_tricks.sliding_window_view(a, (3, 2), where)
            a = a.take(range(0, a.shape[where[0]], 2), where[0])
            axes = axes.replace("h*2+i", "h").replace("w+j", "w") + "ij"
        sums = np.einsum(f"{axes},{self.b.axes}->{self.axes}", a, self.b.values)
        return (sums + 5).astype(np.int32)

    def function(self, name):
        result, arguments, before, reads, body = (
            _type(self.expected(), self.is_open),
            [],
            "",
            [],
            "",
        )
        sizes = "%rows" * self.is_open
        for letter, factor in (("a", self.a), ("b", self.b)):
            own, is_open = [], self.is_open and letter == "a"
            for n, (array, axes) in enumerate(
                zip(factor.arrays, (factor.axes, factor.zero_axes), strict=False)
            ):
                type = _type(array, is_open and not n)
                own.append((f"{letter}{n}", type, _element(array), axes))
                weight = f'{{scons_mlir.weight = "{name}.{letter}{n}"}}' * factor.is_weight
                arguments.append(f"%{letter}{n}: {type} {weight}")
            if factor.is_apart:
                wide = _type(factor.stored.astype(np.int32), is_open)
                before += f"\n%{letter}room = tensor.empty({sizes * is_open}) : {wide}"
                loops = [axis[0] for axis in factor.axes.split()]
                own[0] = (*own[0][:3], " ".join(loops))
                formula = f"{factor.formula(letter)}\nlinalg.yield %{letter}e : i32"
                before += _generic(
                    letter, loops, own, (f"{letter}room", wide, "i32", own[0][3]), formula
                )
                own = [(letter, wide, "i32", factor.axes)]
            else:
                body += factor.formula(letter) + "\n"
            reads += own
        body += "%term = arith.muli %ae, %be : i32\n%next = arith.addi %starte, %term : i32\n"
        body += "linalg.yield %next : i32"
        loops = dict.fromkeys([*self.axes.split(), *self.b.axes.split()])
        return f"""
        func.func @{name}({", ".join(arguments)}) -> {result} {{
            %first = arith.constant 0 : index
            %zero = arith.constant 0 : i32
            %five = arith.constant 5 : i32
            %rows = tensor.dim %a0, %first : {_type(self.a.stored, self.is_open)}
            {before}
            %room = tensor.empty({sizes}) : {result}
            %start = linalg.fill ins(%five : i32) outs(%room : {result}) -> {result}
            {_generic("sums", loops, reads, ("start", result, "i32", self.axes), body)}
            return %sums : {result}
        }}"""


_IMAGE, _CHANNELS_FIRST = "b h*2+i w+j c", "b c h*2+i w+j"
CASES = {
    "zero_points": Case(
        Factor((37, 72), "u1", "m k", ""), Factor((72, 48), "i1", "k n", "n", True), is_open=True
    ),
    "seven_bits": Case(
        Factor((26, 70), "u1", "m k", "", is_apart=True),
        Factor((70, 35), "i1", "k n", "n", True, largest=64, is_apart=True),
    ),
    "one_row": Case(Factor((131,), "i1", "k", ""), Factor((40, 131), "u1", "n k", "", True), "n"),
    "batch": Case(Factor((2, 24, 64), "i1", "b m k"), Factor((2, 64, 32), "u1", "b k n"), "b m n"),
    "along_both": Case(Factor((9, 300), "u1", "m k", "m"), Factor((10, 300), "u1", "n k")),
    "three_channels": Case(
        Factor((1, 11, 8, 3), "i1", _IMAGE, ""),
        Factor((24, 3, 2, 3), "i1", "n i j c", "n", True),
        "b h w n",
    ),
    "channels_first": Case(
        Factor((2, 16, 9, 6), "u1", _CHANNELS_FIRST, ""),
        Factor((32, 16, 3, 2), "u1", "n c i j", "", True),
        "b n h w",
    ),
    "halves": Case(Factor((8, 6), "i2", "m k"), Factor((6, 16), "i2", "k n", None, True)),
    "too_wide": Case(Factor((8, 6), "i2", "m k", ""), Factor((6, 16), "i1", "k n", None, True)),
}


def _build(tmp_path, target, cases):
    weights = {
        f"{name}.{letter}{n}": array
        for name, case in cases.items()
        for letter, factor in (("a", case.a), ("b", case.b))
        for n, array in enumerate(factor.arrays * factor.is_weight)
    }
    save_weights(tmp_path / "weights/model.safetensors", weights)
    text = "".join(case.function(name) for name, case in cases.items())
    return Project(tmp_path).build_text(text, target)


def _code(tmp_path, target):
    return Project(tmp_path).scons("-s", "model=net.mlir", f"target={target}", "show").stdout


@pytest.mark.parametrize(
    ("target", "names", "instructions"),
    [
        ("cpu", list(CASES), [r"pmaddwd|vpdpwssd|vpdpbusd"]),
        ("sm_80", list(CASES), [r"mma\.sync\S*m16n8k32\S*\.s32\.s8\.u8\.s32", r"dp4a\.s32\.u32"]),
        ("sm_75", ["batch"], [r"dp4a\.s32\.u32"]),
    ],
    ids=["cpu", "sm_80", "sm_75"],
)
def test_products_are_exact(tmp_path, target, names, instructions):
    cases = {name: CASES[name] for name in names}
    program = _build(tmp_path, target, cases)
    for name, case in cases.items():
        inputs = [x for each in (case.a, case.b) if not each.is_weight for x in each.arrays]
        (result,) = program(
            *inputs, options=["--entry", name, "--checkpoint", tmp_path / "weights"]
        )
        np.testing.assert_array_equal(result, case.expected(), name, strict=True)
    code = _code(tmp_path, target)
    assert all(re.search(instruction, code) for instruction in instructions)


@pytest.mark.parametrize(
    ("target", "name", "instruction"),
    [("cpu-haswell", "seven_bits", "vpmaddubsw"), ("cpu-znver4", "zero_points", "vpdpbusd")],
)
def test_bytes_are_multiplied_where_that_cannot_saturate(tmp_path, target, name, instruction):
    Project(tmp_path).write("net.mlir", CASES[name].function(name))
    assert instruction in _code(tmp_path, target)
