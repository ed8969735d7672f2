"""How a value lies in memory or in an argument: as one or two numbers of a type SPIR-V has."""

from collections.abc import Sequence

from scons_mlir.ir import Builder, Value
from scons_mlir.ir.types import bit_width, byte_width, complex_part, signless


def stored_types(type: str) -> list[str]:
    if part := complex_part(type):
        return stored_types(part) * 2
    return [type if type in ("f32", "f64") else f"i{8 * byte_width(type)}"]


def to_stored(build: Builder, value: Value) -> list[Value]:
    if part := complex_part(value.type):
        parts = (build.cast(f"complex.{which}", value, part) for which in ("re", "im"))
        return [stored for each in parts for stored in to_stored(build, each)]
    (stored,) = stored_types(value.type)
    if stored != value.type:
        bits = build.cast(_same_bits(value.type), value, f"i{bit_width(value.type)}")
        value = build.cast("arith.extui", bits, stored)
    return [value]


def from_stored(build: Builder, stored: Sequence[Value], type: str) -> Value:
    if part := complex_part(type):
        parts = [from_stored(build, [each], part) for each in stored]
        return build.value(type, f"complex.create $0, $1 : {type}", *parts)
    (value,) = stored
    if value.type == type:
        return value
    bits = build.cast("arith.trunci", value, f"i{bit_width(type)}")
    return build.cast(_same_bits(type), bits, type)


def to_slots(build: Builder, value: Value) -> list[Value]:
    """As a kernel's arguments, which all take 64 bits."""
    return [
        build.cast("arith.extui", build.cast("arith.bitcast", v, f"i{bit_width(v.type)}"), "i64")
        for v in to_stored(build, value)
    ]


def from_slots(build: Builder, slots: Sequence[Value], type: str) -> Value:
    stored = [
        build.cast("arith.bitcast", build.cast("arith.trunci", slot, f"i{bit_width(each)}"), each)
        for slot, each in zip(slots, stored_types(type), strict=True)
    ]
    return from_stored(build, stored, type)


def _same_bits(type: str) -> str:
    """The op that goes between this type and the plain integer of its width."""
    if type == "index":
        return "arith.index_cast"
    return "builtin.unrealized_conversion_cast" if signless(type) != type else "arith.bitcast"
