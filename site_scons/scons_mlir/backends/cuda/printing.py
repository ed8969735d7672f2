"""C's promotion of printf's integer arguments, which upstream's lowering of gpu.printf omits."""

import re

from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.syntax import unquote
from scons_mlir.ir.types import bit_width, is_signless

_CONVERSION = re.compile(r"%([-+ #0-9.*]*)(hh?|ll?|)([a-zA-Z%])")


def promote_printed_integers(module: Module) -> None:
    """Each gets the width that its conversion reads, or all later ones would be misread too."""
    for block in [block for op in module.walk() for block in op.blocks()]:
        if any(op.name == "gpu.printf" for op in block.ops):
            build = Builder()
            for op in block.ops:
                if op.name == "gpu.printf":
                    _promote_arguments(build, op)
                build.add(op)
            block.ops = build.ops


def _promote_arguments(build: Builder, call: Op) -> None:
    conversions = _CONVERSION.findall(unquote(call.properties["format"]))
    used: list[tuple[str, str]] = []
    for flags, length, kind in conversions:  # each * takes a width or a precision first
        used += [("", "d")] * flags.count("*") + [(length, kind)] * (kind != "%")
    for position, (length, kind) in enumerate(used[: len(call.operands)]):
        if kind in "diouxXc":
            bits = 64 if "l" in length else 32
            call.operands[position] = _resized(build, call.operands[position], bits, kind in "di")


def _resized(build: Builder, value: Value, bits: int, is_signed: bool) -> Value:
    if value.type == "index":
        return build.cast("arith.index_cast", value, f"i{bits}")
    if not is_signless(value.type):
        return value
    width = bit_width(value.type)
    name = "trunci" if width > bits else "extsi" if is_signed and width > 1 else "extui"
    return build.cast(f"arith.{name}", value, f"i{bits}")
