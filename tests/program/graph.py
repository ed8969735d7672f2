"""A function under construction: its MLIR, and beside each line the NumPy that means the same.

Floats hold small whole numbers, and a step that could round is dropped. So any order of summing
gives the same result, and results are compared exactly.
"""

import random
from dataclasses import dataclass

import numpy as np

#: NumPy has no bf16. f32 holds its values.
DTYPES = {"f16": "f2", "bf16": "f4", "f32": "f4", "f64": "f8", "i1": "?"}
DTYPES |= {"i8": "i1", "i16": "i2", "i32": "i4", "i64": "i8"}
_EXACT_UP_TO = {"f16": 2**11, "bf16": 2**8, "f32": 2**24, "f64": 2**24}
_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 13, 16, 17, 32, 37, 64, 130]
_MOST_ELEMENTS = 20_000


class UnfitError(Exception):
    """The step does not suit the values at hand."""


def require(condition):
    if not condition:
        raise UnfitError


def is_float(element):
    return "f" in element


def require_exact(magnitudes, element):
    require(not is_float(element) or np.all(np.abs(magnitudes) <= _EXACT_UP_TO[element]))


@dataclass(frozen=True)
class Type:
    shape: tuple
    element: str
    #: The axes whose sizes are left to run time.
    open: frozenset = frozenset()

    def __str__(self):
        sizes = ("?" if axis in self.open else str(n) for axis, n in enumerate(self.shape))
        return f"tensor<{'x'.join([*sizes, self.element])}>"


@dataclass(frozen=True)
class Tensor:
    name: str
    type: Type

    shape = property(lambda self: self.type.shape)
    element = property(lambda self: self.type.element)
    rank = property(lambda self: len(self.type.shape))

    def __str__(self):
        return self.name


class Graph:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.sizes = self.random.sample(_SIZES, 3) + [0] * self.chance(0.1)
        self.elements = self.random.sample([*DTYPES, "f32", "f32"], 2)
        self.openness = self.random.choice([0, 0, 0.3, 0.8])
        self.arguments = []  # name, type, array
        self.lines = []
        #: Each computes its results into `arrays`. A loop runs its own again.
        self.steps = []
        self.arrays = {}
        self.visible = []
        self.count = 0

    def chance(self, probability):
        return self.random.random() < probability

    def shape(self, rank=None):
        rank = self.random.choice([0, 1, 1, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        return tuple(self.random.choices(self.sizes, k=rank))

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def line(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def run(self, step):
        step()
        self.steps.append(step)

    def define(self, text, type, compute, *operands):
        require(np.prod(type.shape) <= _MOST_ELEMENTS)
        result = Tensor(self.line(text), type)
        self.bind(result, compute, *operands)
        return result

    def bind(self, result, compute, *operands):
        def step():
            array = np.asarray(compute(*(self.arrays[operand] for operand in operands)))
            require_exact(array, result.element)
            assert array.shape == result.shape
            self.arrays[result] = array.astype(DTYPES[result.element])

        self.run(step)
        self.visible.append(result)

    def attempt(self, make):
        """Adds a step, or leaves the graph as it was."""
        lists = [self.arguments, self.lines, self.steps, self.visible]
        saved = [list(each) for each in lists]
        try:
            return make(self)
        except UnfitError:
            self.arguments, self.lines, self.steps, self.visible = saved
            return None

    def array(self, shape, element):
        require(np.prod(shape) <= _MOST_ELEMENTS)
        low, high = (0, 2) if element == "i1" else (-3, 4)
        return np.asarray(self.numbers.integers(low, high, shape)).astype(DTYPES[element])

    def argument(self, array, element):
        axes = frozenset(axis for axis in range(array.ndim) if self.chance(self.openness))
        tensor = Tensor(self.fresh(), Type(array.shape, element, axes))
        self.arguments.append((tensor.name, tensor.type, array))
        self.arrays[tensor] = array
        self.visible.append(tensor)
        return tensor

    def scalar_argument(self, value, type):
        self.arguments.append((self.fresh(), type, np.asarray(value)))
        return self.arguments[-1][0]

    def scalar(self, value, element):
        return self.line(f"arith.constant {literal(value, element)} : {element}")

    def constant(self, shape, element):
        array = self.array(shape if self.chance(0.5) and 0 < np.prod(shape) < 99 else (), element)
        type = Type(shape, element)
        text = f"arith.constant dense<{literal(array.tolist(), element)}> : {type}"
        return self.define(text, type, lambda: np.broadcast_to(array, shape))

    def any(self):
        """Mostly a recent value, so that chains grow long."""
        if not self.visible or self.chance(0.1):
            return self.like(self.shape(), self.random.choice(self.elements))
        return self.random.choice(self.visible[-2:] if self.chance(0.6) else self.visible)

    def like(self, shape, element):
        shape = tuple(shape)
        fitting = [t for t in self.visible if (t.shape, t.element) == (shape, element)]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting)
        if self.chance(0.2):
            return self.constant(shape, element)
        return self.argument(self.array(shape, element), element)

    def cast(self, tensor, type):
        if tensor.type == type:
            return tensor
        return self.define(f"tensor.cast {tensor} : {tensor.type} to {type}", type, same, tensor)

    def size(self, size):
        """The size as it is, or as that of an axis that only run time knows."""
        axes = [(t, a) for t in self.visible for a in sorted(t.type.open) if t.shape[a] == size]
        if not axes or self.chance(0.1):
            return size
        tensor, axis = self.random.choice(axes)
        return self.line(f"tensor.dim {tensor}, {self.scalar(axis, 'index')} : {tensor.type}")

    def empty(self, shape, element):
        """What it holds is not defined, so no later step may pick it."""
        sizes = [self.size(size) for size in shape]
        type = Type(tuple(shape), element, open_axes(sizes))
        given = ", ".join(sizes[axis] for axis in sorted(type.open))
        return Tensor(self.line(f"tensor.empty({given}) : {type}"), type)

    def destination(self, shape, element):
        return self.like(shape, element) if self.chance(0.25) else self.empty(shape, element)

    def start(self, shape, element):
        """The first values of an accumulator."""
        if self.chance(0.4):
            return self.like(shape, element)
        value, empty = self.random.choice([0, 0, 1]), self.empty(shape, element)
        text = f"linalg.fill ins({self.scalar(value, element)} : {element}) {outs(empty)}"
        return self.define(f"{text} -> {empty.type}", empty.type, lambda: np.full(shape, value))

    def function(self, name, results):
        arguments = ", ".join(f"{name}: {type}" for name, type, _ in self.arguments)
        body = "\n  ".join([*self.lines, f"return {typed(*results)}"])
        return f"func.func @{name}({arguments}) -> ({types(*results)}) {{\n  {body}\n}}\n"


def same(array):
    return array


def open_axes(sizes):
    return frozenset(axis for axis, size in enumerate(sizes) if isinstance(size, str))


def literal(value, element):
    if isinstance(value, list):
        return f"[{', '.join(literal(item, element) for item in value)}]"
    return str(float(value) if is_float(element) else int(value))


def listed(items):
    return f"[{', '.join(map(str, items))}]"


def types(*tensors):
    return ", ".join(str(tensor.type) for tensor in tensors)


def typed(*tensors):
    return f"{', '.join(map(str, tensors))} : {types(*tensors)}"


def ins(*tensors):
    return f"ins({typed(*tensors)})" if tensors else ""


def outs(*tensors):
    return f"outs({typed(*tensors)})"
