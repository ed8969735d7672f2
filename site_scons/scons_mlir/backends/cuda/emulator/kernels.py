"""Turns a kernel into a host function that one of its threads runs."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from scons_mlir.backends.cuda.emulator.alignment import CHECK_ALIGNMENT, check_alignments
from scons_mlir.backends.cuda.emulator.extents import read_extents
from scons_mlir.backends.cuda.emulator.layout import WIDEST_ACCESS, alignment_of, integer, size_of
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.syntax import integers, items, quote, read_dictionary, unquote

_POINTER = "!llvm.ptr"
_SHARED_MEMORY = Op(
    "llvm.func",
    properties={"sym_name": '"sharedMemory"', "function_type": "!llvm.func<ptr (i32)>"},
    regions=[[]],
)


@dataclass(frozen=True)
class Parameter:
    bytes: int
    #: What it promises, or 0 where it is no pointer.
    pointer_alignment: int
    #: As `read_extents` gives them.
    extents: list[int]


@dataclass(frozen=True)
class Kernel:
    """What abi.h's `Kernel` holds, and the ops that it needs."""

    name: str
    entry: str
    watched_entry: str
    parameters: list[Parameter]
    static_shared_bytes: int
    dynamic_shared_offset: int
    #: 0 where the kernel sets no limit.
    max_threads: int
    required_block: list[int]
    synchronises: bool
    depends_on_order: bool
    declarations: list[Op]
    definitions: list[Op]
    #: A second copy that is still for the GPU, from which watched.py starts.
    for_watching: list[Op]


def adapt_kernel(
    original: Op, functions: Mapping[str, Op], shared: Mapping[str, Op], prefix: str
) -> Kernel:
    """Each kernel gets its own copy of what it calls, as shared memory is laid out per kernel."""
    reached = _reached_from(original, functions)
    definitions = [function.clone() for function in reached if function.regions[0]]
    declarations = [function for function in reached if not function.regions[0]]
    ops = [op for function in definitions for op in function.walk()]
    used = {_reference(op) for op in ops}
    offsets, static_bytes, dynamic_offset = _lay_out([shared[n] for n in shared if n in used])

    new_names = {function.symbol: f"{prefix}.{function.symbol}" for function in definitions}
    for function in definitions:
        _place_shared_variables(function, offsets)
        check_alignments(function)
        rename_symbols(function, new_names)
    _take_parameter_array(definitions[0])

    most = integers(original.attributes.get("nvvm.maxntid"))
    exact = integers(original.attributes.get("nvvm.reqntid"))
    return Kernel(
        name=original.symbol,
        entry=definitions[0].symbol,
        watched_entry=f"{prefix}w.{original.symbol}.entry",
        parameters=_parameters(original),
        static_shared_bytes=static_bytes,
        dynamic_shared_offset=dynamic_offset,
        max_threads=math.prod(most) if most else 0,
        required_block=[*exact, 1, 1][:3] if exact else [0, 0, 0],
        synchronises=any(map(_may_wait, ops)),
        depends_on_order="vprintf" in used or any(map(_is_atomic, ops)),
        declarations=[_SHARED_MEMORY, CHECK_ALIGNMENT, *declarations],
        definitions=definitions,
        for_watching=_copy_for_watching(reached, shared, offsets, f"{prefix}w"),
    )


def _copy_for_watching(
    reached: list[Op], shared: Mapping[str, Op], offsets: Mapping[str, int], prefix: str
) -> list[Op]:
    """Shared variables stay apart for the optimiser, and their names say where they lie."""
    functions = [function.clone() for function in reached]
    new_names = {op.symbol: f"{prefix}.{op.symbol}" for op in functions if op.regions[0]}
    variables = {}
    for name, offset in offsets.items():
        size = size_of(shared[name].properties["global_type"] or "")
        new_names[name] = f"{prefix}.shared.{offset}.{size}"
        variable = variables[new_names[name]] = shared[name].clone()
        variable.regions = [[]]
        variable.properties.pop("value", None)
        if size > WIDEST_ACCESS:  # what LLVM assumes of the original, which is a definition
            variable.properties.setdefault("alignment", f"{WIDEST_ACCESS} : i64")
    for op in (*functions, *variables.values()):
        rename_symbols(op, new_names)
    for op in (functions[0], *variables.values()):
        op.properties["linkage"] = "#llvm.linkage<external>"
    return [*variables.values(), *functions]


