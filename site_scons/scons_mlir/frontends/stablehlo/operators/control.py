"""Loops and branches, which run on the host."""

from collections.abc import Sequence

from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.view import Operator, Pattern
from scons_mlir.ir import Block, Body, Builder, Op, Value
from scons_mlir.ir.types import is_float


def _while(build: Builder, op: Operator) -> list[Value]:
    """A counter is carried as a scalar, so that no turn waits for the device to compute it."""
    condition, step = op.blocks
    pairs = enumerate(zip(step.arguments, step.ops[-1].operands, strict=True))
    changing = [n for n, (old, new) in pairs if old is not new]
    counters = {n for n in changing if _may_count(op.operands[n])}

    def carried(inner: Builder, state: Sequence[Value]) -> list[Value]:
        return [sizes.scalar_of(inner, state[n]) if n in counters else state[n] for n in changing]

    def state(inner: Builder, values: Sequence[Value]) -> list[Value]:
        given = (x if x.is_tensor else sizes.from_elements(inner, [x], ()) for x in values)
        return list(
            (dict(enumerate(op.operands)) | dict(zip(changing, given, strict=True))).values()
        )

    while True:
        types = [op.operands[n].element if n in counters else op.operands[n].type for n in changing]
        body = Body(*types)
        after = op.lowerer.inline(body, step, state(body, body.arguments))
        if all(sizes.is_on_host(after[n]) for n in counters):
            break
        counters = {n for n in counters if sizes.is_on_host(after[n])}
    body.yielding(*carried(body, after), by="scf.yield")
    test = Body(*types)
    (holds,) = op.lowerer.inline(test, condition, state(test, test.arguments))
    test.yielding(sizes.scalar_of(test, holds), *test.arguments, by="scf.condition")
    loop = Op("scf.while", carried(build, op.operands), list(map(Value, types)))
    loop.regions = [[test.block], [body.block]]
    return state(build, build.add(loop).results)


def _may_count(start: Value) -> bool:
    return not start.shaped.rank and not is_float(start.element) and sizes.is_on_host(start)


def _if(build: Builder, op: Operator) -> list[Value]:
    return _choose(build, op, [sizes.scalar_of(build, op.operands[0])], op.blocks)


def _case(build: Builder, op: Operator) -> list[Value]:
    """Any index outside takes the last branch."""
    index = sizes.scalar_of(build, op.operands[0])
    conditions = [build.compare("eq", index, n) for n in range(len(op.blocks) - 1)]
    return _choose(build, op, conditions, op.blocks)


def _choose(
    build: Builder, op: Operator, conditions: list[Value], blocks: list[Block]
) -> list[Value]:
    if not conditions:
        return op.lowerer.inline(build, blocks[0], [])
    then, otherwise = Body(), Body()
    then.yielding(*(results := op.lowerer.inline(then, blocks[0], [])), by="scf.yield")
    otherwise.yielding(*_choose(otherwise, op, conditions[1:], blocks[1:]), by="scf.yield")
    branch = Op("scf.if", conditions[:1], [Value(result.type) for result in results])
    branch.regions = [[then.block], [otherwise.block]]
    return build.add(branch).results


PATTERNS: dict[str, Pattern] = {
    "stablehlo.case": _case,
    "stablehlo.if": _if,
    "stablehlo.while": _while,
}
