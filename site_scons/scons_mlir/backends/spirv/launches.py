"""Takes each gpu.launch_func apart, for a target to run the grid in its own way."""

from collections.abc import Callable
from dataclasses import dataclass

from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.attributes import integers
from scons_mlir.ir.syntax import split_symbols
from scons_mlir.program.pointers import POINTER, slots_of


@dataclass(frozen=True)
class Launch:
    kernel: str
    #: The symbol of its gpu.module or gpu.binary.
    module: str
    columns: Value
    rows: Value
    #: A pointer to the arguments, of 64 bits each.
    slots: Value
    slot_count: int


def replace_launches(module: Module, dispatch: Callable[[Builder, Launch], None]) -> None:
    for function in module.functions():
        build = Builder()
        for op in function.body.ops:
            if op.name != "gpu.launch_func":
                build.add(op)
                continue
            count = integers(op.properties["operandSegmentSizes"])[-2]
            name = split_symbols(op.properties["kernel"] or "")[0]
            slots = pack(build, op.operands[-count:])
            dispatch(
                build, Launch(function.symbol, name, op.operands[0], op.operands[1], slots, count)
            )
        function.body.ops = build.ops
    module.root.attributes.clear()


def pack(build: Builder, values: list[Value]) -> Value:
    """A pointer to a copy of these 64-bit values on the stack."""
    array = on_stack(build, "i64", len(values))
    for value, slot in zip(values, slots_of(build, array), strict=False):
        build.add(Op("llvm.store", [value, slot]))
    return array


def on_stack(build: Builder, type: str, count: int = 1) -> Value:
    allocate = f"llvm.alloca $0 x {type} : (i64) -> {POINTER}"
    return build.value(POINTER, allocate, build.constant(count, "i64"))
