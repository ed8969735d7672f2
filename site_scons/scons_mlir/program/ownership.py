"""Says which buffers bufferization may write: never an argument, always state, in place."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Module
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
