"""Scalar types, and the ops of arith, math and complex as expressions.

An integer is held in the next larger signed type, sign-extended. An i1 is a bool.
"""

from scons_mlir.backends.kokkos.emitter.expressions import Code, Term, call, choice, infix, prefix
from scons_mlir.errors import UserError
from scons_mlir.ir import Op, attributes, types
from scons_mlir.ir.arith import as_arith
from scons_mlir.ir.syntax import items
from scons_mlir.ir.types import bit_width, byte_width, is_float, signless

TRUE = Code("true")

_TYPES = {
    "index": "Index",
    "i1": "bool",
    "f16": "Half",
    "bf16": "BFloat16",
    "f32": "float",
    "f64": "double",
    "complex<f32>": "Kokkos::complex<float>",
    "complex<f64>": "Kokkos::complex<double>",
}
_NARROW_FLOATS = ("f16", "bf16")

_FLOAT_SIGNS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
_SAME_NAME = (
    "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp2 expm1 floor "
    "fma log log10 log1p log2 round sin sinh sqrt tan trunc"
)
_FLOAT_FUNCTIONS = {name: f"std::{name}" for name in _SAME_NAME.split()} | {
    "absf": "std::fabs",
    "powf": "std::pow",
    "remf": "std::fmod",
    "roundeven": "std::rint",
    "maxnumf": "std::fmax",
    "minnumf": "std::fmin",
    "maximumf": "maximum",
    "minimumf": "minimum",
    "exp": "exponential",
    "tanh": "hyperbolic_tangent",
    "rsqrt": "inverse_root",
}

_WRAPPING = {"addi": "+", "subi": "-", "muli": "*"}
_BITWISE = {"andi": "&", "ori": "|", "xori": "^"}
_SIGNED_SIGNS = {"divsi": "/", "remsi": "%", "shrsi": ">>"}
_UNSIGNED_SIGNS = {"divui": "/", "remui": "%", "shrui": ">>"}
_SIGNED_FUNCTIONS = {
    "maxsi": "maximum",
    "minsi": "minimum",
    "floordivsi": "floor_divide",
    "ceildivsi": "ceil_divide",
    "ipowi": "integer_power",
    "absi": "magnitude",
}
_UNSIGNED_FUNCTIONS = {"maxui": "maximum", "minui": "minimum", "ceildivui": "ceil_divide"}
_BIT_COUNTS = {"ctlz": "leading_zeros", "cttz": "trailing_zeros", "ctpop": "count_ones"}


_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
#: The predicates of arith.cmpf that are no plain C++ comparison.
_NEGATED = {"ugt": "<=", "uge": "<", "ult": ">=", "ule": ">"}
_BY_FUNCTION = {"one": "differ", "ord": "!unordered", "ueq": "!differ", "uno": "unordered"}


def no_translation(what: str) -> UserError:
    return UserError(
        f"the Kokkos emitter has no translation for {what}. Write the model without it, or insert "
        "a stage that lowers it before 'emit'."
    )


def cxx_type(type: str) -> str:
    if type in _TYPES:
        return _TYPES[type]
    if types.is_integer(type) and 1 < bit_width(type) <= 64:
        return f"{'u' * types.is_unsigned(type)}int{8 * byte_width(type)}_t"
    raise no_translation(f"the type {type}")


def literal(attribute: str, type: str) -> Term:
    text = attributes.literal(attribute)
    name = cxx_type(type)
    if type == "i1":
        return Code(text)
    if not is_float(type):
        return Code("INT64_MIN") if int(text) == -(2**63) else int(text)
    if attributes.is_bits(text):
        return call(f"bit_cast<{name}>", Code(f"uint{bit_width(type)}_t({text})"))
    number = Code(repr(float(text)) + ("" if type == "f64" else "f"))
    return call(name, number) if type in _NARROW_FLOATS else number


