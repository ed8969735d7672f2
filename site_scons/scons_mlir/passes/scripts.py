"""What goes around a user's transform script over the whole model."""

from scons_mlir.analysis.host import VIEWING
from scons_mlir.analysis.parallel import keep_mappings
from scons_mlir.analysis.scheduled import BUFFERIZED, SCRIPTED
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value, affine, attributes, linalg, rewrite, users_in
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.builder import update_signature
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.ir.syntax import items, quote, read_signature
from scons_mlir.ir.types import is_tensor, is_vector
from scons_mlir.passes.guards import guard_loops
from scons_mlir.passes.host_checks import UNCHECKABLE

OUTLINED = "has outlined a gpu.module. End it at the gpu.launch, which the build outlines."

_SIGNATURE = "scons_mlir.signature"
_READING = ("memref.load", "memref.dealloc", "vector.transfer_read", "vector.load")


def note_signatures(module: Module) -> None:
    for function in module.functions():
        function.attributes[_SIGNATURE] = function.properties["function_type"]


@rewrite(within=host_blocks)
def guard_open_sizes(build: Builder, op: Op) -> None:
    """Once an op is tiled or vectorised, nothing says any more which sizes must be equal."""
    shaped = [value for value in op.operands if value.is_tensor]
    if not op.name.startswith("linalg.") or all(value.shaped.is_static for value in shaped):
        return
    maps = op.properties.get("indexing_maps") or op.attributes.get("linalg.memoized_indexing_maps")
    if maps:
        accesses = [Access(affine.results_of(map)) for map in items(maps)]
    elif op.regions and op.name not in ("linalg.broadcast", "linalg.reduce", "linalg.transpose"):
        accesses = [linalg.identity(v.shaped.rank if v.is_tensor else 0) for v in op.operands]
    else:
        return
    pairs = zip(op.operands, accesses, strict=True)
    guard_loops(build, [(_of_same_size(v), access) for v, access in pairs if v.is_tensor])


def _of_same_size(tensor: Value) -> Value:
    """Asking an op's result for its size would keep the op when the script has fused it."""
    while (op := tensor.producer) and op.name.startswith("linalg.") and op.regions:
        tensor = op.operands[op.results.index(tensor) - len(op.results)]
    return tensor


def mark_scripted(module: Module) -> None:
    keep_mappings(module.root)
    for function in module.functions():
        function.attributes[SCRIPTED] = None


def refuse_vectors(module: Module) -> None:
    keep_mappings(module.root)
    for op in module.root.named("vector.transfer_read", "vector.transfer_write"):
        raise UserError(f"the script leaves {op.name}, which only cpu and sm_NN targets lower.")


def restore_tensors(module: Module) -> None:
    """A script may bufferize. Callers still pass tensors, which nothing may write to."""
    changed = {}
    for op in module.root.named("bufferization.to_tensor", "gpu.launch_func"):
        if op.name == "gpu.launch_func":
            raise UserError(f"the script {OUTLINED}")
        op.properties["restrict"] = None  # or the stage 'bufferize' would not take it
    for function in module.functions():
        noted = function.attributes.pop(_SIGNATURE, None)
        if not noted:  # as from transform.loop.outline, and no entry
            function.properties["sym_visibility"] = quote("private")
        if any(
            op.name.startswith("linalg.") and op.regions and not op.results
            for op in function.walk()
        ):
            function.attributes[BUFFERIZED] = None
        if noted and read_signature(noted) != function.signature:
            changed[function.symbol] = function, read_signature(noted)
    called = {op.callee for op in module.root.named("func.call")}
    for name, (function, (inputs, outputs)) in changed.items():
        if name not in called:
            _restore(function, inputs, outputs)
    if any(BUFFERIZED in function.attributes for function in module.functions()) or changed:
        rewrite_ops(module.root, lambda _, __: [], "memref.dealloc")  # the stage 'plan' decides


def _restore(function: Op, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
    ends = function.named("func.return")
    if len(inputs) != len(function.body.arguments) or len(outputs) != len(ends[0].operands):
        raise UserError(
            f"the script has changed how many arguments or results @{function.symbol} has. Leave "
            "out the passes that do so, such as drop-equivalent-buffer-results."
        )
    function.attributes[BUFFERIZED] = None
    users, before = users_in(function), Builder()
    for position, (buffer, type) in enumerate(zip(function.body.arguments, inputs, strict=True)):
        if buffer.is_memref and is_tensor(type):
            tensor = function.body.arguments[position] = Value(type)
            how = "" if _is_written(buffer, users) else "read_only "
            syntax = f"bufferization.to_buffer $0 {how}: {type} to {buffer.type}"
            function.substitute({buffer: before.value(buffer.type, syntax, tensor)})
    function.body.ops[:0] = before.ops

    def give_tensors(build: Builder, end: Op) -> None:
        for position, (value, type) in enumerate(zip(end.operands, outputs, strict=True)):
            if value.is_memref and is_tensor(type):
                end.operands[position] = build.cast("tensor.cast", build.to_tensor(value), type)

    rewrite_ops(function, give_tensors, "func.return")
    update_signature(function)


def _is_written(buffer: Value, users: dict[Value, list[Op]]) -> bool:
    for op in users[buffer]:
        if op.name in VIEWING:
            if any(_is_written(view, users) for view in op.results if view.is_memref):
                return True
        elif op.name == "memref.copy" or op.name.startswith("linalg."):
            has_segments = "operandSegmentSizes" in op.properties
            read = attributes.segments(op)[0] if has_segments else len(op.operands) // 2
            if buffer in op.operands[read:]:
                return True
        elif op.name not in (*_READING, "func.return"):
            return True
    return False


@rewrite("linalg.generic", "vector.gather", *DIVISIONS)
def refuse_unchecked(_: Builder, op: Op) -> None:
    """The checks of indices and divisors know only scalars, in linalg ops on tensors."""
    if op.name in DIVISIONS:
        is_open = is_vector(op.result.type) and not op.operands[1].made_by("arith.constant")
    else:
        is_open = op.name == "vector.gather" or bool(not op.results and op.named("memref.load"))
    if is_open:
        raise UserError(UNCHECKABLE)
