"""Says which arguments an entry may write: never a tensor, and a memref if its code does."""

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import described_arguments, is_public
from scons_mlir.ir import Module, Op, Value, attributes, users_in
from scons_mlir.ir.builder import set_argument_attributes
from scons_mlir.ir.syntax import unquote
from scons_mlir.passes.entries import WRITTEN
from scons_mlir.passes.ownership import protect_arguments

_READERS = (
    *("memref.load", "memref.dim", "memref.rank", "memref.prefetch", "memref.dealloc"),
    *("affine.load", "affine.vector_load", "func.return"),
    *("vector.load", "vector.maskedload", "vector.gather", "vector.transfer_read"),
    *("gpu.host_register", "gpu.host_unregister", "gpu.subgroup_mma_load_matrix"),
)


def mark_arguments(module: Module) -> None:
    protect_arguments(module)
    writes = _Writes(module)
    for function in filter(is_public, module.functions()):
        described = described_arguments(function)
        for argument, given in described.items():
            if argument.is_memref and writes.reach(argument, set()):
                given[WRITTEN] = None
        set_argument_attributes(function, described.values())


class _Writes:
    """Follows a buffer through views, calls and launches. Any op that it does not know writes."""

    def __init__(self, module: Module) -> None:
        self.users = users_in(module.root)
        self.bodies = {f"@{op.symbol}": op.body for op in module.functions()}
        for holder in module.root.named("gpu.module"):
            for op in holder.named("gpu.func"):
                self.bodies[f"@{holder.symbol}::@{op.symbol}"] = op.body

    def reach(self, buffer: Value, seen: set[Value]) -> bool:
        if buffer in seen:
            return False
        seen.add(buffer)
        return any(self._writes(op, buffer, seen) for op in self.users[buffer])

    def _writes(self, op: Op, buffer: Value, seen: set[Value]) -> bool:
        if op.name in _READERS:
            return False
        if op.name == "bufferization.to_tensor":
            return "writable" in op.properties
        if op.name == "memref.copy":
            return op.operands[1] is buffer
        if op.name == "gpu.memcpy":
            return op.operands[-2] is buffer
        if op.name.startswith("linalg."):
            grouped = "operandSegmentSizes" in op.properties
            return buffer in (Generic(op).outputs if grouped else op.operands[-1:])
        aliases = [value for value in op.results if value.is_memref]
        if op.name in ("func.call", "gpu.launch_func"):
            callee = op.properties.get("callee") or op.properties.get("kernel") or ""
            if callee not in self.bodies:
                return not unquote(callee).startswith(("print", "verifyMemRef"))
            count = len(op.operands) if op.name == "func.call" else attributes.segments(op)[-2]
            passed = op.operands[-count:]
            pairs = zip(passed, self.bodies[callee].arguments, strict=False)
            aliases += [parameter for value, parameter in pairs if value is buffer]
        elif op.regions or not aliases:
            return True
        return any(self.reach(alias, seen) for alias in aliases)
