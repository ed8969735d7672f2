"""What attributes say. An op keeps their text, and passes ask here. Other syntax is an error."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.ir import affine
from scons_mlir.ir.model import Op, Value
from scons_mlir.ir.syntax import STRING, Attributes, items, read_dictionary, unquote, unquote_bytes

CONSTANTS = ("arith.constant", "tosa.const")
#: Of arith.cmpi and index.cmp, by number.
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
#: Of arith.cmpf.
FLOAT_PREDICATES = (
    *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
    *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
)

_INTEGER = re.compile(r"(-?\d+)(?: : \w+)?")
_REAL = re.compile(r"-?\d+(\.\d*([eE][-+]?\d+)?)?")
_ENUM = re.compile(r"#[\w.]+<(?:\w+ )?(\w+)>")
_ELEMENTS = re.compile(r'dense(_resource)?<(?:"0x(\w*)"|([^>]*))>')
_STRUCT_CODES = {"f16": ">e", "bf16": ">f", "f32": ">f", "f64": ">d"}
#: In a list of offsets, sizes or strides, it stands for the next operand.
DYNAMIC = -(2**63)


def read(text: str | None) -> Any:
    """An integer, a truth or a string, or a list or a dictionary of such."""
    text = text or ""
    if number := _INTEGER.fullmatch(text):
        return int(number[1])
    if text in ("true", "false"):
        return text == "true"
    if string := re.match(STRING, text):  # a type may follow
        return unquote(string[0])
    if text.startswith("array<"):
        return [read(item.strip()) for item in text[:-1].partition(":")[2].split(",") if item]
    if text.startswith("["):
        return list(map(read, items(text)))
    if text.startswith("{"):
        entries = read_dictionary(text)[0].items()
        return {
            read(name) if name.startswith('"') else name: value is None or read(value)
            for name, value in entries
        }
    raise UserError(f"expected an integer, a string, a list or a dictionary, and got '{text[:80]}'")


@functools.lru_cache(maxsize=4096)
def integer(text: str | None) -> int:
    if not isinstance(number := read(text), int):
        raise UserError(f"expected an integer, and got '{text}'")
    return int(number)


def real(text: str | None) -> float | None:
    """None unless it is one number."""
    written, type = literal(text), type_of(text)
    if is_bits(written) and (code := _STRUCT_CODES.get(type)):
        bits = int(written, 16) << 16 * (type == "bf16")
        return float(struct.unpack(code, bits.to_bytes(struct.calcsize(code)))[0])
    return float(written) if _REAL.fullmatch(written) else None


def integers(text: str | None) -> list[int]:
    """Of `array<i64: 1, 2>`, `[1, 2]` or a lone number. An absent attribute has none."""
    return list(_integers(text)) if text else []


@functools.lru_cache(maxsize=4096)
def _integers(text: str) -> tuple[int, ...]:
    numbers = found if isinstance(found := read(text), list) else [found]
    if not all(isinstance(number, int) for number in numbers):
        raise UserError(f"expected integers, and got '{text}'")
    return tuple(numbers)


def quoted_integers(text: str | None) -> dict[str, list[int]]:
    """Of a dictionary such as `{tile = "4 1"}`."""
    return {name: list(map(int, words.split())) for name, words in read(text or "{}").items()}


def array(numbers: Sequence[int], type: str = "i64") -> str:
    return f"array<{type}: {', '.join(map(str, numbers))}>" if numbers else f"array<{type}>"


def segments(op: Op) -> list[int]:
    """How many operands it has of each kind."""
    return integers(op.properties.get("operandSegmentSizes"))


def set_segments(op: Op, *counts: int) -> None:
    op.properties["operandSegmentSizes"] = array(counts, "i32")


def case(text: str | None) -> str:
    """Of an enum: x for `#gpu<dim x>`, and parallel for `#linalg.iterator_type<parallel>`."""
    if not (found := _ENUM.fullmatch(text or "")):
        raise UserError(f"expected an enum, and got '{text}'")
    return found[1]


def parameters(text: str | None) -> Attributes:
    """Of a dialect's attribute: its flags, as in `#arith.fastmath<nnan,ninf>`, or its fields."""
    return read_dictionary(text, text.index("<"))[0] if text else {}


def literal(text: str | None) -> str:
    """A number or a truth as it is written, without its type."""
    return (text or "").partition(" : ")[0]


def type_of(text: str | None) -> str:
    """Of a number or of a tensor's value."""
    return (text or "").partition(" : ")[2]


def is_bits(text: str | None) -> bool:
    """Whether a float is written as its bits, as infinities and NaNs are."""
    return (text or "").startswith("0x")


def kind(text: str | None) -> str:
    """Of a dialect's attribute, such as ml_program.extern. Empty for a built-in one."""
    return text[1:].partition("<")[0] if text and text.startswith("#") else ""


def binary_code(binary: Op) -> bytes:
    """Of a gpu.binary."""
    return unquote_bytes(re.findall(STRING, binary.properties["objects"] or "")[-1])


def predicate(comparison: Op) -> str:
    """Of arith.cmpi, arith.cmpf or index.cmp."""
    if comparison.name == "index.cmp":
        return case(comparison.properties["pred"])
    known = FLOAT_PREDICATES if comparison.name == "arith.cmpf" else PREDICATES
    return known[integer(comparison.properties["predicate"])]


def constant_integer(value: Value) -> int | None:
    """None unless an arith.constant makes it."""
    op = value.made_by("arith.constant")
    return integer(op.properties["value"]) if op else None


def constant_limits(value: Value) -> list[int]:
    """The constants of the affine.min that makes it: tiling takes a whole tile, or what is left."""
    op = value.made_by("affine.min")
    results = affine.results_of(op.properties["map"] or "") if op else ()
    return [result.number for result in results if result.value is not None]


def constant_value(constant: Op) -> str:
    """Of arith's constants and TOSA's, in any release."""
    given = constant.attributes | constant.properties
    return given.get("values") or given["value"] or ""


def splat(tensor: Value) -> str | None:
    """What every element is, if a constant says so."""
    constant = tensor.made_by(*CONSTANTS)
    elements = constant and Elements.of(constant_value(constant))
    return elements.splat if elements else None


def mixed_lists(op: Op, *names: str, first_operand: int = 1) -> list[list[Value | int]]:
    """Lists such as `static_sizes`, with the op's operands where they leave a number open."""
    given = iter(op.operands[first_operand:])
    lists = (integers(op.properties[f"static_{name}"]) for name in names)
    return [[next(given) if n == DYNAMIC else n for n in numbers] for numbers in lists]


@dataclass(frozen=True)
class Elements:
    """A tensor's value. One of these is given."""

    resource: str | None = None
    hexadecimal: str | None = None
    #: Nested lists, or what every element is.
    literals: str | None = None

    @staticmethod
    def of(text: str | None) -> Elements | None:
        if not (found := _ELEMENTS.match(text or "")):
            return None
        return Elements(found[3]) if found[1] else Elements(None, found[2], found[3])

    @property
    def splat(self) -> str | None:
        return None if self.literals is None or self.literals.startswith("[") else self.literals
