"""Edits of text between the syntax of MLIR 22 and that of 21, for whichever `new` is not.

They match nothing that the other release takes, and add no line, so diagnostics still fit
the user's file.
"""

import itertools
import re

from scons_mlir.frontends.mlir.migrate import to_storage_types
from scons_mlir.ir.syntax import split, without_comments
from scons_mlir.ir.types import element_of

_NAME = r"%[\w.$#:-]*[\w.$-]"
_FLAGS = r"(?:\s*fastmath\s*<[^>]*>)?(?:\s*\{[^}]*\})?"
_GENERIC_FLAGS = r"(?:\s*<\{[^}]*\}>)?(?:\s*\{[^}]*\})?"
_TYPE = r"\s*:\s*\(?\s*(?P<type>\w+<[^>]*>|[!\w]+)"
_GENERIC_TYPES = rf"{_TYPE}[^)]*\)\s*->\s*(?:\([^)]*\)|\w+<[^>]*>|[!\w]+)"
_CLAMPS = (
    rf"math\.clampf\s*(?P<x>{_NAME})\s*to\s*\[(?P<low>[^,]*),(?P<high>[^\]]*)\]{_FLAGS}{_TYPE}",
    rf'"math\.clampf"\((?P<x>[^,]*),(?P<low>[^,]*),(?P<high>[^)]*)\){_GENERIC_FLAGS}{_GENERIC_TYPES}',
)
_SINCOS = (
    rf"math\.sincos\s*(?P<x>{_NAME}){_FLAGS}{_TYPE}",
    rf'"math\.sincos"\((?P<x>[^)]*)\){_GENERIC_FLAGS}{_GENERIC_TYPES}',
)
_ENUM = re.compile(
    r"(\b(?:nan_|rounding_|)mode\s*=\s*)(?:#tosa\.\w+<)?"
    r"(IGNORE|PROPAGATE|(?:SINGLE|DOUBLE|INEXACT)_ROUND|BILINEAR|NEAREST_NEIGHBOR)\b>?"
)
_QUOTED_ENUM = re.compile(r'(\b(nan_mode|rounding_mode|mode)\s*=\s*)"([A-Z_]+)"')
_ENUM_OF = {"mode": "resize_mode"}
_GENERIC_MAP_END = re.compile(r'"linalg\.yield".*\s*\}\)[^:]*:\s*\(')
#: Up to the last argument of its body, which since 22 is the destination's element.
_MAP = re.compile(
    r"(?:linalg\.map\s*(?:ins\s*\((?P<ins>[^:]*):[^%]*)?outs\s*\([^%]*%[^%(]*"
    r'|"linalg\.map"\((?P<all>[^)]*)\)\s*\(\{\s*\^\w+)\((?P<arguments>%[^{\n]*?)\)(?=\s*[{:])'
)
_BRANCH = re.compile(
    rf"(tosa\.cond_if\s*{_NAME})\s*(?:\(([^)]*)\))?\s*:\s*tensor<[^>]*>(?:\s*\([^)]*\))?([^{{]*)"
)
_LABEL = re.compile(r"(\s*(?:else\s*)?\{\s*)\^\w+(?=\()")


def from_22(text: str) -> str:
    """Returns the same text if it has nothing of 22."""
    bare = without_comments(text)
    new = _MAP.sub(_drop_destination, _ENUM.sub(r'\1"\2"', without_new_ops(bare)))
    if "tosa." in new and "!quant.uniform<u" in new:  # 21 takes its constants only as signless
        new = to_storage_types(new)
    while branch := _BRANCH.search(new):
        new = new[: branch.start()] + _without_arguments(branch, new[branch.end() :])
    return text if new == bare else new


