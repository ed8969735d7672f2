"""Gives a sum of products the loops and the layouts of a named op, such as linalg.matmul.

By then the stages may have dropped its loops of one turn, split its columns into panels, and
changed the order of its operands' axes.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.contraction import Factor
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.kernel import Contract
from scons_mlir.ir import Body, Builder, Op, Value, affine, attributes, linalg, tensors
from scons_mlir.ir.linalg import Access

#: For each new axis, the old axes that make it up. One of none has the size 1.
_Axes = list[list[int]]


@dataclass(frozen=True)
class Fit:
    """How a kernel's product is one of a pattern such as "m k, k n, m n". "h+i" is a window."""

    factors: tuple[Factor, Factor]
    #: Of each factor.
    axes: tuple[_Axes, _Axes]
    #: For each axis of the result, the kernel's loops.
    result: _Axes
    #: For each window, its stride and its dilation.
    windows: list[tuple[int, int]]

    @staticmethod
    def all(kernel: Contract, pattern: str) -> Iterator[Fit]:
        named = [[axis.split("+") for axis in part.split()] for part in pattern.split(",")]
        for left, right in itertools.permutations(
            (kernel.contraction.left, kernel.contraction.right)
        ):
            if (fit := _fit(kernel, (left, right), named)) and _can_reloop(kernel, fit.result):
                yield fit

    @property
    def cost(self) -> tuple[int, int, int]:
        """All 0 if the kernel has this very form."""
        layouts = (*self.axes, self.result)
        groups = [group for axes in layouts for group in axes]
        reordered = sum(not _is_in_order(axes) for axes in layouts)
        return groups.count([]), reordered, sum(len(group) > 1 for group in groups)


def _fit(
    kernel: Contract, factors: tuple[Factor, Factor], named: list[list[list[str]]]
) -> Fit | None:
    accesses = (factors[0].access, factors[1].access, kernel.main.accesses[-1])
    sums = [axis.linear for axis in accesses[0].axes if axis.plain_loop is None]
    windows = [axis for axis in named[0] if len(axis) > 1]
    if len(sums) != len(windows) or not accesses[1].is_permutation:
        return None
    loops: dict[str, list[int]] = {}
    steps = []
    for form, (outer, inner) in zip(sums, windows, strict=True):
        pair = sorted(form.coefficients) if form and not form.constant else []
        if not form or [n in kernel.parallel for n in pair] != [True, False]:
            return None
        loops[outer], loops[inner] = pair[:1], pair[1:]
        steps.append((form.step(pair[0]), form.step(pair[1])))
    taken = {loop for group in loops.values() for loop in group}
    for letter in {letter for part in named for axis in part for letter in axis}:
        where = [any(letter in axis for axis in part) for part in named]
        alike = [n for n in range(len(kernel.sizes)) if [n in a.loops for a in accesses] == where]
        loops.setdefault(letter, [loop for loop in alike if loop not in taken])
        if not {*loops[letter]} <= {*alike}:
            return None
    left, right, result = (
        [_axes_of(access, loops[axis[0]]) for axis in part]
        for access, part in zip(accesses, named, strict=True)
    )
    for access, axes in zip(accesses, (left, right, result), strict=True):
        if sorted(itertools.chain(*axes)) != list(range(len(access.axes))):
            return None
    is_whole = sum(map(len, loops.values())) == len(kernel.sizes)
    return Fit(factors, (left, right), result, steps) if is_whole else None


def _axes_of(access: Access, loops: Sequence[int]) -> list[int]:
    return [axis for loop in loops for axis in access.axes_along(loop)]


def _can_reloop(kernel: Contract, groups: _Axes) -> bool:
    if groups == [[loop] for loop in kernel.parallel]:
        return True
    ends = [Generic(kernel.ops[role]) for role in ("start", "finish")]
    return all(
        not end.indexed_loops
        and len(end.outputs) == 1
        and all(_merged(access, groups) is not None for access in end.accesses)
        for end in ends
    )


