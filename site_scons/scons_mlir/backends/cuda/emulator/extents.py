"""Keeps each buffer's shape on its kernel, where lowering leaves only a bare pointer."""

from __future__ import annotations

from collections.abc import Sequence

from scons_mlir.ir import Module, Op, Shaped, Value
from scons_mlir.ir.model import users_in
from scons_mlir.ir.syntax import integers, items, read_signature
from scons_mlir.ir.types import is_memref

_EXTENTS = "scons_mlir.extents"


def note_extents(module: Module) -> None:
    for kernel in module.walk():
        if kernel.name == "gpu.func" and "gpu.kernel" in kernel.attributes:
            inputs, _ = read_signature(kernel.properties["function_type"] or "")
            parameters, users = kernel.body.arguments[: len(inputs)], users_in(kernel)
            arrays = (_extents(value, users[value], parameters) for value in parameters)
            kernel.attributes[_EXTENTS] = f"[{', '.join(map(_spell, arrays))}]"


def read_extents(kernel: Op) -> list[list[int]]:
    """For each parameter: the bytes of an element, the sizes and the strides, or nothing.

    A negative number is the complement of the position of the parameter that holds the value.
    """
    noted = [integers(array) for array in items(kernel.attributes.get(_EXTENTS))]
    count = len(kernel.body.arguments)
    return noted if len(noted) == count else [[] for _ in range(count)]


def _extents(buffer: Value, users: Sequence[Op], parameters: list[Value]) -> list[int]:
    if not is_memref(buffer.type) or "vector<" in buffer.type:
        return []
    shaped, given = Shaped.of(buffer.type), []
    views = [op for op in users if op.name not in ("memref.load", "memref.store")]
    if shaped.rank == 0 and views:  # how the kernel ABI passes a buffer with open sizes
        if len(users) > 1 or views[0].name != "memref.reinterpret_cast":
            return []
        shaped, given = Shaped.of(views[0].result.type), views[0].operands[1:]
    known = shaped.sizes + shaped.strides
    if shaped.offset != 0 or known.count(None) != len(given) or not {*given} <= {*parameters}:
        return []
    positions = map(parameters.index, given)
    return [shaped.width, *(~next(positions) if n is None else n for n in known)]


def _spell(numbers: list[int]) -> str:
    return f"array<i64: {', '.join(map(str, numbers))}>" if numbers else "array<i64>"
