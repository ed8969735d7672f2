"""C's promotion of printf's integer arguments, which upstream's lowering of gpu.printf omits."""

import re

from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.types import is_signless

_CONVERSION = re.compile(r"%([-+ #0-9.*]*)(hh?|ll?|)([a-zA-Z%])")


@rewrite("gpu.printf")
def promote_printed_integers(build: Builder, call: Op) -> None:
    """Each gets the width that its conversion reads, or all later ones would be misread too."""
    conversions = _CONVERSION.findall(call.string("format"))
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
    number = build.number(value)
    if not is_signless(value.type):
        return value
    return number.resized(f"i{bits}", signed=is_signed and number.width > 1).value
