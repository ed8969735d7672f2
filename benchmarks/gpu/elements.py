"""MLIR's element types in NumPy: how they round, and numbers that try them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

#: The bits of the significand, and the least and the greatest exponent.
FLOATS = {
    "f16": (11, -14, 15),
    "bf16": (8, -126, 127),
    "f32": (24, -126, 127),
    "f64": (53, -1022, 1023),
}
INTEGERS = ["i8", "i16", "i32", "i64"]


def bits_of(type: str) -> int:
    return int(type.lstrip("bfi"))


def dtype_of(type: str) -> Any:
    """As the runner takes it."""
    special = {"bf16": "f4", "i1": "?"}
    return np.dtype(special.get(type, f"{type[0]}{bits_of(type) // 8}"))


def unsigned(numbers: Any) -> Any:
    return numbers.view(f"u{numbers.itemsize}")


def signed(numbers: Any) -> Any:
    """True is -1."""
    return -numbers.astype("i1") if numbers.dtype == bool else numbers


def rounded(numbers: Any, type: str) -> Any:
    """To the nearest, once. Integers wrap around."""
    if type not in FLOATS:
        return (numbers & 1 if type == "i1" and numbers.dtype != bool else numbers).astype(
            dtype_of(type)
        )
    digits, least, greatest = FLOATS[type]
    exact = numbers.astype(np.longdouble)
    scale = np.maximum(np.frexp(exact)[1] - 1, least) - (digits - 1)
    near = np.ldexp(np.rint(np.ldexp(exact, -scale)), scale)
    overflows = np.abs(near) >= np.ldexp(np.longdouble(2), greatest)
    return np.where(overflows, np.copysign(np.inf, near), near).astype(dtype_of(type))


def edges_of(type: str) -> Any:
    if type == "i1":
        return np.array([False, True])
    if type in INTEGERS:
        info = np.iinfo(dtype_of(type))
        return np.array(
            [0, 1, -1, 2, -2, info.min, info.min + 1, info.max, info.max - 1], info.dtype
        )
    digits, least, greatest = FLOATS[type]
    sizes = [0, 0.5, 1, 1.5, 2.5, np.inf, np.nan, 2.0**least, 2.0 ** (least - digits + 1)]
    sizes += [2.0**greatest * (2 - 2.0 ** (1 - digits))]
    return rounded(np.array([*sizes, *(-np.array(sizes))]), type)


def _random_numbers(type: str, count: int, random: np.random.Generator) -> Any:
    """A third are ordinary, a third come from the whole range, and a third are hard to round."""
    if type == "i1":
        return random.random(count) < 0.5
    if type in INTEGERS:
        info = np.iinfo(dtype_of(type))
        anywhere = random.integers(info.min, info.max, count)
        ties = (2 ** random.choice([8, 11, 24, 53], count) + 1) << random.integers(0, 9, count)
        kinds = [
            random.integers(-100, 100, count),
            anywhere >> random.choice([0, 0, 3, 20, 40], count),
        ]
        kinds.append(ties + random.integers(-1, 2, count))
    else:
        digits, least, greatest = FLOATS[type]
        exponents = random.integers(least - digits, greatest, count)
        ties = 1 + random.choice([1, 3], count) * 2.0 ** -random.choice([8, 11, 24], count)
        kinds = [random.normal(0, 3, count), np.ldexp(random.uniform(-2, 2, count), exponents)]
        kinds.append(
            (ties + random.choice([0, 2**-40, -(2**-40)], count))
            * random.choice([-1, 2**15], count)
        )
    return rounded(np.choose(random.integers(0, 3, count), kinds), type)


def operands_of(types: Sequence[str], count: int, random: np.random.Generator) -> list[Any]:
    """They start with every pair of the first two's edge cases."""
    operands = [_random_numbers(type, count, random) for type in types]
    for operand, edges in zip(operands, np.meshgrid(*map(edges_of, types[:2])), strict=False):
        operand[: edges.size] = edges.ravel()
    return operands
