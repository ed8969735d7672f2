"""Random steps that compute: elementwise ops, reductions, contractions and windows."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from program.graph import Tensor, ins, is_float, listed, outs, require, require_exact

_FLOAT = {"addf": np.add, "mulf": np.multiply, "maximumf": np.maximum, "minnumf": np.minimum}
_BITS = {"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor}
_INTEGER = {"addi": np.add, "muli": np.multiply, "maxsi": np.maximum, "minsi": np.minimum} | _BITS


def combiner(g, element):
    table = _FLOAT if is_float(element) else _BITS if element == "i1" else _INTEGER
    return g.random.choice(list(table.items()))


def generic(loops, inputs, outputs, body):
    """Operands come with their axes' expressions. The body's arguments are %e0, %e1, …."""
    operands = inputs + outputs
    maps = (f"affine_map<({', '.join(loops)}) -> ({', '.join(axes)})>" for _, axes in operands)
    kinds = ('"parallel"' if loop in outputs[0][1] else '"reduction"' for loop in loops)
    elements = ", ".join(f"%e{n}: {t.element}" for n, (t, _) in enumerate(operands))
    return (
        f"linalg.generic {{indexing_maps = {listed(maps)}, iterator_types = {listed(kinds)}}} "
        f"{ins(*(t for t, _ in inputs))} {outs(*(t for t, _ in outputs))} "
        f"{{ ^bb0({elements}): {body} }} -> ({', '.join(str(t.type) for t, _ in outputs)})"
    )


def letters(tensor):
    return "abcdefgh"[: tensor.rank]


def shuffled(g, items, keep=1.0):
    kept = [item for item in items if g.chance(keep)]
    return "".join(g.random.sample(kept, len(kept)) if g.chance(0.4) else kept)


def _spread(array, axes, loops):
    """With an axis for each loop."""
    ordered = array.transpose([axes.index(loop) for loop in loops if loop in axes])
    return ordered[tuple(slice(None) if loop in axes else None for loop in loops)]


def arithmetic(g, x=None):
    x = x or g.any()
    y = g.cast(g.like(x.shape, x.element), x.type)
    name, ufunc = combiner(g, x.element)
    require(name != "xori" or not x.type.open)  # MLIR folds x ^ x to a constant of no shape
    return g.define(f"arith.{name} {x}, {y} : {x.type}", x.type, ufunc, x, y)


def named_elementwise(g):
    x = g.any()
    require(x.element != "i1")
    y, out = g.like(x.shape, x.element), g.destination(x.shape, x.element)
    name, ufunc = g.random.choice([("add", np.add), ("sub", np.subtract), ("max", np.maximum)])
    text = f"linalg.{name} {ins(x, y)} {outs(out)} -> {out.type}"
    if g.chance(0.3):
        name, ufunc = combiner(g, x.element)
        x, y = g.cast(x, out.type), g.cast(y, out.type)
        text = f"linalg.map {{ arith.{name} }} {ins(x, y)} {outs(out)}"
    return g.define(text, out.type, ufunc, x, y)


def broadcasting(g):
    x = g.any()
    loops = letters(x)
    sizes = dict(zip(loops, x.shape, strict=True))
    axes, order = shuffled(g, loops, 0.6), shuffled(g, loops)
    ones = {axis for axis in axes if g.chance(0.2)}
    y = g.like([1 if axis in ones else sizes[axis] for axis in axes], x.element)
    updates = g.chance(0.3)
    out = (g.like if updates else g.destination)([sizes[axis] for axis in order], x.element)
    (first, inner), (second, outer) = combiner(g, x.element), combiner(g, x.element)
    body = f"%p = arith.{first} %e0, %e1 : {x.element} %q = arith.{second} %p, %e2 : {x.element} "
    body += f"linalg.yield {'%q' if updates else '%p'} : {x.element}"

    def compute(x_array, y_array, *old):
        new = inner(_spread(x_array, loops, order), _spread(y_array, axes, order))
        require_exact(new, x.element)
        return outer(new, *old) if old else new

    inputs = [(x, loops), (y, ["0" if axis in ones else axis for axis in axes])]
    text = generic(shuffled(g, loops), inputs, [(out, order)], body)
    return g.define(text, out.type, compute, x, y, *[out] * updates)


def selection(g):
    x = g.any()
    require(x.element != "i1")
    y, z = (g.cast(g.like(x.shape, x.element), x.type) for _ in range(2))
    require(y is not x or not x.type.open)  # MLIR folds x < x to a constant of no shape
    compare = "cmpf olt" if is_float(x.element) else "cmpi slt"
    flags = replace(x.type, element="i1")
    less = g.define(f"arith.{compare}, {x}, {y} : {x.type}", flags, np.less, x, y)
    text = f"arith.select {less}, {z}, {x} : {flags}, {x.type}"
    return g.define(text, x.type, np.where, less, z, x)


def conversion(g):
    x, element = g.any(), g.random.choice(g.elements)
    old, new = (int(name.lstrip("bfi")) for name in (x.element, element))
    require(element != "i1" and (old != new or is_float(x.element) != is_float(element)))
    sign = "u" if x.element == "i1" else "s"
    name = {
        (True, True): "extf" if new > old else "truncf",
        (True, False): "fptosi",
        (False, True): f"{sign}itofp",
        (False, False): f"ext{sign}i" if new > old else "trunci",
    }[is_float(x.element), is_float(element)]

    def compute(array):
        require(name != "fptosi" or np.all(np.abs(array) < 128))
        return array.astype("f8") if is_float(element) else array

    type = replace(x.type, element=element)
    return g.define(f"arith.{name} {x} : {x.type} to {type}", type, compute, x)


def reduction(g):
    x = g.any()
    loops, named = letters(x), g.chance(0.4)
    kept = shuffled(g, loops, 0.5)
    kept = "".join(sorted(kept)) if named else kept
    axes = tuple(n for n, loop in enumerate(loops) if loop not in kept)
    require(axes)
    name, ufunc = combiner(g, x.element)
    require(name != "mulf")
    out = g.start([x.shape[loops.index(loop)] for loop in kept], x.element)
    body = f"%r = arith.{name} %e1, %e0 : {x.element} linalg.yield %r : {x.element}"
    text = generic(shuffled(g, loops), [(x, loops)], [(out, kept)], body)
    if named:
        x = g.cast(x, replace(x.type, open=frozenset(loops.index(kept[n]) for n in out.type.open)))
        text = f"linalg.reduce {{ arith.{name} }} {ins(x)} {outs(out)} dimensions = {list(axes)}"

    def compute(array, start):
        if not array.size:
            return start
        if name == "addf":
            require_exact(np.abs(array).sum(axes, "f8").max() + np.abs(start), x.element)
        return ufunc(start, _spread(ufunc.reduce(array, axes), sorted(kept), kept))

    return g.define(text, out.type, compute, x, out)


def argmax(g):
    x = g.any()
    require(x.rank and x.element != "i1" and all(x.shape))
    axis, loops = g.random.randrange(x.rank), letters(x)
    kept, shape = loops.replace(loops[axis], ""), x.shape[:axis] + x.shape[axis + 1 :]
    best, place = g.start(shape, x.element), g.start(shape, "i32")
    body = f"""%i = linalg.index {axis} : index %n = arith.index_cast %i : index to i32
      %more = arith.{"cmpf ogt" if is_float(x.element) else "cmpi sgt"}, %e0, %e1 : {x.element}
      %b = arith.select %more, %e0, %e1 : {x.element} %p = arith.select %more, %n, %e2 : i32
      linalg.yield %b, %p : {x.element}, i32"""
    results = [Tensor(g.fresh(), best.type), Tensor(g.fresh(), place.type)]
    text = generic(loops, [(x, loops)], [(best, kept), (place, kept)], body)
    g.lines.append(f"{results[0]}, {results[1]} = {text}")
    g.bind(results[0], lambda a, b: np.maximum(a.max(axis), b), x, best)
    g.bind(results[1], lambda a, b, p: np.where(a.max(axis) > b, a.argmax(axis), p), x, best, place)
    return results[1]


def _sum_of_products(equation, element, window=lambda array: array):
    def compute(first, second, start):
        wide = "f8" if is_float(element) else "i8"
        first, second = window(first).astype(wide), second.astype(wide)
        require_exact(np.einsum(equation, abs(first), abs(second)) + abs(start), element)
        return np.add(np.einsum(equation, first, second), start)

    return compute


_PRODUCTS = {"dot": "a,a->", "vecmat": "a,an->n", "matvec": "ab,b->a", "matmul": "ab,bn->an"}
_PRODUCTS |= {"matmul_transpose_b": "ab,nb->an", "batch_matmul": "abc,acn->abn"}


def contraction(g):
    x = g.any()
    require(x.element != "i1" and x.rank)
    loops = letters(x)
    sizes = dict(zip(loops + "n", x.shape + g.shape(1), strict=True))
    name, equation = g.random.choice(list(_PRODUCTS.items()))
    if not equation.startswith(f"{loops},"):
        name, other = None, shuffled(g, sizes, 0.6)
        equation = f"{loops},{other}->{shuffled(g, sorted({*loops, *other}), 0.6)}"
    _, other, kept = equation.replace("->", ",").split(",")
    require(np.prod([sizes[loop] for loop in {*loops, *other}]) < 300_000)
    y = g.like([sizes[loop] for loop in other], x.element)
    out = g.start([sizes[loop] for loop in kept], x.element)
    kind = "f" if is_float(x.element) else "i"
    body = f"""%p = arith.mul{kind} %e0, %e1 : {x.element}
      %s = arith.add{kind} %e2, %p : {x.element} linalg.yield %s : {x.element}"""
    order = shuffled(g, sorted({*loops, *other}))
    text = generic(order, [(x, loops), (y, other)], [(out, kept)], body)
    if name:
        text = f"linalg.{name} {ins(x, y)} {outs(out)} -> {out.type}"
    return g.define(text, out.type, _sum_of_products(equation, x.element), x, y, out)


#: The image's axes and the window's, then the filter's and the result's.
_WINDOWS = {
    "conv_1d_nwc_wcf": "nwcj,jcf->nwf",
    "conv_2d": "hwij,ij->hw",
    "conv_2d_nhwc_hwcf": "nhwcij,ijcf->nhwf",
    "conv_2d_nchw_fchw": "nchwij,fcij->nfhw",
    "depthwise_conv_2d_nhwc_hwc": "nhwcij,ijc->nhwc",
    "pooling_nwc_max": "nwcj,j->nwc",
    "pooling_nchw_max": "nchwij,ij->nchw",
    "pooling_nhwc_sum": "nhwcij,ij->nhwc",
}


def window(g):
    name, equation = g.random.choice(list(_WINDOWS.items()))
    image, filter, result = equation.replace("->", ",").split(",")
    image, x = image.rstrip("ij"), g.any()
    if x.rank != len(image):
        x = g.like(g.shape(len(image)), x.element)
    require(x.element != "i1" and all(x.shape))
    sizes = dict(zip(image, x.shape, strict=True)) | {"f": g.random.randint(1, 5)}
    stride, dilation = (1 if name == "conv_2d" else g.random.randint(1, 2) for _ in range(2))
    spans = {}
    for axis, tap in ("hi", "wj"):
        if axis in image:
            sizes[tap] = g.random.randint(1, min(3, (sizes[axis] - 1) // dilation + 1))
            span = spans[image.index(axis)] = (sizes[tap] - 1) * dilation + 1
            sizes[axis] = (sizes[axis] - span) // stride + 1

    def windows(array):
        steps = [stride if axis in spans else 1 for axis in range(x.rank)] + [dilation] * len(spans)
        view = sliding_window_view(array, list(spans.values()), list(spans))
        return view[tuple(slice(None, None, step) for step in steps)]

    shape = [sizes[axis] for axis in filter]
    y = g.empty(shape, x.element) if "pooling" in name else g.like(shape, x.element)
    out = g.start([sizes[axis] for axis in result], x.element)
    vector = f"tensor<{len(spans)}xi64>"
    options = f"{{strides = dense<{stride}> : {vector}, dilations = dense<{dilation}> : {vector}}}"
    text = f"linalg.{name} {options * (name != 'conv_2d')} {ins(x, y)} {outs(out)} -> {out.type}"
    summed, taps = _sum_of_products(equation, x.element, windows), tuple(range(-len(spans), 0))
    if name.endswith("max"):
        return g.define(text, out.type, lambda a, b: np.maximum(windows(a).max(taps), b), x, out)
    if name.endswith("sum"):
        return g.define(text, out.type, lambda a, b: summed(a, np.ones(shape), b), x, out)
    return g.define(text, out.type, summed, x, y, out)


STEPS = [arithmetic, named_elementwise, broadcasting, broadcasting, selection, conversion]
STEPS += [reduction, reduction, argmax, contraction, contraction, window]
