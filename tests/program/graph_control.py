"""Whole random graphs, with loops and branches around their steps."""

import numpy as np

from program import graph_compute, graph_moves
from program.graph import Graph, Tensor, typed, types

_KEEP_THE_TYPE = [graph_compute.arithmetic, graph_moves.insert_slice, graph_moves.single_element]


def random_graph(seed, required=None):
    """The graph, and the tensors that it returns. It has the step `required` at least twice."""
    g = Graph(seed)
    with np.errstate(over="ignore"):  # integers wrap, and floats that overflow are dropped
        made, wanted = [], []
        while not made:
            made = _grow(g, g.random.randint(3, 12))
        for _ in range(2 if required else 0):
            while not (step := g.attempt(required)):
                g.argument(g.array([g.random.choice([1, 5, 8, 37])] * 2, "f32"), "f32")
            made += [step, *_grow(g, g.random.randint(0, 2))]
            wanted.append(step)
    results = [*wanted[-1:], made[-1], *g.random.choices(made, k=g.random.randint(0, 3))]
    return g, results + g.random.choices(g.visible, k=g.chance(0.2))


def _grow(g, count):
    steps = [*graph_compute.STEPS, *graph_moves.STEPS, loop, branch]
    return list(filter(None, [g.attempt(g.random.choice(steps)) for _ in range(count)]))


def _region(g, arguments, like):
    """Grows a region that yields tensors like these. Returns them, and what computes them again."""
    steps, visible = g.steps, g.visible
    g.steps, g.visible = [], visible + arguments
    _grow(g, g.random.randint(0, 3))
    yielded = []
    for old in like:
        new = g.cast(g.like(old.shape, old.element), old.type)
        yielded.append(g.random.choice(_KEEP_THE_TYPE)(g, new) if g.chance(0.7) else new)
    g.lines.append(f"scf.yield {typed(*yielded)}")
    inner, g.steps, g.visible = g.steps, steps, visible

    def run():
        for step in inner:
            step()
        return [g.arrays[tensor] for tensor in yielded]

    return run


def _renamed(g, tensors):
    return [Tensor(g.fresh(), tensor.type) for tensor in tensors]


def loop(g):
    first = g.any()
    starts = [first, *(g.like(first.shape, first.element) for _ in range(g.random.randint(0, 2)))]
    carried, results, count = _renamed(g, starts), _renamed(g, starts), g.random.randint(0, 3)
    zero, one = g.scalar(0, "index"), g.scalar(1, "index")
    end = g.scalar_argument(count, "index") if g.chance(0.7) else g.scalar(count, "index")
    pairs = ", ".join(f"{new} = {old}" for new, old in zip(carried, starts, strict=True))
    names, counter, kinds = ", ".join(map(str, results)), g.fresh(), types(*starts)
    is_while = g.chance(0.3)
    if is_while:
        blocked = ", ".join(f"{tensor}: {tensor.type}" for tensor in carried)
        g.lines.append(
            f"""{names}, {g.fresh()} = scf.while ({pairs}, {counter} = {zero})
            : ({kinds}, index) -> ({kinds}, index) {{
            %more = arith.cmpi slt, {counter}, {end} : index
            scf.condition(%more) {", ".join(map(str, carried))}, {counter} : {kinds}, index
            }} do {{ ^bb0({blocked}, {counter}: index):"""
        )
        following = g.line(f"arith.addi {counter}, {one} : index")
    else:
        bounds = f"{counter} = {zero} to {end} step {one}"
        g.lines.append(f"{names} = scf.for {bounds} iter_args({pairs}) -> ({kinds}) {{")
    g.arrays.update(zip(carried, (g.arrays[start] for start in starts), strict=True))
    body = _region(g, carried, starts)
    if is_while:
        g.lines[-1] = g.lines[-1].replace(" : ", f", {following} : ") + ", index"
    g.lines.append("}")

    def step():
        arrays = [g.arrays[start] for start in starts]
        for _ in range(count):
            g.arrays.update(zip(carried, arrays, strict=True))
            arrays = body()
        g.arrays.update(zip(results, arrays, strict=True))

    g.run(step)
    g.visible += results
    return g.random.choice(results)


def branch(g):
    like = [g.any() for _ in range(g.random.randint(1, 2))]
    results, taken = _renamed(g, like), g.chance(0.5)
    condition = g.scalar_argument(taken, "i1")
    g.lines.append(f"{', '.join(map(str, results))} = scf.if {condition} -> ({types(*like)}) {{")
    then = _region(g, [], like)
    g.lines.append("} else {")
    otherwise = _region(g, [], like)
    g.lines.append("}")
    g.run(lambda: g.arrays.update(zip(results, then() if taken else otherwise(), strict=True)))
    g.visible += results
    return results[0]
