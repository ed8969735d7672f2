"""A scheduled kernel as rounds of work, each of which one block does."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from scons_mlir.analysis.kernel import Kernel
from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.backends.cuda.code import Code
from scons_mlir.backends.cuda.lanes import Lanes
from scons_mlir.backends.cuda.long_rows import LongRows
from scons_mlir.backends.gpu.rows import BLOCK
from scons_mlir.backends.grid import Grid
from scons_mlir.ir import Module, Number, Op, Value, attributes

#: On a kernel whose every point takes a whole block: the block's threads.
WHOLE_BLOCK = "scons_mlir.whole_block"
#: Beside that: the bytes of its dynamic shared memory, and whether blocks hand sums over.
_SHARED_BYTES, _HANDS_OVER = "scons_mlir.shared_bytes", "scons_mlir.hands_over"


@contextmanager
def write_by_block(module: Module, kernel: Kernel, threads: int) -> Iterator[Code]:
    """The kernel's work becomes what is written here: a loop whose every turn takes a block."""
    function = kernel.function
    code = Code(function.symbol, threads)
    replaced = {*kernel.ops.values(), *function.named("bufferization.materialize_in_destination")}
    code.ops += [op for op in function.body.ops[:-1] if op not in replaced]
    yield code
    function.body.ops = [*code.ops, function.body.ops[-1]]
    function.attributes |= {WHOLE_BLOCK: str(threads), _SHARED_BYTES: str(code.dynamic_bytes)}
    if function.named("llvm.atomicrmw"):
        function.attributes[_HANDS_OVER] = None
    function.attributes.pop(SCRIPTED, None)  # a user's script has only given the numbers
    module.ops += code.variables


class Work:
    """It takes a copy of the kernel apart, and can be written once."""

    def __init__(self, kernel: Op) -> None:
        self.kernel = kernel.clone()
        self.arguments, self.grid = self.kernel.body.arguments, Grid(self.kernel)
        self.team = Lanes.find(self.grid, kernel.symbol)
        self.long_rows = LongRows.find(self.grid)
        self.takes_whole_block = WHOLE_BLOCK in kernel.attributes
        self.dynamic_bytes = attributes.integer(kernel.attributes.get(_SHARED_BYTES, "0"))
        #: Through variables that all its calls share, so two of them cannot run side by side.
        self.hands_over = _HANDS_OVER in kernel.attributes
        _unroll_tile_loops(self.grid)
        #: The threads for each point, and the fewest that a block should have.
        self.lanes, self.threads = 1, BLOCK
        if self.takes_whole_block:
            self.lanes = self.threads = attributes.integer(kernel.attributes[WHOLE_BLOCK])
        elif self.team:
            self.lanes, self.threads = self.team.lanes, max(BLOCK, self.team.threads)

    @property
    def extents(self) -> list[Value | int]:
        """What the number of rounds depends on: the grid's sizes, then a shared row's length."""
        splits = self.team and self.team.blocks > 1
        length = self.team.loop.operands[1] if self.team and splits else 0
        inside = isinstance(length, Value) and length.producer in self.grid.work
        return [*self.grid.sizes, 0 if inside else length]

    def extents_for(self, code: Code, arguments: Mapping[Value, Value]) -> list[Value | int]:
        """The extents, computed in another function from what it would pass."""
        return self.grid.compute(code, self.extents, arguments)

    def rounds(self, code: Code, extents: list[Value | int]) -> Number:
        *sizes, length = extents
        return code.total(sizes).pieces_of(code.threads // self.lanes) * self._parts(code, length)

    def retype(self, position: int, type: str) -> None:
        """Moves a parameter to another memory space. Only then does LLVM see how it is aligned."""
        parameter = self.arguments[position]
        generic = Op("memref.memory_space_cast", [parameter], [Value(parameter.type)])
        for op in self.kernel.walk():
            if op.name not in ("memref.load", "memref.store"):
                op.operands = [generic.result if v is parameter else v for v in op.operands]
        parameter.type = type
        self.grid.setup.insert(0, generic)

    def begin(self, code: Code) -> None:
        code.ops += [*self.grid.private, *self.grid.setup]

    def write_round(self, code: Code, round: Number) -> None:
        *sizes, length = self.extents
        points, parts = code.total(sizes), self._parts(code, length)
        each = code.threads // self.lanes
        first, part = round // parts * each, round % parts
        self._write(code, first, points, part, parts, points.is_multiple_of(each))

    def write_piece(self, code: Code, piece: Number, pieces: Number) -> None:
        """One of this many equal runs of its points."""
        count, each = code.total(self.grid.sizes) // pieces, code.threads // self.lanes
        with code.each(0, count, each) as done:
            first, end = piece * count + done, (piece + 1) * count
            part, parts = code.number(0), code.number(1)
            self._write(code, first, end, part, parts, count.is_multiple_of(each))

    def _parts(self, code: Code, length: Value | int) -> Number:
        return self.team.parts(code, length) if self.team else code.number(1)

    def _write(
        self, code: Code, first: Number, end: Number, part: Number, parts: Number, full: bool
    ) -> None:
        if self.team:
            self.team.write(code, first, end, part, parts, full)
            return
        if self.long_rows:
            self.long_rows.write(code, first, end)
            return
        point = first if self.takes_whole_block else first + code.thread()
        with code.only_if(None if full else point.below(end)):
            code.ops += self.grid.at(point.value, self.grid.work)


def _unroll_tile_loops(grid: Grid) -> None:
    """An accumulator stays in registers only if no loop's index picks its elements."""
    private = {op.result for op in grid.private}
    ops = [inner for op in grid.work for inner in op.walk()]
    indices = {value for op in ops if private.intersection(op.operands) for value in op.operands}
    for op in ops:
        if op.name == "scf.for" and op.body.arguments[0] in indices:
            op.attributes["loop_annotation"] = "#llvm.loop_annotation<unroll = <full = true>>"
