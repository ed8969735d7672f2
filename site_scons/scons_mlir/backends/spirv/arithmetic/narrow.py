"""Keeps f16, bf16 and integers of odd widths in wider types, and rounds after each op on them.

Vulkan has no bf16 or i4, many devices have no f16, and those that do may round it towards zero.
"""

import re
from collections.abc import Sequence

from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Module, Op, Value, attributes
from scons_mlir.ir.number import Number
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import bit_width, is_memref, is_of_a_dialect, is_signless

_NATIVE = ("i1", "i8", "i16", "i32", "i64", "index", "f32", "f64")
_HALVES = ("f16", "bf16")
#: Their results need no rounding.
_EXACT = ("arith.select", "arith.negf", "math.absf", "arith.bitcast")
#: What SPIR-V can do with a bool. For any other op, it is an integer of one bit.
_LOGICAL = ("andi", "ori", "xori", "select", "constant", "extui", "extsi", "trunci", "uitofp")
_UNSIGNED = re.compile(r"arith\.(\w+ui|uitofp)|math\.ct\w+")


def widen_types(module: Module) -> None:
    for kernel in module.root.named("gpu.module"):
        rewrite_ops(kernel, _on_one_bit)
        _widen(kernel)


def _on_one_bit(build: Builder, op: Op) -> Sequence[Value] | None:
    """Arithmetic on bools goes through i2, which is then widened as any odd width is."""
    dialect, _, name = op.name.partition(".")
    takes = any(value.type == "i1" for value in op.operands)
    gives = name.startswith(("fpto", "index_cast")) and op.result.type == "i1"
    if dialect not in ("arith", "math") or name in _LOGICAL or not (takes or gives):
        return None
    if name in ("ctlz", "cttz"):
        return [(~Number(build, op.operands[0])).value]
    signed = not _is_unsigned(op)
    op.operands = [
        Number(build, value).resized("i2", signed=signed).value if value.type == "i1" else value
        for value in op.operands
    ]
    types = ["i2" if v.type == "i1" and name != "cmpi" else v.type for v in op.results]
    wide = build.add(Op(op.name, op.operands, list(map(Value, types)), op.properties)).results
    pairs = zip(wide, op.results, strict=True)
    return [build.cast("arith.trunci", new, old.type) for new, old in pairs]


def _is_unsigned(op: Op) -> bool:
    if op.name == "arith.cmpi":
        return attributes.predicate(op).startswith("u")
    return bool(_UNSIGNED.fullmatch(op.name))


def _widen(kernel: Op) -> None:
    """A float becomes the f32 of the same value, and an integer is extended with its sign."""
    narrow = {
        op: ([value.type for value in op.operands], op.results[0].type)
        for op in kernel.walk()
        if op.name.startswith(("arith.", "math."))
        and any(value.type not in _NATIVE for value in op.values)
    }
    name = kernel.symbol.removesuffix("_module")
    for op in kernel.walk():
        for value in op.defined:
            value.type = _wide_type(value.type, name)

    def compute(build: Builder, op: Op) -> Number | None:
        if op not in narrow:
            return None
        sources, target = narrow[op]
        if len(op.results) > 1:
            raise UserError(f"{name}: SPIR-V kernels have no '{op.name}' of {target}")
        result = _compute(build, op, sources, target)
        is_exact = target in _NATIVE or (target in _HALVES and op.name in _EXACT)
        return result if is_exact else _rounded(result, target)

    rewrite_ops(kernel, compute)


def _compute(build: Builder, op: Op, sources: list[str], target: str) -> Number:
    name, wide = op.name.partition(".")[2], op.result.type
    if name == "constant":
        return _constant(build, op, wide)
    operands = [Number(build, value) for value in op.operands]
    if _is_unsigned(op):
        operands = [
            number if number.is_float or type in _NATIVE else number & (1 << bit_width(type)) - 1
            for number, type in zip(operands, sources, strict=True)
        ]
    first, source = operands[0], sources[0]
    if name == "bitcast":
        bits = _to_bits(first, source) if source in _HALVES else first
        return _from_bits(bits, target) if target in _HALVES else bits
    if name in ("extsi", "extui", "trunci"):
        return first.resized(wide, signed=name != "extui")
    if name == "truncf" and source == "f64" and target in _HALVES:
        return _rounded_to_odd(first)
    if name in ("extf", "truncf"):
        return first.cast(name, wide)
    result = Number(build, build.make(op.name, wide, *operands, **op.properties))
    if name == "ctlz":
        return result - (first.width - bit_width(source))
    return result.clamped(0, bit_width(source)) if name == "cttz" else result


def _wide_type(type: str, kernel: str) -> str:
    if type in _NATIVE or is_of_a_dialect(type) or is_memref(type):
        return type
    if type in _HALVES:
        return "f32"
    if is_signless(type) and bit_width(type) < 64:
        return "i32" if bit_width(type) < 32 else "i64"
    raise UserError(
        f"{kernel} computes with {type}, which SPIR-V kernels lack. They have f16, bf16, f32, f64 "
        "and integers of up to 64 bits. Use one of those, or another target."
    )


def _constant(build: Builder, op: Op, wide: str) -> Number:
    literal, type = attributes.literal(op.properties["value"]), op.result.type
    if type in _HALVES and attributes.is_bits(literal):
        return _from_bits(Number(build, build.constant(literal, "i16")), type)
    return Number(build, build.constant(literal, wide))


def _rounded(x: Number, type: str) -> Number:
    if type in _HALVES:
        return _from_bits(_to_bits(x, type), type)
    spare = x.width - bit_width(type)
    return (x << spare).apply("arith.shrsi", spare)


def _rounded_to_odd(x: Number) -> Number:
    """To 13 bits, two more than f16 has, so that the next rounding acts as the only one."""
    dropped = (1 << 40) - 1
    bits = x.bits()
    return ((bits | (bits & dropped) + dropped) >> 40 << 40).as_float().cast("truncf", "f32")


def _to_bits(x: Number, type: str) -> Number:
    """Rounds to the nearest, and a tie to the even one, as every kernel declares that sums do."""
    size = abs(x).bits()
    if type == "bf16":
        rounded, nan = _without_last(size, 16), 0x7FC0
    else:
        subnormal = (abs(x) + 0.5).bits() - x.like(0.5).bits()  # the sum's last bit is 2⁻²⁴
        normal = _without_last(size - (127 - 15 << 23), 13).clamped(0, 0x7C00)
        rounded, nan = (abs(x) < 2.0**-14).choose(subnormal, normal), 0x7E00
    return (x.bits() >> 16 & 0x8000 | x.is_nan().choose(nan, rounded)).resized("i16")


def _without_last(bits: Number, count: int) -> Number:
    return bits + (bits >> count & 1) + ((1 << count - 1) - 1) >> count


def _from_bits(bits: Number, type: str) -> Number:
    bits = bits.resized("i32", signed=False)
    if type == "bf16":
        return (bits << 16).as_float()
    size = bits & 0x7FFF
    normal = (size << 13) + (size < 0x7C00).choose(bits.like(127 - 15 << 23), 255 - 31 << 23)
    subnormal = (size.cast("sitofp", "f32") * 2.0**-24).bits()
    return ((size < 0x0400).choose(subnormal, normal) | (bits & 0x8000) << 16).as_float()
