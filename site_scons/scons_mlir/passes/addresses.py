"""Lowers the program to addresses, after which the host cannot touch the device's memory.

Calls take the kernel ABI: the address of each buffer's first element, then the sizes and strides
that its type leaves open. Allocations, constants, loads, stores and asserts call the runtime.
"""

from collections.abc import Sequence

from scons_mlir.analysis.host import RESHAPES, VIEWING
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.rewriting import host_blocks, replace_ops, rewrite_ops
from scons_mlir.passes.asserts import FAIL, Messages
from scons_mlir.passes.pointers import POINTER, buffer_at, first_address

_UNDERSTOOD = (*VIEWING, "arith.select", "func.return")
_PURE = {*VIEWING, "builtin.unrealized_conversion_cast", "arith.constant", "arith.index_cast"}
_PURE |= {"llvm.inttoptr", "llvm.insertvalue", "llvm.mlir.zero"}


def lower_to_addresses(module: Module) -> None:
    lowering = _Lowering()
    functions = module.functions()
    for function in functions:
        lowering.lower(function)
        _drop_unused_views(function)
    data = [op for op in module.ops if op.name != "func.func"]
    module.ops = [*data, *lowering.messages.globals, *lowering.declarations.values(), *functions]


def _drop_unused_views(function: Op) -> None:
    """Most calls need only addresses. What is left of their buffers is most of the program."""
    used: set[Value] = set()
    unused: dict[Op, list[Op]] = {}
    for op in reversed(function.flattened()):
        if op.name in _PURE and used.isdisjoint(op.results):
            unused[op] = []
        else:
            used.update(op.operands)
    replace_ops(function, unused)


class _Lowering:
    def __init__(self) -> None:
        self.declarations: dict[str, Op] = {}
        self.messages = Messages()
        #: Saves deriving an address from a descriptor, for most of a large program's buffers.
        self.addresses: dict[Value, Value] = {}
        self.prologue = Builder()

    def lower(self, function: Op) -> None:
        self.prologue = Builder()
        for argument in function.body.arguments:
            if argument.is_memref:
                self.addresses[argument] = first_address(self.prologue, argument)
        rewrite_ops(function, self._lower_op, within=host_blocks)
        function.body.ops[:0] = self.prologue.ops

    def _lower_op(self, build: Builder, op: Op) -> Value | list[Value] | None:
        match op.name:
            case "func.call":
                flat = [part for value in op.operands for part in self._flatten(build, value)]
                self._call(build, op.callee, flat)
            case "memref.view":
                arena, offset = op.operands
                return self._at(build, op, build.binary("addi", self.addresses[arena], offset))
            case "memref.alloc":
                size = build.constant(op.result.shaped.static_bytes)
                for open_size in op.operands:
                    size = build.binary("muli", size, open_size)
                address = self._call(build, "sconsMlirAllocate", [size], "index").result
                return self._at(build, op, address, op.operands)
            case "memref.dealloc":
                self._call(build, "sconsMlirRelease", [self._address(build, op.operands[0])])
            case "memref.get_global":
                host = first_address(build, build.add(op.clone()).result)
                size = build.constant(op.result.shaped.static_bytes)
                address = self._call(build, "sconsMlirConstant", [host, size], "index").result
                return self._at(build, op, address)
            case "memref.load":
                cell, transfer = self._transfer(build, op.operands[0], op.operands[1:])
                self._call(build, "sconsMlirDownload", transfer)
                return build.load(cell)
            case "memref.store":
                cell, transfer = self._transfer(build, op.operands[1], op.operands[2:])
                build.store(op.operands[0], cell)
                self._call(build, "sconsMlirUpload", transfer)
            case "cf.assert":
                self.declarations.setdefault(FAIL, declaration(FAIL, [POINTER]))
                self.messages.lower_assert(build, op)
            case _:
                self._keep(op)
                return None
        return []

    def _keep(self, op: Op) -> None:
        if op.name in RESHAPES and op.operands[0] in self.addresses:
            self.addresses[op.result] = self.addresses[op.operands[0]]
        touches = any(value.is_memref for value in op.operands)
        if touches and op.name not in _UNDERSTOOD and not op.name.startswith("scf."):
            raise UserError(
                f"'{op.name}' would touch tensor data on the host. Write it with linalg ops."
            )

    def _at(self, build: Builder, op: Op, address: Value, sizes: Sequence[Value] = ()) -> Value:
        self.addresses[op.result] = address
        return buffer_at(build, address, op.result.type, sizes)

    def _address(self, build: Builder, buffer: Value, indices: Sequence[Value] = ()) -> Value:
        if not indices and buffer in self.addresses:
            return self.addresses[buffer]
        return first_address(build, buffer, indices)

    def _flatten(self, build: Builder, value: Value) -> list[Value]:
        if not value.is_memref:
            return [value]
        address = self._address(build, value)
        return [address, *build.open_extents(value)] if value.shaped.open_extents else [address]

    def _transfer(
        self, build: Builder, buffer: Value, indices: Sequence[Value]
    ) -> tuple[Value, list[Value]]:
        """A cell on the host for one element, and the device address, host address and size."""
        shaped = buffer.shaped
        cell = self.prologue.allocate(f"memref<{shaped.element}>", "memref.alloca")
        device = self._address(build, buffer, indices)
        return cell, [device, first_address(build, cell), build.constant(shaped.width)]

    def _call(self, build: Builder, name: str, operands: Sequence[Value], *types: str) -> Op:
        if name not in self.declarations:
            self.declarations[name] = declaration(name, [value.type for value in operands], types)
        return build.call(name, *operands, types=types)
