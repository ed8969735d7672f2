"""The sweep's cases: each operator with each combination of types, on drawn inputs."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tosa_numbers import FORMATS, Array, Tensor, bits, largest, limits, rounded
from tosa_semantics import apply
from tosa_text import QUANTIZED

#: How a case gets its inputs. TOSA's folders look for constants, and most only for splats.
#: `mixed` is an argument followed by splats of 0 or 1, and `open` leaves each first size open.
FORMS = ("arguments", "constants", "splats", "mixed", "open", "quantized")

FLOATS = tuple(FORMATS)
INTEGERS = ("i8", "i16", "i32")
_ALL = ("i1", *INTEGERS, *FLOATS)
_ROWS = (4, 16)


@dataclass
class Draw:
    era: int
    form: str
    random: np.random.Generator

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def numbers(self, low: int, high: int, count: int) -> list[int]:
        return [int(number) for number in self.random.integers(low, high + 1, count)]

    def tensor(
        self, type: str, shape: Sequence[int] = _ROWS, pool: Array = None, *, first: bool = True
    ) -> Tensor:
        """Its elements come from the pool, or else half of them are special."""
        pool = np.array(self.special(type) if pool is None else pool)
        pool = rounded(pool.astype(np.float64), type) if type in FLOATS else pool
        if self.form == "mixed" and not first and np.isin(pool, (0, 1)).any():
            pool = pool[np.isin(pool, (0, 1))]
        is_splat = self.form == "splats" or (self.form == "mixed" and not first)
        count = math.prod(shape)
        data = np.resize(self.random.permutation(pool)[: 1 if is_splat else None], count)
        data = self.random.permutation(data).reshape(shape)
        is_constant = is_splat or self.form == "constants" or type == "i4"  # only weights are i4
        is_constant |= self.form == "quantized" and not first
        return Tensor(data, type, is_constant=is_constant)

    @property
    def unsigned(self) -> list[str]:
        """Only as a quantized type does ui8 reach most ops."""
        return ["ui8"] * (self.form == "quantized")

    def special(self, type: str) -> list[Any]:
        if type in FLOATS:
            tiny = 2.0 ** FORMATS[type][1]
            sizes = [0.0, 0.5, 1, 1.5, 2.5, 12, 127.5, 32768, 2.0**31, 2.0**63, math.inf, tiny]
            sizes += [largest(type), *self.random.uniform(0, 4, 12)]
            return [math.nan] * 4 + [sign * size for size in sizes for sign in (1, -1)]
        low, high = limits(type)
        near_ties = [2**24 + 2**16 + 1, 2049, 257]  # of bf16 and f16
        edges = [low, low + 1, -1, 0, 1, 2, high - 1, high, *near_ties, *self.numbers(-99, 99, 10)]
        return [n for n in edges if low <= n <= high] + self.numbers(low, high, 10)

    def terms(self, type: str, *, finite: bool = False) -> list[Any]:
        """For sums, which would overflow in one order and not in another."""
        if type not in FLOATS:
            low, high = limits(type if bits(type) <= 16 else "i16")
            return [low, high, 0, *self.numbers(low, high, 40)]
        rare = [] if finite else [math.nan, math.inf, -math.inf]
        return [0.0, -0.0, 1.0, *rare, *self.random.normal(size=90)]

    def extremes(self, type: str) -> Iterator[Any]:
        """Pools for a maximum or a minimum. Whole rows of the second are not finite."""
        yield None
        if type in FLOATS:
            yield self.pick([-math.inf] * 9 + [math.nan], [math.inf], [math.nan] * 5 + [-math.inf])

    def nan_modes(self, type: str) -> list[dict[str, str]]:
        return [{}, {"nan_mode": "IGNORE"}] if type in FLOATS and self.era >= 20 else [{}]

    def zero_point(self, type: str) -> int:
        if type == "ui8":
            return int(self.pick(0, 128, 255, 5))
        return int(self.pick(0, -128, 127, 5)) if type == "i8" else 0

    def pair(self, type: str, pool: Array = None) -> tuple[Tensor, Tensor]:
        shape = self.pick(_ROWS, _ROWS, (1, 16), (4, 1))
        return self.tensor(type), self.tensor(type, shape, pool, first=False)

    def window(self, kernel: Sequence[int], dilated: bool) -> tuple[list[int], dict[str, Any]]:
        """An image's sizes, and attributes with which the windows cover it exactly."""
        stride = self.numbers(1, 3, len(kernel))
        dilation = self.numbers(1, 1 + dilated, len(kernel))
        pad = [self.numbers(0, size - 1 + dilated, 1)[0] for size in kernel for _ in range(2)]
        sizes = []
        for n, size in enumerate(kernel):
            span = (size - 1) * dilation[n] + 1 - pad[2 * n] - pad[2 * n + 1]
            sizes.append(next(s for s in itertools.count(span + stride[n], stride[n]) if s > 2))
        return sizes, {"pad": pad, "stride": stride} | ({"dilation": dilation} if dilated else {})


