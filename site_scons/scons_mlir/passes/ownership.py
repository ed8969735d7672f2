"""Says which buffers bufferization may write: never an argument, always state, in place."""

from collections.abc import Iterable

from scons_mlir.analysis import host
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import STATE, described_arguments
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Shaped, Value, attributes
from scons_mlir.ir.builder import set_argument_attributes, update_signature
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.ir.tensors import RESHAPES
from scons_mlir.passes.copy_back import MAY_COPY


def protect_arguments(module: Module) -> None:
    for function in filter(host.is_public, module.functions()):
        described = described_arguments(function)
        for argument, given in described.items():
            if argument.is_tensor:
                given["bufferization.writable"] = "true" if STATE in given else "false"
        set_argument_attributes(function, described.values())


def copy_new_states(module: Module) -> None:
    """A state that is given or computed anew, not from its old buffer, is copied there last."""
    for function in module.functions():
        states, block = state_of(function), function.regions[0][-1]
        build, end = Builder(block.ops[:-1]), block.ops[-1]
        described = host.attributes_of(function, "res_attrs", len(end.operands))
        for position, given in enumerate(described):
            value, state = end.operands[position], states.get(given.get(STATE))
            if not state or value.type != state.type or MAY_COPY in given:
                continue
            if blank := _blank_of(value):
                # Or it would be computed in place, while its old value may still be read.
                blank.name = "bufferization.alloc_tensor"
                attributes.set_segments(blank, len(blank.operands), 0, 0)
            if blank or (value in function.body.arguments and value not in states.values()):
                copy = "bufferization.materialize_in_destination"
                end.operands[position] = build.make(copy, state.type, value, state)
        block.ops = [*build.ops, end]


def _blank_of(tensor: Value) -> Op | None:
    """The tensor.empty that linalg ops have filled to make it."""
    while op := (tensor := tensor.behind(*RESHAPES)).made_by(Generic.NAME):
        tensor = Generic(op).outputs[op.results.index(tensor)]
    return tensor.made_by("tensor.empty")


def view_argument_slices(module: Module) -> None:
    """Bufferization compares each slice of a tensor with all others, and weights have thousands.

    Nothing writes to an argument, so each slice can be opened as a read-only buffer of its own.
    """
    for function in module.functions():
        _view_slices(function)


def _view_slices(function: Op) -> None:
    described = described_arguments(function)
    prologue = Builder()
    buffers: dict[Value, Value] = {}

    def view(build: Builder, op: Op) -> Value | None:
        whole, *open_bounds = op.operands
        if open_bounds or STATE in described.get(whole, [STATE]) or not (part := _slice_type(op)):
            return None
        if whole not in buffers:
            buffers[whole] = prologue.to_buffer(whole)
        subview = build.make("memref.subview", part.memref, buffers[whole], **op.properties)
        return build.to_tensor(subview)

    rewrite_ops(function, view, "tensor.extract_slice", within=host_blocks)
    function.body.ops[:0] = prologue.ops


def _slice_type(extraction: Op) -> Shaped | None:
    """With its strides and offset, if they are known."""
    whole, part = extraction.operands[0].shaped, extraction.result.shaped
    if not all(whole.sizes):
        return None
    first, strides = 0, list[int]()
    for bounds, stride in zip(host.slice_bounds(extraction), whole.strides, strict=True):
        offset, size, step = (n for n in bounds if isinstance(n, int))
        first += offset * (stride or 0)
        if part.sizes[len(strides) :][:1] == (size,):  # otherwise an axis of 1 is dropped
            strides.append(step * (stride or 0))
    return Shaped(part.sizes, part.element, tuple(strides), first)


def require_state_in_place(module: Module) -> None:
    """State is no result: the caller keeps its buffer, so a copy would lose the update."""
    for function in module.functions():
        buffers = state_of(function)
        end = function.regions[0][-1].ops[-1]
        described = host.attributes_of(function, "res_attrs", len(end.operands))
        results = []
        for result, given in zip(end.operands, described, strict=True):
            if STATE not in given:
                results.append(result)
            elif buffers.pop(given[STATE], None) is not result.behind(*host.RESHAPES):
                raise UserError(
                    f"@{function.symbol} does not update state {given[STATE]} in place. Write it "
                    "with tensor.insert_slice, and do not read its old value afterwards."
                )
        require_returned(function, buffers)
        end.operands = results
        function.properties.pop("res_attrs", None)
        update_signature(function)


def state_of(function: Op) -> dict[str | None, Value]:
    described = described_arguments(function).items()
    return {given[STATE]: argument for argument, given in described if STATE in given}


def require_returned(function: Op, left_over: Iterable[str | None]) -> None:
    for name in left_over:
        raise UserError(
            f"@{function.symbol} takes state {name} but does not return it. "
            f"Return its next value, with the same {STATE} attribute."
        )
