"""Keeps each buffer's shape with its kernel, where lowering leaves only a bare pointer.

The shapes end up in the PTX, as an array beside each kernel, for the emulator's exact checks.
"""

import re
from collections.abc import Sequence

from scons_mlir.ir import Module, Op, Value, attributes, users_in
from scons_mlir.ir.syntax import items, quote
from scons_mlir.ir.types import filled_in, is_vector
from scons_mlir.ir.units import COMPANION

_EXTENTS = "scons_mlir.extents"
_KERNEL = re.compile(rf"llvm\.func @([\w$]+)\((.*)\) attributes .*{_EXTENTS} = (\[.*?\])")


def note_extents(module: Module) -> None:
    for kernel in module.root.named("gpu.func"):
        if "gpu.kernel" in kernel.attributes:
            inputs, _ = kernel.signature
            parameters, users = kernel.body.arguments[: len(inputs)], users_in(kernel)
            arrays = (_extents(value, users[value], parameters) for value in parameters)
            kernel.attributes[_EXTENTS] = f"[{', '.join(map(attributes.array, arrays))}]"


def extents_as_llvm(device: str) -> str:
    """For each parameter, a count and then that many numbers. docs/emulator.md has the format."""
    lines = []
    for name, parameters, arrays in _KERNEL.findall(device):
        noted = [attributes.integers(array) for array in items(arrays)]
        if any(noted) and len(noted) == parameters.count("%"):
            numbers = [f"i64 {n}" for each in noted for n in (len(each), *each)]
            array = f"[{len(numbers)} x i64] [{', '.join(numbers)}]"
            lines.append(f"@{quote(COMPANION + name)} = addrspace(1) constant {array}\n")
    return "".join(lines)


def _extents(buffer: Value, users: Sequence[Op], parameters: list[Value]) -> list[int]:
    if not buffer.is_memref or is_vector(buffer.element):
        return []
    shaped, given = buffer.shaped, []
    views = [op for op in users if op.name not in ("memref.load", "memref.store")]
    if shaped.rank == 0 and views:  # how the kernel ABI passes a buffer with open sizes
        if len(users) > 1 or views[0].name != "memref.reinterpret_cast":
            return []
        shaped, given = views[0].result.shaped, views[0].operands[1:]
    known = shaped.sizes + shaped.strides
    if shaped.offset != 0 or known.count(None) != len(given) or not {*given} <= {*parameters}:
        return []
    return [shaped.width, *filled_in(known, (~parameters.index(value) for value in given))]
