"""Says which buffers bufferization may write: never an argument, always state, in place."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Shaped, Value
from scons_mlir.ir.syntax import write_dictionary, write_signature
from scons_mlir.ir.types import is_tensor
from scons_mlir.program.host import STATE, argument_attributes, attributes_of


def protect_arguments(module: Module) -> None:
    for function in module.functions():
        attributes = argument_attributes(function)
        for argument, given in zip(function.body.arguments, attributes, strict=True):
            if is_tensor(argument.type):
                given["bufferization.writable"] = "true" if STATE in given else "false"
        function.properties["arg_attrs"] = f"[{', '.join(map(write_dictionary, attributes))}]"


def pin_loop_buffers(module: Module) -> None:
    """A tensor of fixed shape stays in one buffer through a loop, so the arena can hold it."""
    for op in list(module.walk()):
        if op.name == "scf.for":
            _pin(op.body, op.body.arguments[1:], first=0)
        elif op.name == "scf.while":
            before, after = op.blocks()
            if [v.type for v in before.arguments] == [v.type for v in after.arguments]:
                _pin(before, before.arguments, first=1)
                _pin(after, after.arguments, first=0)


def _pin(block: Block, carried: list[Value], first: int) -> None:
    terminator = block.ops.pop()
    build = Builder(block.ops)
    moves = {}
    for position, old in enumerate(carried, first):
        new = terminator.operands[position]
        if is_tensor(old.type) and Shaped.of(old.type).is_static and new is not old:
            if _may_be_another(new, old):  # read it before that one is overwritten
                new = build.value(
                    new.type, f"bufferization.alloc_tensor() copy($0) : {new.type}", new
                )
            moves[position] = new, old
    for position, (new, old) in moves.items():
        terminator.operands[position] = build.value(
            old.type,
            "bufferization.materialize_in_destination $0 in $1"
            f" : ({new.type}, {old.type}) -> {old.type}",
            new,
            old,
        )
    block.ops.append(terminator)


def _may_be_another(new: Value, old: Value) -> bool:
    """Whether `new` may live in the buffer of some other carried tensor."""
    while op := new.producer:
        if op.name in ("tensor.empty", "arith.constant"):
            return False
        if op.name in ("tensor.insert", "tensor.insert_slice"):
            new = op.operands[1]
        elif op.name in ("linalg.generic", "scf.for"):
            new = op.operands[op.results.index(new) - len(op.results)]
        elif op.name in ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape"):
            new = op.operands[0]
        else:
            return True
    return new is not old


def require_state_in_place(module: Module) -> None:
    """State is no result: the caller keeps its buffer, so a copy would lose the update."""
    for function in module.functions():
        arguments = function.body.arguments
        buffers = {
            given[STATE]: argument
            for argument, given in zip(arguments, argument_attributes(function), strict=True)
            if STATE in given
        }
        end = function.regions[0][-1].ops[-1]
        attributes = attributes_of(function, "res_attrs", len(end.operands))
        results = []
        for result, given in zip(end.operands, attributes, strict=True):
            if STATE not in given:
                results.append(result)
            elif buffers.pop(given[STATE], None) is not result:
                raise UserError(
                    f"@{function.symbol} does not update state {given[STATE]} in place. Write it "
                    "with tensor.insert_slice, and do not read its old value afterwards."
                )
        if buffers:
            raise UserError(
                f"@{function.symbol} takes state {next(iter(buffers))} but does not return it. "
                f"Return its next value, with the same {STATE} attribute."
            )
        end.operands = results
        function.properties.pop("res_attrs", None)
        function.properties["function_type"] = write_signature(
            (value.type for value in arguments), (value.type for value in results)
        )
