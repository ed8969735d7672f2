"""Gives the runtime one way to call any entry, and describes the entries to it in JSON.

`sconsMlirCall(entry, arguments, results)` takes two arrays of 64-bit slots. A scalar fills one.
A buffer fills one with its address and one for each size that its type leaves open. The address of
an entry's fault flag follows its results. Setups are numbered after the entries.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from scons_mlir.analysis.host import STATE, WEIGHT, argument_attributes, described_arguments
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Builder, Module, Op, Shaped, Value
from scons_mlir.ir.attributes import read
from scons_mlir.ir.syntax import Attributes, quote, unquote
from scons_mlir.ir.types import complex_part, is_memref, is_unranked
from scons_mlir.passes.c_interface import c_function, declare_runtime
from scons_mlir.passes.faults import FAULTS
from scons_mlir.passes.hoist import SETUP_PREFIX
from scons_mlir.passes.pointers import POINTER, buffer_at, first_address, slots_of
from scons_mlir.passes.replayable import is_replayable
from scons_mlir.sparse.encoding import SPARSE

#: On a memref argument that the entry writes. It then also counts as a result.
WRITTEN = "scons_mlir.written"
#: On a tensor argument. The entry's last results are the new values of those, for the caller.
UPDATED = "scons_mlir.updated"

_ELEMENTS = {
    *("f16", "bf16", "f32", "f64", "i1", "index", "complex<f32>", "complex<f64>"),
    *(f"{sign}i{bits}" for sign in ("", "s", "u") for bits in (8, 16, 32, 64)),
}


def pack_entries(module: Module, weights: Sequence[int] = (), reentrant: bool = True) -> None:
    """`weights`: the positions of the arguments that a C caller does not change between calls.

    A program that is not `reentrant` may have global variables, which all its instances share.
    """
    setups = [op for op in module.functions() if op.symbol.startswith(SETUP_PREFIX)]
    functions = [op for op in module.functions() if op not in setups]
    entries = [_describe(function) for function in functions]
    _require_one_type_for_each_name(entries)
    _mark_resident(entries, weights)
    described = {"entries": entries, "setups": list(map(_describe, setups))}
    signature = json.dumps(described | {"reentrant": reentrant})
    for_c = [_c_function(function, number) for number, function in enumerate(functions)]
    packed = {function: _pack(function) for function in functions + setups}
    module.ops = [packed.get(op, op) for op in module.ops]
    module.ops += [declare_runtime(), *for_c]
    build = Builder(module.ops)
    text = quote(signature + "\0")
    build.op(f"llvm.mlir.global external constant @sconsMlirSignature({text})")
    build.add(_dispatcher([function.symbol for function in packed.values()]))


def fits_a_file(type: str) -> bool:
    if not is_memref(type):
        return type in _ELEMENTS and not complex_part(type)
    if is_unranked(type):
        return False
    shaped = Shaped.of(type)
    return shaped.element in _ELEMENTS and shaped.layout is None and shaped.memref == type


def _c_function(function: Op, number: int) -> Op:
    if any(STATE in given for given in argument_attributes(function)):
        return c_function(function.symbol, number, [], [])  # the runtime refuses the call
    inputs = [value.type for value in function.body.arguments[1:]]
    outputs = [value.type for value in _returned(function)]
    del outputs[len(outputs) - sum(UPDATED in given for given in argument_attributes(function)) :]
    return c_function(function.symbol, number, inputs, outputs)


def _mark_resident(entries: list[dict[str, Any]], positions: Sequence[int]) -> None:
    for position in positions:
        found = [
            argument
            for entry in entries
            for argument in entry["arguments"][position : position + 1]
            if not (argument["scalar"] or argument.get("written") or -1 in argument["shape"])
        ]
        if not found:
            raise UserError(
                f"weights= names argument {position}, but no entry has a tensor of fixed shape "
                "there that it only reads. Positions count from 0."
            )
        for argument in found:
            argument["resident"] = True


def _require_one_type_for_each_name(entries: list[dict[str, Any]]) -> None:
    seen: dict[tuple[str, str], dict[str, Any]] = {}
    for argument in (argument for entry in entries for argument in entry["arguments"]):
        for role in argument.keys() & {"weight", "state"}:
            if seen.setdefault((role, argument[role]), argument) != argument:
                raise UserError(f"{role} '{argument[role]}' is declared with two different types")


def _describe(function: Op) -> dict[str, Any]:
    arena, *arguments = function.body.arguments
    given = described_arguments(function)
    updated = [value.type for value in arguments if UPDATED in given[value]]
    if updated and updated != [value.type for value in _results(function)[-len(updated) :]]:
        raise UserError(f"@{function.symbol} must return each {UPDATED} argument's type last")
    return {
        "name": function.symbol,
        "arena": arena.shaped.static_bytes,
        "replayable": is_replayable(function),
        "arguments": [
            _describe_value(function, v) | _role(function, v, given[v]) for v in arguments
        ],
        "results": [_describe_value(function, value) for value in _results(function)],
    } | ({"faults": read(function.attributes[FAULTS])} if FAULTS in function.attributes else {})


def _returned(function: Op) -> list[Value]:
    return function.body.ops[-1].operands[: -1 if FAULTS in function.attributes else None]


def _results(function: Op) -> list[Value]:
    written = [value for value, given in described_arguments(function).items() if WRITTEN in given]
    return [*_returned(function), *written]


def _describe_value(function: Op, value: Value) -> dict[str, Any]:
    scalar = not value.is_memref
    shaped = Shaped((), value.type) if scalar else value.shaped
    if not fits_a_file(value.type):
        raise UserError(
            f"@{function.symbol} takes or returns {value.type}, which no file can hold. Use "
            "contiguous tensors or scalars of floats, or of 1, 8, 16, 32 or 64-bit integers."
        )
    sizes = [-1 if size is None else size for size in shaped.sizes]
    return {"element": shaped.element, "shape": sizes, "scalar": scalar}


def _role(function: Op, value: Value, attributes: Attributes) -> dict[str, Any]:
    for role, attribute in (("weight", WEIGHT), ("state", STATE)):
        if attribute in attributes:
            if not value.is_memref or not value.shaped.is_static:
                raise UserError(
                    f"{role} {attributes[attribute]} of @{function.symbol} must be a tensor of "
                    "fixed shape"
                )
            if WRITTEN in attributes:
                raise UserError(
                    f"@{function.symbol} writes to {role} {attributes[attribute]}. Make it a "
                    "tensor, or remove the attribute."
                )
            return {role: unquote(attributes[attribute])}
    if SPARSE in attributes:
        return {"sparse": json.loads(unquote(attributes[SPARSE]))}
    if UPDATED in attributes:
        return {"written": True, "updated": True}
    return {"written": True} if WRITTEN in attributes else {}


def _pack(function: Op) -> Op:
    body = Body(POINTER, POINTER)
    argument_slots, result_slots = (slots_of(body, array) for array in body.arguments)
    arguments = {old: _load(body, old.type, argument_slots) for old in function.body.arguments}
    function.substitute(arguments)
    body.ops += function.body.ops[:-1]
    flag = function.body.ops[-1].operands[len(_returned(function)) :]
    for result in (arguments.get(value, value) for value in [*_results(function), *flag]):
        parts = [result]
        if result.is_memref:
            parts = [first_address(body, result), *body.open_sizes(result)]
        for part in parts:
            stored = body.as_i64(part) if part.type == "index" else part
            body.add(Op("llvm.store", [stored, next(result_slots)]))
    return body.function(f"entry.{function.symbol}")  # a name that no C symbol has


def _load(build: Builder, type: str, slots: Iterator[Value]) -> Value:
    if is_memref(type):
        address = _load(build, "index", slots)
        sizes = [_load(build, "index", slots) for n in Shaped.of(type).sizes if n is None]
        return buffer_at(build, address, type, sizes)
    stored = build.cast("llvm.load", next(slots), "i64" if type == "index" else type)
    return build.cast("arith.index_cast", stored, type)


def _dispatcher(entries: list[str]) -> Op:
    body = Body("i64", POINTER, POINTER)
    chosen, *arrays = body.arguments
    for number, name in enumerate(entries):
        with body.only_if(body.compare("eq", chosen, number)):
            body.call(name, *arrays)
    return body.function("sconsMlirCall")