def constant(op: Op) -> Term | None:
    if op.name in ("arith.constant", "index.constant", "index.bool.constant"):
        return literal(op.properties["value"] or "", op.result.type)
    if op.name == "complex.constant":
        parts = items(op.properties["value"])
        element = types.complex_part(op.result.type) or ""
        return call(cxx_type(op.result.type), *(literal(part, element) for part in parts))
    return call(cxx_type(op.result.type)) if op.name == "ub.poison" else None


def expressions(op: Op, operands: list[Term]) -> list[Code]:
    """One for each result. That of an op with one result has each operand once."""
    dialect, _, name = as_arith(op.name).partition(".")
    found = None
    if op.name == "builtin.unrealized_conversion_cast" and _changes_sign_only(op):
        found = call(cxx_type(op.result.type), *operands)
    elif dialect == "complex":
        found = _complex(name, op, operands)
    elif dialect in ("arith", "math") and operands:
        if len(op.results) == 2:
            return _extended(name, op, operands)
        if name == "select":
            condition, chosen, otherwise = operands
            if isinstance(chosen, int):  # or a product with it might be computed as an int
                chosen = call(cxx_type(op.result.type), chosen)
            return [choice(condition, chosen, otherwise)]
        translate = _on_floats if is_float(op.operands[0].type) else _on_integers
        found = translate(name, op, operands)
    if not found:
        raise no_translation(f"'{op.name}'")
    return [found]


def _changes_sign_only(op: Op) -> bool:
    return len(op.values) == 2 and len({signless(value.type) for value in op.values}) == 1


def _complex(name: str, op: Op, operands: list[Term]) -> Code | None:
    if name == "create":
        return call(cxx_type(op.result.type), *operands)
    part = {"re": "real", "im": "imag"}.get(name)
    return call(f"Kokkos::{part}", *operands) if part else None


def _on_floats(name: str, op: Op, operands: list[Term]) -> Code | None:
    source, type = op.operands[0].type, op.result.type
    if name == "bitcast":
        return call(f"bit_cast<{cxx_type(type)}>", *operands)
    wide = [
        call("float", term) if value.type in _NARROW_FLOATS else term
        for value, term in zip(op.operands, operands, strict=True)
    ]
    if name == "cmpf":
        return _compare_floats(attributes.predicate(op), *wide)
    if name in ("isnan", "isfinite"):  # 'prepare' expands the other tests
        return call(f"is_{name[2:]}", *wide)
    if name in ("extf", "truncf") and "roundingmode" not in op.properties:
        return call(cxx_type(type), *wide)
    if name in ("fptosi", "fptoui"):
        return _wrapped(call("int64_t" if name == "fptosi" else "uint64_t", *wide), type)
    if name in _FLOAT_SIGNS:
        found = infix(wide[0], _FLOAT_SIGNS[name], wide[1])
    elif name == "negf":
        found = prefix("-", *wide)
    elif name == "fpowi":
        found = call("whole_power", wide[0], _signed(wide[1], op.operands[1].type))
    elif name in _FLOAT_FUNCTIONS:
        found = call(_FLOAT_FUNCTIONS[name], *wide)
    else:
        return None
    return call(cxx_type(type), found) if source in _NARROW_FLOATS else found


def _compare_floats(predicate: str, left: Term, right: Term) -> Code:
    if predicate in _NEGATED:
        return prefix("!", infix(left, _NEGATED[predicate], right))
    if predicate in _BY_FUNCTION:
        return call(_BY_FUNCTION[predicate], left, right)
    sign = _RELATIONS.get(predicate[1:])
    return infix(left, sign, right) if sign else Code(predicate)