def rename_symbols(symbol: Op, new_names: Mapping[str, str]) -> None:
    """Renames a function or variable, and what it refers to. What is renamed becomes internal."""
    if symbol.symbol in new_names:
        symbol.properties["sym_name"] = quote(new_names[symbol.symbol])
        symbol.properties["linkage"] = "#llvm.linkage<internal>"
    for op in symbol.walk():
        if (name := _reference(op)) in new_names:
            key = "callee" if op.name == "llvm.call" else "global_name"
            op.properties[key] = f"@{quote(new_names[name])}"


def _reference(op: Op) -> str:
    return unquote(op.properties.get("callee") or op.properties.get("global_name"))


def _reached_from(kernel: Op, functions: Mapping[str, Op]) -> list[Op]:
    reached = [kernel]
    for function in reached:
        for op in function.walk():
            if (callee := functions.get(_reference(op))) and callee not in reached:
                reached.append(callee)
    return reached


def _may_wait(op: Op) -> bool:
    """Errs towards yes: fibers are right for any kernel, only slower."""
    if op.name == "llvm.call_intrinsic":
        return True
    return op.name.startswith("nvvm.") and not op.name.startswith("nvvm.read.ptx.sreg.")


def _is_atomic(op: Op) -> bool:
    return op.name in ("llvm.atomicrmw", "llvm.cmpxchg")


def _lay_out(variables: list[Op]) -> tuple[dict[str, int], int, int]:
    """Their offsets, the static bytes, and where dynamic shared memory starts."""
    offsets, dynamic, end, dynamic_alignment = {}, [], 0, 16
    for variable in variables:
        type = variable.properties["global_type"] or ""
        alignment = integer(variable.properties.get("alignment")) or alignment_of(type)
        if size := size_of(type):
            offsets[variable.symbol] = end + -end % alignment
            end = offsets[variable.symbol] + size
        else:
            dynamic.append(variable.symbol)
            dynamic_alignment = max(dynamic_alignment, alignment)
    dynamic_offset = end + -end % dynamic_alignment
    return offsets | dict.fromkeys(dynamic, dynamic_offset), end, dynamic_offset


def _place_shared_variables(function: Op, offsets: Mapping[str, int]) -> None:
    for block in function.blocks():
        builder = Builder()
        for op in block.ops:
            if (name := _reference(op)) in offsets:
                offset = builder.value("i32", f"llvm.mlir.constant({offsets[name]} : i32) : i32")
                call = f"llvm.call @sharedMemory($0) : (i32) -> {_POINTER}"
                op = Op("llvm.addrspacecast", [builder.value(_POINTER, call, offset)], op.results)
            builder.add(op)
        block.ops = builder.ops


def _parameters(kernel: Op) -> list[Parameter]:
    promises = [read_dictionary(text)[0] for text in items(kernel.properties.get("arg_attrs"))]
    parameters, extents = [], read_extents(kernel)
    for position, parameter in enumerate(kernel.body.arguments):
        promised = promises[position] if promises else {}
        is_pointer = parameter.type.startswith(_POINTER)
        if "llvm.byval" in promised or ("ptr" in parameter.type and not is_pointer):
            raise UserError(
                f"argument {position} of kernel '{kernel.symbol}' is a struct that may hold "
                "pointers, which the emulator cannot follow. Pass its fields one by one."
            )
        alignment = (integer(promised.get("llvm.align")) or 1) if is_pointer else 0
        parameters.append(Parameter(size_of(parameter.type), alignment, extents[position]))
    return parameters


def _take_parameter_array(kernel: Op) -> None:
    """Gives it the signature of abi.h's `Entry`, and none of a kernel's attributes."""
    array, builder = Value(_POINTER), Builder()
    for position, parameter in enumerate(kernel.body.arguments):
        slot = f"llvm.getelementptr $0[{position}] : ({_POINTER}) -> {_POINTER}, {_POINTER}"
        load = f"llvm.load $0 : {_POINTER} -> {_POINTER}"
        address = builder.value(_POINTER, load, builder.value(_POINTER, slot, array))
        builder.add(Op("llvm.load", [address], [parameter], {"alignment": "1 : i64"}))
    kernel.body.arguments = [array]
    kernel.body.ops[:0] = builder.ops
    kernel.attributes = {}
    kernel.properties = {key: kernel.properties[key] for key in ("sym_name", "linkage")}
    kernel.properties["function_type"] = "!llvm.func<void (ptr)>"
