"""Random steps that move elements: slices, pads, reshapes and gathers, and the TOSA forms."""

import math
from dataclasses import replace

import numpy as np

from program.graph import Type, ins, is_float, listed, open_axes, outs, require, require_exact
from program.graph_compute import arithmetic, generic, letters


def _part(g, tensor):
    """A slice's text, its type, and its NumPy index."""
    require(all(tensor.shape[n] or n in tensor.type.open for n in range(tensor.rank)))
    offsets, sizes, steps, index = [], [], [], []
    for whole in tensor.shape:
        offset, step, size = 0, 1, whole
        if whole and g.chance(0.6):
            offset, step = g.random.randrange(whole), g.random.choice([1, 1, 1, 2, 3])
            most = len(range(offset, whole, step))
            size = g.random.choice([most, *(n for n in g.sizes if 0 < n <= most)])
        index.append(slice(offset, offset + size * step, step))
        offsets.append(g.scalar_argument(offset, "index") if g.chance(0.15) else offset)
        sizes.append(g.size(size))
        steps.append(step)
    shape = np.empty(tensor.shape)[tuple(index)].shape
    kept = [axis for axis, size in enumerate(sizes) if size != 1 or g.chance(0.5)]
    type = Type(tuple(shape[a] for a in kept), tensor.element, open_axes(sizes[a] for a in kept))
    return f"{tensor}{listed(offsets)} {listed(sizes)} {listed(steps)}", type, tuple(index)


def extract_slice(g):
    x = g.any()
    place, type, index = _part(g, x)
    text = f"tensor.extract_slice {place} : {x.type} to {type}"
    return g.define(text, type, lambda array: array[index].reshape(type.shape), x)


def insert_slice(g, x=None):
    x = x or g.any()
    place, type, index = _part(g, x)
    if g.chance(0.4):  # updates the slice where it is
        text = f"tensor.extract_slice {place} : {x.type} to {type}"
        part = g.define(text, type, lambda array: array[index].reshape(type.shape), x)
    else:
        part = g.cast(g.like(type.shape, x.element), type)
    part = arithmetic(g, part) if g.chance(0.6) else part

    def compute(old, new):
        result = old.copy()
        result[index] = new.reshape(old[index].shape)
        return result

    text = f"tensor.insert_slice {part} into {place} : {type} into {x.type}"
    return g.define(text, x.type, compute, x, part)


def single_element(g, x=None):
    x = x or g.any()
    y = g.like(g.shape(), x.element)
    require(all(x.shape + y.shape))
    to, source = (tuple(map(g.random.randrange, tensor.shape)) for tensor in (x, y))
    at, origin = (listed([g.scalar(n, "index") for n in index]) for index in (to, source))
    element = g.line(f"tensor.extract {y}{origin} : {y.type}")

    def compute(old, other):
        result = old.copy()
        result[to] = other[source]
        return result

    return g.define(f"tensor.insert {element} into {x}{at} : {x.type}", x.type, compute, x, y)


def pad(g):
    x, value = g.any(), g.random.randint(0, 1)
    require(x.rank)
    low, high = (g.random.choices([0, 0, 1, 2], k=x.rank) for _ in range(2))
    type = replace(x.type, shape=tuple(map(sum, zip(low, x.shape, high, strict=True))))
    indices = ", ".join(f"%{loop}: index" for loop in letters(x))
    body = f"^bb0({indices}): tensor.yield {g.scalar(value, x.element)} : {x.element}"
    text = f"tensor.pad {x} low{low} high{high} {{ {body} }} : {x.type} to {type}"
    widths = list(zip(low, high, strict=True))
    return g.define(text, type, lambda array: np.pad(array, widths, constant_values=value), x)


def concat(g):
    x = g.any()
    require(x.rank)
    axis = g.random.randrange(x.rank)

    def resized(size):
        return (*x.shape[:axis], size, *x.shape[axis + 1 :])

    parts = [x, *(g.like(resized(n), x.element) for n in g.shape(g.random.randint(1, 2)))]
    g.random.shuffle(parts)
    opens = [part.type.open for part in parts]
    axes = frozenset.intersection(*opens) | (frozenset.union(*opens) & {axis})
    type = Type(resized(sum(part.shape[axis] for part in parts)), x.element, axes)
    signature = f"({', '.join(str(part.type) for part in parts)}) -> {type}"
    text = f"tensor.concat dim({axis}) {', '.join(map(str, parts))} : {signature}"
    return g.define(text, type, lambda *arrays: np.concatenate(arrays, axis), *parts)


def transpose(g):
    x = g.any()
    require(x.rank > 1)
    order = g.random.sample(range(x.rank), x.rank)
    empty = g.destination([x.shape[axis] for axis in order], x.element)
    axes = frozenset(n for n, axis in enumerate(order) if axis in x.type.open)
    x = g.cast(x, replace(x.type, open=frozenset(order[n] for n in empty.type.open)))
    text = f"linalg.transpose {ins(x)} {outs(empty)} permutation = {order}"
    result = g.define(text, empty.type, lambda array: array.transpose(order), x)
    return g.cast(result, replace(result.type, open=axes))


