"""How a value lies in memory or in an argument: as one or two numbers of a type SPIR-V has."""

from collections.abc import Sequence

from scons_mlir.ir import Builder, Number, Value
from scons_mlir.ir.types import byte_width, complex_part


def stored_types(type: str) -> list[str]:
    if part := complex_part(type):
        return stored_types(part) * 2
    return [type if type in ("f32", "f64") else f"i{8 * byte_width(type)}"]


def to_stored(build: Builder, value: Value) -> list[Value]:
    if part := complex_part(value.type):
        parts = (build.cast(f"complex.{which}", value, part) for which in ("re", "im"))
        return [stored for each in parts for stored in to_stored(build, each)]
    (stored,) = stored_types(value.type)
    return [value if stored == value.type else Number(build, value).bits(stored).value]


def from_stored(build: Builder, stored: Sequence[Value], type: str) -> Value:
    if part := complex_part(type):
        parts = [from_stored(build, [each], part) for each in stored]
        return build.value(type, f"complex.create $0, $1 : {type}", *parts)
    (value,) = stored
    return value if value.type == type else Number(build, value).from_bits(type).value


def to_slots(build: Builder, value: Value) -> list[Value]:
    """As a kernel's arguments, which all take 64 bits."""
    return [Number(build, stored).bits("i64").value for stored in to_stored(build, value)]


def from_slots(build: Builder, slots: Sequence[Value], type: str) -> Value:
    pairs = zip(slots, stored_types(type), strict=True)
    stored = [Number(build, slot).from_bits(each).value for slot, each in pairs]
    return from_stored(build, stored, type)
