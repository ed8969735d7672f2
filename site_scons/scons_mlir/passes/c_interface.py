"""Defines `_mlir_ciface_<entry>` with upstream's signature, for a user's own main.

Each only puts its parameters in an array of slots. runtime/c_interface.cpp does the rest.
"""

from collections.abc import Sequence

from scons_mlir.ir import Body, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.types import is_memref, signless
from scons_mlir.passes.pointers import POINTER, on_stack, pack

_RUNTIME = "sconsMlirCallFromC"


def declare_runtime() -> Op:
    return declaration(_RUNTIME, ["i64", POINTER])


def c_function(name: str, number: int, inputs: Sequence[str], outputs: Sequence[str]) -> Op:
    """The first slot points to where the results go. A lone scalar is returned by value."""
    by_value = len(outputs) == 1 and not is_memref(outputs[0])
    body = Body(*map(_c_type, inputs))
    passed = list(body.arguments)
    if outputs and not by_value:
        results = Value(POINTER)
        body.arguments.insert(0, results)
    else:
        results = on_stack(body, "i64")
    array = pack(body, [results, *passed])
    body.call(_RUNTIME, body.constant(number, "i64"), array)
    if by_value:
        body.add(Op("func.return", [body.cast("llvm.load", results, _c_type(outputs[0]))]))
    return body.function(f"_mlir_ciface_{name}")


def _c_type(type: str) -> str:
    if is_memref(type):
        return POINTER
    return "i64" if type == "index" else signless(type)