def _elementwise(draw: Draw) -> Iterator[Tensor]:
    functions = ["ceil", "erf", "exp", "floor", "log", "reciprocal", "rsqrt", "sigmoid", "tanh"]
    for op, type in itertools.product(functions + ["cos", "sin"] * (draw.era >= 19), FLOATS):
        yield apply(op, draw.tensor(type))
    for type in ("i32", *FLOATS):
        yield apply("abs", draw.tensor(type))
        for op in ("add", "sub", "equal", "greater", "greater_equal"):
            yield apply(op, *draw.pair(type))
        for op, mode in itertools.product(("maximum", "minimum"), draw.nan_modes(type)):
            yield apply(op, *draw.pair(type), **mode)
    for type in FLOATS:
        yield apply("pow", *draw.pair(type))
    for type in (*INTEGERS, *FLOATS):
        yield apply("mul", *draw.pair(type), to=type if type in FLOATS else "i32")
        zero_points = {name: draw.zero_point(type) for name in ("input_zp", "output_zp")}
        yield apply("negate", draw.tensor(type), **zero_points)
    for shift in (2, draw.pick(1, 15, 31, 32, 40)):
        yield apply("mul", *draw.pair("i32"), to="i32", shift=shift)
    for type in _ALL:
        yield apply("select", draw.tensor("i1"), *draw.pair(type))


def _integer_only(draw: Draw) -> Iterator[Tensor]:
    yield apply("clz", draw.tensor("i32"))
    yield apply("intdiv", *draw.pair("i32", [n for n in draw.special("i32") if n not in (0, -1)]))
    yield apply("logical_not", draw.tensor("i1"))
    for op in ("and", "or", "xor"):
        yield apply(f"logical_{op}", *draw.pair("i1"))
        yield from (apply(f"bitwise_{op}", *draw.pair(type)) for type in INTEGERS)
    for type in INTEGERS:
        yield apply("bitwise_not", draw.tensor(type))
        for op in ("logical_left_shift", "logical_right_shift"):
            yield apply(op, *draw.pair(type, range(bits(type))))
        for round in (False, True):
            yield apply("arithmetic_right_shift", *draw.pair(type, range(bits(type))), round=round)
    for type, size in (("i8", 256), ("i16", 513)):
        table = draw.tensor(type, (size,), draw.numbers(*limits(type), size), first=False)
        yield apply("table", draw.tensor(type), table)


def _conversions(draw: Draw) -> Iterator[Tensor]:
    """With i64, ui8 and the casts between bool and floats, which exporters add to TOSA's."""
    for source, type in itertools.permutations((*_ALL, "i64"), 2):
        yield apply("cast", draw.tensor(source), to=type)
    for source, type in (("ui8", "f32"), ("ui8", "i32"), ("f32", "ui8"), ("i32", "ui8")):
        yield apply("cast", draw.tensor(source), to=type)
    for op in ("maximum", "greater"):
        yield apply(op, *draw.pair("ui8"))
    for type in (*INTEGERS, "i64", "ui8"):
        low, high = limits(type)
        yield apply("clamp", draw.tensor(type), low=draw.pick(0, 3), high=high)
        yield apply("clamp", draw.tensor(type), low=low, high=draw.pick(6, high - 1))
    for type in FLOATS:
        for mode, top in itertools.product(draw.nan_modes(type), (6.0, math.inf)):
            yield apply("clamp", draw.tensor(type), low=draw.pick(0.0, -top), high=top, **mode)