def broadcast(g):
    x = g.any()
    require(x.rank < 4)
    axis = g.random.randint(0, x.rank)
    out = g.empty(x.shape[:axis] + g.shape(1) + x.shape[axis:], x.element)
    axes = frozenset(n - (n > axis) for n in out.type.open - {axis})
    x = g.cast(x, replace(x.type, open=axes))
    text = f"linalg.broadcast {ins(x)} {outs(out)} dimensions = [{axis}]"
    return g.define(
        text, out.type, lambda a: np.broadcast_to(np.expand_dims(a, axis), out.shape), x
    )


def collapse(g):
    x = g.any()
    require(x.rank > 1)
    groups = [[0]]
    for axis in range(1, x.rank):
        groups[-1:] = [[*groups[-1], axis]] if g.chance(0.6) else [groups[-1], [axis]]
    require(len(groups) < x.rank)
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    axes = frozenset(n for n, group in enumerate(groups) if x.type.open & set(group))
    type = Type(shape, x.element, axes)
    text = f"tensor.collapse_shape {x} {groups} : {x.type} into {type}"
    return g.define(text, type, lambda array: array.reshape(shape), x)


def expand(g):
    x = g.any()
    require(0 < x.rank < 5)
    axis = g.random.randrange(x.rank)
    factor = g.random.choice([n for n in range(1, 17) if x.shape[axis] % n == 0])
    shape = (*x.shape[:axis], x.shape[axis] // factor, factor, *x.shape[axis + 1 :])
    sizes = list(shape)
    for old in sorted(x.type.open):
        size = g.line(f"tensor.dim {x}, {g.scalar(old, 'index')} : {x.type}")
        if old == axis:
            size = g.line(f"arith.divui {size}, {g.scalar(factor, 'index')} : index")
        sizes[old + (old > axis)] = size
    groups = [[n, n + 1] if n == axis else [n + (n > axis)] for n in range(x.rank)]
    type = Type(shape, x.element, open_axes(sizes))
    text = f"tensor.expand_shape {x} {groups} output_shape {listed(sizes)} : {x.type} into {type}"
    return g.define(text, type, lambda array: array.reshape(shape), x)


def gather(g):
    x = g.any()
    require(x.rank and all(x.shape))
    axis, loops = g.random.randrange(x.rank), letters(x)
    ids = g.argument(g.numbers.integers(0, x.shape[axis], g.shape(1), "i4"), "i32")
    out = g.destination(x.shape[:axis] + ids.shape + x.shape[axis + 1 :], x.element)
    body = " ".join(
        f"%{loop} = arith.index_cast %e0 : i32 to index"
        if n == axis
        else f"%{loop} = linalg.index {n} : index"
        for n, loop in enumerate(loops)
    )
    body += f" %r = tensor.extract {x}{listed(f'%{loop}' for loop in loops)} : {x.type}"
    body += f" linalg.yield %r : {x.element}"
    text = generic(loops, [(ids, loops[axis])], [(out, loops)], body)
    return g.define(text, out.type, lambda table, at: table.take(at, axis), x, ids)


def tosa(g):
    x = g.any()
    require(x.rank and all(x.shape) and x.element in ("f16", "f32", "i32") and not x.type.open)
    axis = g.random.randrange(x.rank)

    def op(name, others, options, compute):
        tensors = [x, *(other for other in others if not isinstance(other, list))]
        operands = [(tensor.name, str(tensor.type)) for tensor in tensors]
        for sizes in (other for other in others if isinstance(other, list)):
            shape = f"!tosa.shape<{len(sizes)}>"
            values = f"values = dense<{sizes}> : tensor<{len(sizes)}xindex>"
            operands.append((g.line(f"tosa.const_shape {{{values}}} : () -> {shape}"), shape))
        type = Type(compute(*(g.arrays[tensor] for tensor in tensors)).shape, x.element)
        names, types = (", ".join(column) for column in zip(*operands, strict=True))
        text = f"tosa.{name} {names} {{{options}}} : ({types}) -> {type}"
        return g.define(text, type, compute, *tensors)

    def summed(array):
        if is_float(x.element):
            require_exact(np.abs(array).sum(axis, "f8"), x.element)
        return array.sum(axis, keepdims=True)

    along, order = f"axis = {axis} : i32", g.random.sample(range(x.rank), x.rank)
    permutation = f"perms = array<i32: {', '.join(map(str, order))}>"
    shape, repeats = [x.shape[n] for n in order], g.random.choices([1, 2], k=x.rank)
    starts = [g.random.randrange(size) for size in x.shape]
    rest = [size - start for size, start in zip(x.shape, starts, strict=True)]
    other = g.like([size if g.chance(0.6) else 1 for size in x.shape], x.element)
    choices = [
        ("sub", [other], "", np.subtract),
        ("maximum", [other], "", np.maximum),
        ("abs", [], "", np.abs),
        ("reduce_sum", [], along, summed),
        ("reduce_max", [], along, lambda array: array.max(axis, keepdims=True)),
        ("reverse", [], along, lambda array: np.flip(array, axis)),
        ("transpose", [], permutation, lambda array: array.transpose(order)),
        ("reshape", [shape], "", lambda array: array.reshape(shape)),
        ("tile", [repeats], "", lambda array: np.tile(array, repeats)),
        ("slice", [starts, rest], "", lambda array: array[tuple(slice(n, None) for n in starts)]),
    ]
    return op(*g.random.choice(choices))


STEPS = [extract_slice, insert_slice, single_element, pad, concat, transpose, broadcast]
STEPS += [collapse, expand, gather, tosa, tosa]
