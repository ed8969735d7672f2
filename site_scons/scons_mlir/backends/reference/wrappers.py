"""Gives the model's functions the interface that the runtime and a user's main call."""

from collections.abc import Sequence

from scons_mlir.analysis.host import STATE, argument_attributes, attributes_of, is_public
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Value
from scons_mlir.ir.builder import function as make_function
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.entries import fits_a_file, pack_entries
from scons_mlir.passes.ownership import require_returned, state_of

_PREFIX = "model."  # a function may be called main, or read, as no C symbol has this name


def wrap_entries(module: Module, weights: Sequence[int] = ()) -> None:
    public = list(filter(is_public, module.functions()))
    if any(function.symbol == "main" and not function.body.arguments for function in public):
        # A whole program: its helpers need not be private, and may take any type.
        public = [f for f in public if f.symbol == "main" or all(map(fits_a_file, _types(f)))]
    if not public:
        raise UserError("the model has no public function. Remove `private` from its entry.")
    entries = Module.of(map(_entry, public))
    pack_entries(entries, weights)
    _hide_functions(module)
    module.ops += entries.ops


def _types(function: Op) -> list[str]:
    inputs, outputs = function.signature
    return [*inputs, *outputs]


def _entry(function: Op) -> Op:
    """As the tuned pipeline leaves one: the arena comes first, and state is no result."""
    arguments = [Value(value.type) for value in function.body.arguments]
    attributes = argument_attributes(function)
    body = Block([Value("memref<0xi8>"), *arguments])
    build = Builder(body.ops)
    types = _types(function)[len(arguments) :]
    returned = build.call(_PREFIX + function.symbol, *arguments, types=types).results
    state = {
        name: arguments[function.body.arguments.index(v)] for name, v in state_of(function).items()
    }
    results = []
    for value, given in zip(
        returned, attributes_of(function, "res_attrs", len(types)), strict=True
    ):
        if STATE not in given:
            results.append(value)
        elif given[STATE] in state:
            build.add(Op("memref.copy", [value, state.pop(given[STATE])]))
        else:
            raise UserError(
                f"@{function.symbol} returns state {given[STATE]} but does not take it. "
                f"Add an argument with the same {STATE} attribute."
            )
    require_returned(function, state)
    build.add(Op("func.return", results))
    return make_function(function.symbol, body, [{}, *attributes])


def _hide_functions(module: Module) -> None:
    functions = module.functions()
    names = {function.symbol: quote(_PREFIX + function.symbol) for function in functions}
    for function in functions:
        function.properties["sym_name"] = names[function.symbol]
        for op in function.walk():
            key = {"func.call": "callee", "func.constant": "value"}.get(op.name)
            if key and (name := names.get(op.string(key))):
                op.properties[key] = f"@{name}"