def _rescales(draw: Draw) -> Iterator[Tensor]:
    pairs = [*itertools.product((*INTEGERS, "i48"), INTEGERS), ("ui8", "i8"), ("i8", "ui8")]
    for (source, type), scale32 in itertools.product(pairs, (False, True)):
        if scale32 and source == "i48":
            continue
        channels = draw.pick(16, 70)  # more than 64 multipliers leave the IR
        count, width = draw.pick(1, channels), 31 if scale32 else 15
        least_shift = max(width + bits(source) - bits(type) - 2, 2)
        given = {
            "multiplier": draw.numbers(2 ** (width - 1), 2**width - 1, count),
            "shift": draw.numbers(least_shift, min(least_shift + 6, 62), count),
            "scale32": scale32,
            "double_round": scale32 and draw.pick(False, True),
        }
        for side, element in (("input", source), ("output", type)):
            given[f"{side}_zp"] = 128 if element == "ui8" else draw.zero_point(element)
            given[f"{side}_unsigned"] = element == "ui8"
        if draw.era >= 21:  # the attributes alone say that a type has no sign
            source, type = source.lstrip("u"), type.lstrip("u")
        pool = [number // 2 for number in draw.special(source)] if source == "i48" else None
        yield apply("rescale", draw.tensor(source, (4, channels), pool), to=type, **given)


def _reductions(draw: Draw) -> Iterator[Tensor]:
    for type in (*INTEGERS, *FLOATS, *draw.unsigned):
        for mode, pool in itertools.product(draw.nan_modes(type), draw.extremes(type)):
            for op in ("reduce_max", "reduce_min", "argmax"):
                x = draw.tensor(type, draw.pick((4, 16), (3, 70), (5, 1)), pool)
                yield apply(op, x, axis=draw.pick(0, 1), **mode)
            if type != "i32":
                kernel = draw.numbers(1, 3, 2)
                sizes, window = draw.window(kernel, dilated=False)
                x = draw.tensor(type, (2, *sizes, 3), pool)
                yield apply("max_pool2d", x, kernel=kernel, **window, **mode)
    for type in ("i32", *FLOATS):
        yield apply("reduce_sum", draw.tensor(type, pool=draw.terms(type)), axis=draw.pick(0, 1))
        yield apply("reduce_sum", draw.tensor(type, (2, 600), [1, 2, 3]), axis=1)
    for type in FLOATS:
        yield apply("reduce_product", draw.tensor(type, pool=draw.terms(type)), axis=0)
    for op in ("reduce_all", "reduce_any"):
        yield apply(op, draw.tensor("i1", pool=[0, 1]), axis=0)
    sums = [("i8", "i32"), ("i16", "i32"), ("f16", "f16"), *((type, "f32") for type in FLOATS)]
    sums += [(type, "i32") for type in draw.unsigned]
    for (type, acc_type), most in itertools.product(sums, (3, 9)):
        if draw.era == 17 and type in ("f16", "bf16"):  # its verifier rejects them
            continue
        kernel = draw.numbers(1, most, 2)
        sizes, given = draw.window(kernel, dilated=False)
        given |= {name: draw.zero_point(type) for name in ("input_zp", "output_zp")}
        x = draw.tensor(type, (2, *sizes, 3), draw.terms(type, finite=most > 3))
        yield apply("avg_pool2d", x, kernel=kernel, acc_type=acc_type, **given)


def _products(draw: Draw) -> Iterator[Tensor]:
    integers = [("i8", "i8", "i32", "i32"), ("i8", "i4", "i32", "i32"), ("i16", "i8", "i48", "i48")]
    integers += [(type, type, "i32", "i32") for type in draw.unsigned]
    if draw.era >= 20:
        floats = [("f16",) * 4, *((type, type, type, "f32") for type in FLOATS)]
    else:
        floats = [("f16",) * 4, *((type, type, "f32", "f32") for type in FLOATS)]
    ops = ["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"]
    for op, (source, weight, type, acc_type) in itertools.product(
        ops + ["fully_connected"] * (draw.era <= 20),
        integers + floats + floats[-1:] * 3,  # upstream has several ways for f32
    ):
        rank = {"conv3d": 3, "fully_connected": 0}.get(op, 2)
        kernel = draw.pick([1] * rank, draw.numbers(1, 3, rank), draw.numbers(2, 3, rank))
        sizes, given = draw.window(kernel, dilated=True)
        shape = (*kernel, 3, 2) if op == "depthwise_conv2d" else (6, *kernel, 3)
        if op == "transpose_conv2d":
            pads = [draw.numbers(1 - size, 2, 1)[0] for size in kernel for _ in range(2)]
            given = {"stride": draw.pick(given["stride"], kernel, [1, 1]), "out_pad": pads}
        biases = draw.pick(6, 6, 1) if rank else 6
        yield apply(
            op,
            draw.tensor(source, (2, *sizes, 3), draw.terms(source)),
            draw.tensor(weight, shape, draw.terms(weight, finite=True), first=False),
            draw.tensor(type, (biases,), draw.terms(type, finite=True), first=False),
            to=type,
            acc_type=acc_type,
            zero_points=(draw.zero_point(source), draw.zero_point(weight)),
            **(given if rank else {}),
        )
    pairs = [("i8", "i32"), ("i16", "i48"), ("f16", "f16"), *((type, "f32") for type in FLOATS)]
    for source, type in pairs + [(type, "i32") for type in draw.unsigned]:
        x = draw.tensor(source, (2, 5, 7), draw.terms(source))
        y = draw.tensor(source, (2, 7, 3), draw.terms(source), first=False)
        yield apply("matmul", x, y, to=type, zero_points=[draw.zero_point(source) for _ in "xy"])
    for part in range(2):
        x, y = (draw.tensor("f32", (2, 4, 8), draw.terms("f32", finite=True)) for _ in "xy")
        yield apply("rfft2d", x, part=part)
        yield apply("fft2d", x, y, part=part, inverse=draw.pick(False, True))


def _resizes(draw: Draw) -> Iterator[Tensor]:
    for source, mode in itertools.product(("i8", "i16", *FLOATS), ("NEAREST_NEIGHBOR", "BILINEAR")):
        type = {"i8": "i32", "i16": "i48"}.get(source, source) if mode == "BILINEAR" else source
        sizes = draw.numbers(1, 5, 2)
        scale, offset, border = [], [], []
        for size in sizes:
            unit, step = draw.pick((1, 1), (2, 1), (4, 2), (3, 2), (6, 4), (8, 2))
            first = draw.pick(0, -1, 1 - unit)
            scale += [unit, step]
            offset.append(first)
            border.append((first - (size - 1) * unit) % step)
        x = draw.tensor(source, (2, *sizes, 3), draw.terms(source))
        yield apply("resize", x, to=type, mode=mode, scale=scale, offset=offset, border=border)


def _moves(draw: Draw) -> Iterator[Tensor]:
    for type in (*_ALL, *draw.unsigned):
        x, y = draw.tensor(type, (2, 5, 3)), draw.tensor(type, (2, 2, 3), first=False)
        yield apply("identity", x)
        yield apply("concat", x, y, x, axis=1)
        value = draw.tensor(type, ()).data.item()
        yield apply("pad", x, padding=[draw.numbers(0, 2, 2) for _ in range(3)], value=value)
        yield apply("reshape", x, new_shape=draw.pick([2, 15], [2, 3, 5], [2, 1, 5, 3]))
        yield apply("reverse", x, axis=draw.pick(0, 1, 2))
        yield apply("slice", x, start=[0, 3, 1], size=draw.pick([2, 2, 2], [1, 1, 1]))
        yield apply("tile", x, multiples=draw.numbers(1, 3, 3))
        yield apply("transpose", x, perms=draw.pick([0, 2, 1], [2, 0, 1], [1, 2, 0]))
        if type != "i1":
            yield apply("gather", x, draw.tensor("i32", (2, 7), range(5), first=False))
            places = Tensor(np.array([[4, 0], [1, 3]]), "i32", is_constant=y.is_constant)
            yield apply("scatter", x, places, y)
    for type in ("i32", "f32"):
        x, y = (draw.tensor(type, pool=draw.terms(type)) for _ in "xy")
        yield apply("cond_if", draw.tensor("i1", ()), x, y)
        yield apply("while_loop", x, draw.tensor("i32", (), [0, 1, 2, 3]))


def _chains(draw: Draw) -> Iterator[Tensor]:
    """Pairs that a folder may take for less than they are. The first's result is exact."""
    for type in FLOATS:
        yield apply("exp", apply("log", draw.tensor(type, pool=[-2, -0.0, 1, math.inf, math.nan])))
        yield apply("log", apply("exp", draw.tensor(type, pool=[-200, 0, 200, math.nan])))
        yield apply("clamp", apply("clamp", draw.tensor(type), low=0, high=1), low=2, high=3)
        yield apply("cast", apply("cast", draw.tensor(type), to="i8"), to=type)
    for type in ("f16", "bf16"):
        yield apply("cast", apply("cast", draw.tensor("f32"), to=type), to="f32")
    yield apply("cast", apply("cast", draw.tensor("i32"), to="i8"), to="i32")
    yield apply("negate", apply("negate", draw.tensor("i8"), input_zp=9), output_zp=-3)
    x = draw.tensor("f32")
    yield from (apply(op, x, x) for op in ("equal", "greater_equal", "sub"))


def cases(era: int, form: str, seed: int) -> list[Tensor]:
    draw = Draw(era, form, np.random.default_rng([seed, era, FORMS.index(form)]))
    groups = [_elementwise, _integer_only, _conversions, _rescales, _reductions]
    groups += [_products, _resizes, _moves, _chains]
    every = [case for group in groups for case in group(draw)]
    return [x for x in every if _can_be_quantized(x, era)] if form == "quantized" else every


def _can_be_quantized(case: Tensor, era: int) -> bool:
    if (era >= 21 and case.op == "mul") or (era, case.op, case.type) == (21, "clamp", "ui8"):
        return False  # the verifier rejects them
    return any(each.type in QUANTIZED for each in (case, *case.operands))