def _merged(access: Access, groups: _Axes) -> _Axes | None:
    """Its axes, with those of each group as one. None unless they are all neighbours, or absent."""
    merged = [[axis] for axis in range(len(access.axes))]
    for group in (group for group in groups if group[1:] and access.loops & {*group}):
        first = access.axes_along(*group)[0]
        axes = list(range(first, first + len(group)))
        if access.axes_along(*group) != axes or [access.plain_loops[n] for n in axes] != group:
            return None
        merged = [axes if each == [first] else each for each in merged if each[0] not in axes[1:]]
    return merged


def reloop(build: Builder, end: Generic, groups: _Axes, accumulator: Value) -> None:
    """Gives the start or the finish a loop for each group, and this accumulator for its own."""
    number = {group[0]: affine.loop(new) for new, group in enumerate(groups) if group}
    accesses = []
    for position, (value, access) in enumerate(zip(end.op.operands, end.accesses, strict=True)):
        if value.is_shaped and not value.behind("tensor.cast").made_by("bufferization.to_tensor"):
            end.op.operands[position] = accumulator
            accesses.append(linalg.identity(len(groups)))
            continue
        axes = _merged(access, groups) or []
        end.op.operands[position] = arranged(build, value, axes) if value.is_shaped else value
        firsts = Access(tuple(access.axes[group[0]] for group in axes))
        accesses.append(firsts.substitute(number.__getitem__))
    end.op.name = Generic.NAME
    linalg.set_loops(end.op, accesses, len(groups), [])
    end.op.result.type = end.outputs[0].type


def arranged(build: Builder, tensor: Value, axes: _Axes) -> Value:
    if not _is_in_order(axes):
        tensor = _transposed(build, tensor, list(itertools.chain(*axes)))
    numbers = itertools.count()
    groups = [[next(numbers) for _ in group] for group in axes if group]
    if any(group[1:] for group in groups):
        tensor = tensors.collapse(build, tensor, groups)
    if all(axes):
        return tensor
    given = iter(build.sizes(tensor))
    sizes = [next(given) if group else 1 for group in axes]
    return tensors.expand(build, tensor, _with_units(axes), sizes)


def restored(build: Builder, tensor: Value, axes: _Axes, like: Value) -> Value:
    """Undoes `arranged` of `like`, whose axes stayed in order."""
    if not all(axes):
        tensor = tensors.collapse(build, tensor, _with_units(axes))
    if any(group[1:] for group in axes):
        tensor = tensors.expand(build, tensor, list(filter(None, axes)), build.sizes(like))
    return tensor


def merged_result(finish: Generic, groups: _Axes) -> _Axes:
    return _merged(finish.accesses[-1], groups) or []


def _is_in_order(axes: _Axes) -> bool:
    flat = list(itertools.chain(*axes))
    return flat == sorted(flat)


def _with_units(axes: _Axes) -> _Axes:
    """The groups of a reshape that adds the axes of size 1."""
    groups: _Axes = []
    for axis, group in enumerate(axes):
        if not groups or (group and any(axes[n] for n in groups[-1])):
            groups.append([])
        groups[-1].append(axis)
    return groups if any(axes) else []


def _transposed(build: Builder, tensor: Value, order: list[int]) -> Value:
    """Not by a linalg op, which the script might match."""
    old = build.sizes(tensor)
    sizes = [old[axis] for axis in order]
    type = Value(tensors.tensor_type(sizes, tensor.element)).shaped.memref
    buffer = build.allocate(type, sizes=[size for size in sizes if isinstance(size, Value)])
    body = Body(*["index"] * len(order))
    element = body.load(tensor, *(body.arguments[order.index(n)] for n in range(len(order))))
    body.store(element, buffer, *body.arguments)
    body.add(Op("scf.reduce"))
    bounds = map(build.index, [*[0] * len(order), *sizes, *[1] * len(order)])
    loop = build.add(Op("scf.parallel", list(bounds), regions=[[body.block]]))
    attributes.set_segments(loop, *[len(order)] * 3, 0)
    return build.to_tensor(buffer)