def without_new_ops(text: str) -> str:
    """The stages know only what 21 has, whichever release runs them."""
    new = re.sub(r"(tosa\.target_env)\s*=\s*#\1<[^>]*>", r"\1", text)
    new = re.sub(r"(\barith\.(?:div|shr)[su]i\b[^:\n]*)\sexact\b", r"\1", new)
    new = re.sub(r"(\bscf\.execute_region\b[^{\n]*)\sno_inline\b", r"\1", new)
    new = re.sub(
        r'("(?:arith\.\w+|scf\.execute_region)"\([^)]*\)) <\{(?:isExact|no_inline)\}>', r"\1", new
    )
    numbers = itertools.count()
    for clamp, sincos in zip(_CLAMPS, _SINCOS, strict=True):
        new = re.sub(rf"({_NAME}\s*=)\s*{clamp}", lambda op: _clamp(op, next(numbers)), new)
        results = rf"((?:{_NAME}\s*,\s*)?{_NAME}\s*=)"
        new = re.sub(rf"{results}\s*{sincos}", lambda op: _sincos(op, next(numbers)), new)
    return new


def to_22(text: str) -> str:
    """Returns the same text if 22 spells all of it alike."""
    bare = without_comments(text)
    new = _QUOTED_ENUM.sub(lambda m: f"{m[1]}#tosa.{_ENUM_OF.get(m[2], m[2])}<{m[3]}>", bare)
    new = re.sub(rf"(tosa\.cond_if\s*{_NAME})(?=\s*(?:->|\{{))", r"\1 : tensor<i1>", new)
    new = _MAP.sub(_add_destination, new)
    return text if new == bare else new


def _add_destination(op: re.Match[str]) -> str:
    if op["arguments"].count("%") != _inputs_of(op):
        return op[0]
    types = op.string[op.end() :] if op["all"] else op[0][op[0].index("outs") :]
    signature = _GENERIC_MAP_END.search(types) if op["all"] else None
    destination = split(types, signature.end() - 1 if signature else types.index("("))[0][-1]
    return f"{op[0][:-1]}, %.destination: {element_of(destination.rpartition(': ')[2].strip())})"


def _inputs_of(op: re.Match[str]) -> int:
    return op["all"].count("%") - 1 if op["all"] else (op["ins"] or "").count("%")


def _drop_destination(op: re.Match[str]) -> str:
    if op["arguments"].count("%") != _inputs_of(op) + 1:
        return op[0]
    kept = op["arguments"].rpartition("%")[0].rstrip(", ")
    return f"{op[0][: op.start('arguments') - op.start()]}{kept})"


def _clamp(op: re.Match[str], number: int) -> str:
    capped, type = f"%capped{number}", op["type"]
    return (
        f"{capped} = arith.minimumf {op['x']}, {op['high']} : {type} "
        f"{op[1]} arith.maximumf {capped}, {op['low']} : {type}"
    )


def _sincos(op: re.Match[str], number: int) -> str:
    """One op must define both results, which may share a name."""
    sin, cos, type = f"%sine{number}", f"%cosine{number}", op["type"]
    return (
        f"{sin} = math.sin {op['x']} : {type} {cos} = math.cos {op['x']} : {type} "
        f"%always{number} = arith.constant true "
        f"{op[1]} scf.if %always{number} -> ({type}, {type}) "
        + " else ".join([f"{{ scf.yield {sin}, {cos} : {type}, {type} }}"] * 2)
    )


def _without_arguments(branch: re.Match[str], rest: str) -> str:
    """In 21's custom form, the regions take their values from outside."""
    given = [pair.partition("=")[2] for pair in (branch[2] or "").split(",") if pair]
    done = branch[1] + branch[3]
    for _ in range(2 * bool(given)):
        if not (label := _LABEL.match(rest)):
            break
        try:
            arguments, body = split(rest, label.end())
            _, end = split(rest, rest.index("{"))
        except ValueError:  # the parser will say where
            break
        done += label[1]
        for argument, value in zip(arguments, given, strict=False):
            name, _colon, type = argument.partition(" loc(")[0].partition(":")
            done += f"{name} = tosa.identity {value} : ({type}) -> {type} "
        done, rest = done + rest[body:end].lstrip(" :"), rest[end:]
    return done + rest
