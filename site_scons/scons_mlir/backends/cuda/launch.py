"""One gpu.func, and the host's code that starts it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scons_mlir.analysis.host import argument_attributes
from scons_mlir.analysis.kernel import ALIGNMENT
from scons_mlir.backends.cuda.code import Code
from scons_mlir.ir import Body, Number, Op, Value
from scons_mlir.ir.attributes import array


@dataclass
class Launch:
    #: The function that gives it its parameters and attributes.
    source: Op
    code: Code
    #: As the host computes it.
    blocks: Number
    #: The functions that it calls.
    callees: list[Op] = field(default_factory=list)
    #: From a script's mappings: the grid and the block along x, y and z.
    shape: tuple[Sequence[Number], Sequence[int]] | None = None

    @property
    def sizes(self) -> tuple[Sequence[Number], Sequence[int]]:
        one = self.blocks.like(1)
        return self.shape or ([self.blocks, one, one], [self.code.threads, 1, 1])

    def start(self, host: Code, arguments: Sequence[Value]) -> None:
        grid, block = self.sizes
        shared = [host.constant(bytes, "i32") for bytes in [self.code.dynamic_bytes] if bytes]
        numbered = enumerate(arguments, 6 + len(shared))
        passed = ", ".join(f"${n} : {value.type}" for n, value in numbered)
        with host.only_if(host.number(0).below(host.total(grid))):  # an empty grid is refused
            host.op(
                f"gpu.launch_func @kernels::@{self.code.name} blocks in ($0, $1, $2)"
                f" threads in ($3, $4, $5){' dynamic_shared_memory_size $6' * len(shared)}"
                f" args({passed})",
                *grid,
                *map(host.constant, block),
                *shared,
                *arguments,
            )

    def definitions(self) -> list[Op]:
        made = device_function(self.source, self.code, Op("gpu.return"))
        made.name = "gpu.func"
        grid, block = self.sizes
        made.properties["known_block_size"] = array(block, "i32")
        if all(known := [size.known or 0 for size in grid]):
            made.properties["known_grid_size"] = array(known, "i32")
        made.attributes |= {"gpu.kernel": None, "sym_name": made.properties.pop("sym_name")}
        # Or ptxas saves registers for a full processor, and keeps few loads in flight.
        made.attributes["nvvm.minctasm"] = "1 : i32"
        return [*self.code.variables, *self.callees, made]


def device_function(source: Op, code: Code, end: Op, more: Sequence[Value] = ()) -> Op:
    attributes = argument_attributes(source)
    for given in attributes:
        if ALIGNMENT in given:  # lets LLVM merge neighbouring loads into one
            given["llvm.align"] = given.pop(ALIGNMENT)
    body = Body(*source.body.arguments, *more)
    body.ops += [*code.ops, end]
    made = body.function(code.name, attributes)
    made.attributes = dict(source.attributes)
    return made
