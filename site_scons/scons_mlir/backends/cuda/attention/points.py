"""The values of an attention's op at the points that one block visits."""

from collections.abc import Sequence

from scons_mlir.analysis.kernel import Attention
from scons_mlir.backends.cuda.attention.tiling import Tiling
from scons_mlir.backends.cuda.code import Code
from scons_mlir.ir import Number, Value, linalg

#: What stands for values of the op's body, and for its loops by their numbers.
Known = dict[Value | int, Value]


class Points:
    #: The block's place in the batch, and its first query.
    point: Known
    first_row: Number

    def __init__(self, code: Code, kernel: Attention, tiling: Tiling) -> None:
        self.code, self.softmax, self.tiling = code, kernel.softmax, tiling
        self.inside = set(self.softmax.generic.op.flattened())
        self.result = kernel.buffers[self.softmax.generic.outputs[0]].memref
        self.extents = code.sizes(self.result)
        self.rows = code.total([self.extents[loop] for loop in self.softmax.rows])
        self.length = code.number(self.softmax.keys.operands[1])

    def row(self, line: Number) -> Known:
        """Lines past the last query repeat it, and are never stored."""
        return self.place(self.softmax.rows, (self.first_row + line).at_most(self.rows - 1))

    def key_at(self, key: Number, may_be_past: bool = False) -> Known:
        number = key if may_be_past else key.at_most(self.length - 1)
        return {self.softmax.keys.body.arguments[0]: number.value}

    def place(self, loops: Sequence[int], number: Number) -> Known:
        digits = number.digits([self.extents[loop] for loop in loops])
        return {loop: digit.value for loop, digit in zip(loops, digits, strict=True)}

    def evaluate(self, wanted: Value, given: Known) -> Number:
        """A value of the op's body."""
        known = self.point | given

        def compute(value: Value) -> Value:
            op = value.producer
            if op and op in self.inside and value not in known:
                if (loop := linalg.index_loop(op)) is not None:
                    return known[loop]
                copy = self.code.add(op.clone({each: compute(each) for each in op.operands}))
                known.update(zip(op.results, copy.results, strict=True))
            return known.get(value, value)

        return self.code.number(compute(wanted))

    def unless_past(self, key: Number, value: Value, otherwise: Value) -> Value:
        if self.length.is_multiple_of(self.tiling.keys):
            return value
        return self.code.select(key.below(self.length), value, otherwise)
