"""Lowers a kernel's loads and stores. Its buffers are device addresses, as the kernel ABI has them.

Upstream binds each memref to a descriptor. Then a buffer could be no longer than
maxStorageBufferRange, could start only at multiples of minStorageBufferOffsetAlignment, and a
kernel could count on four of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from scons_mlir.backends.spirv.stored import from_stored, stored_types, to_stored
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Shaped, Value
from scons_mlir.ir.attributes import mixed_lists
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import Extent, byte_width

_STORAGE = {"memref.alloca": "Function", "memref.alloc": "Workgroup"}


@dataclass(frozen=True)
class _View:
    #: An address, or the flat memref of an invocation's or a workgroup's own memory.
    base: Value
    offset: Value | int
    sizes: Sequence[Value | int]
    strides: Sequence[Value | int]

    @staticmethod
    def whole(base: Value, type: str) -> "_View":
        shaped = Shaped.of(type)
        return _View(base, 0, _known(shaped.sizes), _known(shaped.strides))

    def position(self, build: Builder, indices: Sequence[Value | int]) -> Value:
        position = build.index(self.offset)
        for index, stride in zip(indices, self.strides, strict=True):
            step = build.binary("muli", build.index(index), stride)
            position = build.binary("addi", position, step)
        return position


def lower_memory(kernel: Op, addresses: Mapping[Value, Value]) -> None:
    rewrite_ops(kernel, _Lowering(kernel.symbol, addresses).lower)


class _Lowering:
    def __init__(self, name: str, addresses: Mapping[Value, Value]) -> None:
        self.name = name
        self.views = {buffer: _View.whole(at, buffer.type) for buffer, at in addresses.items()}

    def lower(self, build: Builder, op: Op) -> Sequence[Value] | None:
        """A view's op is dropped, and its result lives on as a key of `views`."""
        if not any(value.is_memref for value in op.values):
            return None
        match op.name:
            case "memref.alloca" | "memref.alloc":
                shaped = op.result.shaped
                stored = stored_types(shaped.element)
                count = max(shaped.static_elements, 1) * len(stored)
                type = f"memref<{count}x{stored[0]}, #spirv.storage_class<{_STORAGE[op.name]}>>"
                flat = build.allocate(type, op.name)
                self.views[op.result] = _View.whole(flat, op.result.type)
            case "memref.cast":
                self.views[op.result] = self.views[op.operands[0]]
            case "memref.reinterpret_cast":
                (offset,), sizes, strides = mixed_lists(op, "offsets", "sizes", "strides")
                base = self.views[op.operands[0]].base
                self.views[op.result] = _View(base, offset, sizes, strides)
            case "memref.extract_strided_metadata":
                view = self.views[op.operands[0]]
                self.views[op.results[0]] = replace(view, offset=0, sizes=(), strides=())
                extents = map(build.index, [view.offset, *view.sizes, *view.strides])
                return [op.results[0], *extents]
            case "memref.load":
                cells = self._cells(build, op.operands[0], op.operands[1:])
                return [from_stored(build, [cell.load(build) for cell in cells], op.result.type)]
            case "memref.store":
                cells = self._cells(build, op.operands[1], op.operands[2:])
                for cell, value in zip(cells, to_stored(build, op.operands[0]), strict=True):
                    cell.store(build, value)
            case _:
                raise UserError(
                    f"{self.name}: SPIR-V kernels have no '{op.name}' on buffers. "
                    "A schedule must leave loads and stores of single elements."
                )
        return op.results

    def _cells(self, build: Builder, buffer: Value, indices: Sequence[Value]) -> list["_Cell"]:
        view, stored = self.views[buffer], stored_types(buffer.element)
        first = build.binary("muli", view.position(build, indices), len(stored))
        positions = (build.binary("addi", first, n) for n in range(len(stored)))
        return [_Cell(view.base, position, stored[0]) for position in positions]


@dataclass(frozen=True)
class _Cell:
    base: Value
    position: Value
    type: str

    def load(self, build: Builder) -> Value:
        if self.base.is_memref:
            return build.load(self.base, self.position)
        return build.value(self.type, self._access("spirv.Load", "$0"), self._pointer(build))

    def store(self, build: Builder, value: Value) -> None:
        if self.base.is_memref:
            build.store(value, self.base, self.position)
        else:
            build.op(self._access("spirv.Store", "$0, $1"), self._pointer(build), value)

    def _access(self, name: str, operands: str) -> str:
        aligned = f'["Aligned", {byte_width(self.type)}]'
        return f'{name} "PhysicalStorageBuffer" {operands} {aligned} : {self.type}'

    def _pointer(self, build: Builder) -> Value:
        distance = build.binary("muli", self.position, byte_width(self.type))
        address = build.binary("addi", self.base, build.as_i64(distance))
        type = f"!spirv.ptr<{self.type}, PhysicalStorageBuffer>"
        return build.cast("spirv.ConvertUToPtr", address, type)


def _known(extents: Sequence[Extent]) -> list[int]:
    return [extent for extent in extents if extent is not None]