def _on_integers(name: str, op: Op, operands: list[Term]) -> Code | None:
    source, type = op.operands[0].type, op.result.type
    signed = [_signed(term, source) for term in operands]
    unsigned: list[Term] = [_unsigned(term, source) for term in operands]
    if name == "cmpi":
        predicate = attributes.predicate(op)
        relation = _RELATIONS[predicate[-2:]]
        if operands[0] == operands[1]:  # two buffers' sizes, which turn out to be one variable
            return TRUE if relation in ("==", "<=", ">=") else Code("false")
        left, right = {"s": signed, "u": unsigned}.get(predicate[0], operands)
        return infix(left, relation, right)
    if name == "bitcast":
        return call(f"bit_cast<{cxx_type(type)}>", call(cxx_type(source), *operands))
    if name in ("sitofp", "uitofp"):
        (number,) = signed if name == "sitofp" else unsigned
        return call(cxx_type(type), call("double", number) if type in _NARROW_FLOATS else number)
    if name in _BITWISE and type == "i1":
        return call("bool", infix(operands[0], _BITWISE[name], operands[1]))
    if name == "shrsi" and isinstance(operands[0], int):  # a bare literal would shift as an int
        return _wrapped(infix(call("int64_t", operands[0]), ">>", operands[1]), type)
    if type == "index" and (sign := (_WRAPPING | _SIGNED_SIGNS).get(name)):
        return infix(operands[0], sign, operands[1])  # sizes and positions do not overflow
    if type == "index" and name in _SIGNED_FUNCTIONS:
        return call(f"{_SIGNED_FUNCTIONS[name]}<Index>", *operands)
    found = _integer_value(name, source, signed, unsigned)
    return None if found is None else _wrapped(found, type)


def _integer_value(name: str, type: str, signed: list[Term], unsigned: list[Term]) -> Term | None:
    """The right low bits, in any type."""
    if name in ("extsi", "trunci", "index_cast"):
        return signed[0]
    if name in ("extui", "index_castui"):
        return unsigned[0]
    if name == "shli":
        return infix(call("uint64_t", signed[0]), "<<", unsigned[1])
    if name in _WRAPPING:  # C++ leaves signed overflow undefined, but computes short types as int
        left, right = unsigned if bit_width(type) > 16 else signed
        return infix(left, _WRAPPING[name], right)
    if sign := (_BITWISE | _SIGNED_SIGNS).get(name):
        return infix(signed[0], sign, signed[1])
    if name in _UNSIGNED_SIGNS:
        return infix(unsigned[0], _UNSIGNED_SIGNS[name], unsigned[1])
    if name in _SIGNED_FUNCTIONS:
        return call(f"{_SIGNED_FUNCTIONS[name]}<int{max(32, 8 * byte_width(type))}_t>", *signed)
    if name in _UNSIGNED_FUNCTIONS:
        return call(_UNSIGNED_FUNCTIONS[name], *unsigned)
    if name in _BIT_COUNTS:
        return call(_BIT_COUNTS[name], unsigned[0], bit_width(type))
    return None


def _extended(name: str, op: Op, operands: list[Term]) -> list[Code]:
    type = op.operands[0].type
    bits = bit_width(type)
    if name == "addui_extended":
        left, right = (_unsigned(term, type) for term in operands)
        low = _wrapped(infix(left, "+", right), type)
        return [low, infix(_unsigned(low, type), "<", left)]
    if name not in ("mulsi_extended", "mului_extended") or 32 < bits < 64:
        raise no_translation(f"'{op.name}' on {type}")
    read = _signed if name == "mulsi_extended" else _unsigned
    left, right = (call("uint64_t", read(term, type)) for term in operands)
    whole = infix(left, "*", right)
    high = infix(whole, ">>", bits)
    if bits == 64:
        high = call("high_product", left, right, TRUE if read is _signed else Code("false"))
    return [_wrapped(whole, type), _wrapped(high, type)]


def _signed(term: Term, type: str) -> Term:
    return prefix("-", call("int", term)) if type == "i1" else term


def _unsigned(term: Term, type: str) -> Code:
    found = call(f"uint{8 * byte_width(type)}_t", term)
    if type == "i1" or bit_width(type) == 8 * byte_width(type):
        return found
    return call(f"uint{8 * byte_width(type)}_t", infix(found, "&", 2 ** bit_width(type) - 1))


def _wrapped(term: Term, type: str) -> Code:
    if type == "i1":
        return call("bool", infix(term, "&", 1))
    if bit_width(type) < 8 * byte_width(type):
        term = call("sign_extend", term, bit_width(type))
    return call(cxx_type(type), term)
