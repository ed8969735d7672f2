"""Gives the model's functions the interface that the runtime and a user's main call."""

from collections.abc import Sequence

from scons_mlir.analysis.host import STATE, argument_attributes, attributes_of, is_public
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Module, Op
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.entries import fits_a_file, pack_entries
from scons_mlir.passes.ownership import require_returned, state_of

_PREFIX = "model."  # a function may be called main, or read, as no C symbol has this name


def wrap_entries(module: Module, weights: Sequence[int] = ()) -> None:
    public = list(filter(is_public, module.functions()))
    if any(function.symbol == "main" and not function.body.arguments for function in public):
        # A whole program: its helpers need not be private, and may take any type.
        public = [f for f in public if f.symbol == "main" or _fits_files(f)]
    if not public:
        raise UserError("the model has no public function. Remove `private` from its entry.")
    entries = Module.of(map(_entry, public))
    pack_entries(entries, weights, reentrant=False)
    _hide_functions(module)
    module.ops += entries.ops


def _fits_files(function: Op) -> bool:
    return all(fits_a_file(type) for types in function.signature for type in types)


def _entry(function: Op) -> Op:
    """As the tuned pipeline leaves one: the arena comes first, and state is no result."""
    inputs, outputs = function.signature
    body = Body("memref<0xi8>", *inputs)
    passed = dict(zip(function.body.arguments, body.arguments[1:], strict=True))
    returned = body.call(_PREFIX + function.symbol, *passed.values(), types=outputs).results
    state = {name: passed[value] for name, value in state_of(function).items()}
    results, described = [], attributes_of(function, "res_attrs", len(outputs))
    for value, given in zip(returned, described, strict=True):
        if STATE not in given:
            results.append(value)
        elif given[STATE] in state:
            body.add(Op("memref.copy", [value, state.pop(given[STATE])]))
        else:
            raise UserError(
                f"@{function.symbol} returns state {given[STATE]} but does not take it. "
                f"Add an argument with the same {STATE} attribute."
            )
    require_returned(function, state)
    body.add(Op("func.return", results))
    return body.function(function.symbol, [{}, *argument_attributes(function)])


def _hide_functions(module: Module) -> None:
    functions = module.functions()
    names = {function.symbol: quote(_PREFIX + function.symbol) for function in functions}
    for function in functions:
        function.properties["sym_name"] = names[function.symbol]
        for op in function.walk():
            key = {"func.call": "callee", "func.constant": "value"}.get(op.name)
            if key and (name := names.get(op.string(key))):
                op.properties[key] = f"@{name}"
