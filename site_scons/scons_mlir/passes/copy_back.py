"""Copies a state's new value into its buffer, where bufferization could not write it in place.

That is allowed for a result with `MAY_COPY`. A front end sets it if its source allows any update,
such as swapping two states or returning the old value of one.
"""

from scons_mlir.analysis import host
from scons_mlir.analysis.host import STATE
from scons_mlir.ir import Builder, Module, Op, Shaped, Value

MAY_COPY = "scons_mlir.may_copy"


def copy_states_back(module: Module) -> None:
    for function in module.functions():
        _copy_back(function)


def _copy_back(function: Op) -> None:
    block, arguments = function.regions[0][-1], host.described_arguments(function)
    build, end = Builder(block.ops[:-1]), block.ops[-1]
    states = {given[STATE]: value for value, given in arguments.items() if STATE in given}
    described = host.attributes_of(function, "res_attrs", len(end.operands))
    stale = {
        position: state
        for position, given in enumerate(described)
        if MAY_COPY in given
        and (state := states.get(given.get(STATE)))
        and state is not end.operands[position].behind(*host.RESHAPES)
    }
    for position, result in enumerate(end.operands):
        if stale and result.is_memref and _may_view(result, list(stale.values()), function):
            end.operands[position] = _copy_of(build, result)
    for position, state in stale.items():
        build.add(Op("memref.copy", [end.operands[position], state]))
        end.operands[position] = state
    block.ops = [*build.ops, end]


def _may_view(result: Value, buffers: list[Value], function: Op) -> bool:
    whole = host.underlying(result)
    is_known = whole in function.body.arguments or whole.made_by("memref.alloc")
    return whole in buffers or not is_known


def _copy_of(build: Builder, buffer: Value) -> Value:
    type = Shaped(buffer.shaped.sizes, buffer.element).memref
    copy = build.allocate(type, sizes=build.open_sizes(buffer))
    build.add(Op("memref.copy", [buffer, copy]))
    return copy
