"""Fourier transforms, as plain sums. MLIR 17 lowers only the real one."""

import math

from scons_mlir.frontends.mlir.tosa import loops, scalars
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Number, Value
from scons_mlir.ir.linalg import Access


def transform(build: Builder, op: Operator) -> list[Value]:
    """The real and the imaginary part. A real input has only the first half of its columns."""
    batch, *extents = build.sizes(op.operands[0])
    columns = extents[1] if op.operands[1:] else (build.number(extents[1]) // 2 + 1).held
    type, wide = op.result.element, scalars.accumulator(op.result.element)
    whole_turn = -math.tau if op.flag("inverse") else math.tau

    def turns(inner: Builder, axis: int) -> Number:
        """Less the whole ones, which would only cost precision."""
        extent = inner.number(extents[axis])
        place = inner.number(inner.loop_index(1 + axis)) * inner.loop_index(3 + axis) % extent
        over, under = (n.cast("index_cast", "i32").cast("sitofp", wide) for n in (place, extent))
        return over / under

    def part(is_real: bool) -> Value:
        def formula(inner: Builder, *elements: Number) -> Number:
            *given, total = (scalars.resized(each, wide) for each in elements)
            angle = (turns(inner, 0) + turns(inner, 1)) * whole_turn
            cos, sin = angle.apply("math.cos"), angle.apply("math.sin")
            factors = (cos, sin) if is_real else (-sin, cos)
            terms = [x * y for x, y in zip(given, factors, strict=False)]
            return total + sum(terms[1:], terms[0])

        output = loops.empty(build, op.result, [batch, extents[0], columns], wide)
        reads = [Access.of_loops([0, 3, 4])] * len(op.operands)
        sums = loops.compute(build, formula, op.operands, loops.filled(build, 0, output), reads, 2)
        return loops.converted(build, sums, type)

    return [part(is_real=True), part(is_real=False)]
