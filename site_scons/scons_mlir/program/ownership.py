"""Says which buffers bufferization may write: never an argument, always state, in place."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Shaped, Value
from scons_mlir.ir.syntax import write_dictionary, write_signature
from scons_mlir.ir.types import is_tensor
from scons_mlir.program.host import (
    STATE,
    argument_attributes,
    attributes_of,
    rewrite_ops,
    slice_bounds,
)


def protect_arguments(module: Module) -> None:
    for function in module.functions():
        attributes = argument_attributes(function)
        for argument, given in zip(function.body.arguments, attributes, strict=True):
            if is_tensor(argument.type):
                given["bufferization.writable"] = "true" if STATE in given else "false"
        function.properties["arg_attrs"] = f"[{', '.join(map(write_dictionary, attributes))}]"


def view_argument_slices(module: Module) -> None:
    """Bufferization compares each slice of a tensor with all others, and weights have thousands.

    Nothing writes to an argument, so each slice can be opened as a read-only buffer of its own.
    """
    for function in module.functions():
        _view_slices(function)


def _view_slices(function: Op) -> None:
    attributes = dict(zip(function.body.arguments, argument_attributes(function), strict=True))
    prologue = Builder()
    buffers: dict[Value, Value] = {}

    def view(build: Builder, op: Op) -> Value | None:
        fixed = op.name == "tensor.extract_slice" and len(op.operands) == 1
        whole = op.operands[0] if fixed else None
        if not whole or STATE in attributes.get(whole, [STATE]) or not (part := _slice_type(op)):
            build.add(op)
            return None
        if whole not in buffers:
            type = Shaped.of(whole.type).memref
            syntax = f"bufferization.to_buffer $0 read_only : {whole.type} to {type}"
            buffers[whole] = prologue.value(type, syntax, whole)
        subview = Op("memref.subview", [buffers[whole]], [Value(part.memref)], op.properties)
        syntax = f"bufferization.to_tensor $0 restrict : {part.memref} to {part.tensor}"
        return build.value(part.tensor, syntax, build.add(subview).result)

    rewrite_ops(function, view)
    function.body.ops[:0] = prologue.ops


def _slice_type(extraction: Op) -> Shaped | None:
    """With its strides and offset, if they are known."""
    whole, part = Shaped.of(extraction.operands[0].type), Shaped.of(extraction.result.type)
    if not all(whole.sizes):
        return None
    first, strides = 0, list[int]()
    for bounds, stride in zip(slice_bounds(extraction), whole.strides, strict=True):
        offset, size, step = (n for n in bounds if isinstance(n, int))
        first += offset * (stride or 0)
        if part.sizes[len(strides) :][:1] == (size,):  # otherwise an axis of 1 is dropped
            strides.append(step * (stride or 0))
    return Shaped(part.sizes, part.element, tuple(strides), first)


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
