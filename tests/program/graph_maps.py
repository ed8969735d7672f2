"""Random steps whose indexing maps subtract, divide and take remainders."""

import numpy as np

from program.graph import is_float, require, require_exact
from program.graph_compute import generic, shuffled


def _index(g, point):
    """An expression of the loops, and its value at each of their points."""
    (x, at_x), (y, at_y) = (g.random.choice(list(point.items())) for _ in range(2))
    n = g.random.randint(2, 5)
    text, values = g.random.choice(
        [
            (f"-{x}", -at_x),
            (f"{x} - {y}", at_x - at_y),
            (f"{x} * {n} - {y}", at_x * n - at_y),
            (f"{x} floordiv {n}", at_x // n),
            (f"{x} ceildiv {n} + {y}", -(-at_x // n) + at_y),
            (f"({x} - {y}) floordiv {n}", (at_x - at_y) // n),
            (f"{x} mod {n}", at_x % n),
            (f"({x} * 2 - {y}) mod {n}", (at_x * 2 - at_y) % n),
            (f"{x} floordiv {n} + ({x} mod {n}) * 3", at_x // n + at_x % n * 3),
            (f"({x} + {y}) * {n}", (at_x + at_y) * n),
        ]
    )
    shift = g.random.choice([0, 0, 1]) - values.min()
    return f"{text} + {shift}", values + shift


def remapped(g):
    """It multiplies a tensor by another that it reads through such a map, and may sum that."""
    x = g.any()
    require(x.rank and x.element != "i1" and all(x.shape))
    loops = "abcdefgh"[: x.rank]
    point = dict(zip(loops, np.indices(x.shape), strict=True))
    axes = [
        _index(g, point) if not axis or g.chance(0.5) else g.random.choice(list(point.items()))
        for axis in range(g.random.randint(1, 3))
    ]
    g.random.shuffle(axes)
    # An axis that MLIR simplifies to one loop must have just that loop's size.
    is_plain = [any(np.array_equal(at, loop) for loop in point.values()) for _, at in axes]
    shape = [
        int(at.max()) + 1 + (not plain and g.chance(0.3))
        for (_, at), plain in zip(axes, is_plain, strict=True)
    ]
    y, kept = g.like(shape, x.element), shuffled(g, loops, 0.7)
    summed = tuple(n for n, loop in enumerate(loops) if loop not in kept)
    out = (g.start if summed else g.destination)([x.shape[loops.index(n)] for n in kept], x.element)
    kind = "f" if is_float(x.element) else "i"
    body = f"""%p = arith.mul{kind} %e0, %e1 : {x.element}
      %s = arith.add{kind} %e2, %p : {x.element}
      linalg.yield {"%s" if summed else "%p"} : {x.element}"""

    def compute(first, second, *start):
        wide = "f8" if is_float(x.element) else "i8"
        terms = first.astype(wide) * second.astype(wide)[tuple(at for _, at in axes)]
        order = [sorted(kept).index(loop) for loop in kept]
        require_exact(abs(terms).sum(summed).transpose(order) + abs(sum(start)), x.element)
        return terms.sum(summed).transpose(order) + sum(start)

    inputs = [(x, loops), (y, [text for text, _ in axes])]
    text = generic(shuffled(g, loops), inputs, [(out, kept)], body)
    return g.define(text, out.type, compute, x, y, *[out] * bool(summed))
