"""Transposes a buffer on the stack with shuffles, many times as fast as LLVM's gathers do."""

from scons_mlir.ir import Builder, Op, Value


def transpose(build: Builder, source: Value, target: Value, lanes: int) -> None:
    """Their sizes are multiples of `lanes`, which is a power of two."""
    rows, columns = build.sizes(source)
    type = f"vector<{lanes}x{source.element}>"
    with (
        build.each(0, rows, lanes, unroll=1) as row,
        build.each(0, columns, lanes, unroll=1) as column,
    ):
        square = [
            build.make("vector.load", type, source, (row + n).value, column.value)
            for n in range(lanes)
        ]
        for bit in (1 << n for n in range(lanes.bit_length() - 1)):
            square = [_exchange(build, square, n, bit) for n in range(lanes)]
        for n, vector in enumerate(square):
            build.add(Op("vector.store", [vector, target, (column + n).value, row.value]))


def _exchange(build: Builder, square: list[Value], row: int, bit: int) -> Value:
    """This row, once rows and lanes have swapped this bit of their numbers."""
    lanes, type = len(square), square[0].type
    mask = [(lane & ~bit | row & bit) + lanes * bool(lane & bit) for lane in range(lanes)]
    syntax = f"vector.shuffle $0, $1 {mask} : {type}, {type}"
    return build.value(type, syntax, square[row & ~bit], square[row | bit])
