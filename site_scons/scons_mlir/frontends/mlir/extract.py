"""Takes the large constants out of a model's text, before any tool has to parse them.

Each leaves a dense_resource with a name and no data, which MLIR 17 to 21 all carry along as a
constant that cannot be folded. Lines keep their numbers, so diagnostics fit the user's file.
"""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.literals import Literal
from scons_mlir.frontends.mlir.source import Text, cut_off, find, pieces
from scons_mlir.ir import Shaped
from scons_mlir.ir.syntax import STRING
from scons_mlir.passes.constants import SYMBOL

_MOST_INLINE = 64  # elements
_ALIGNMENT_DIGITS = 8  # a resource's data starts with its alignment

_STRING = re.compile(STRING.encode())
_INTERESTING = re.compile(rb'//[^\r\n]*|"|dense(?:_resource)? *<|opaque *<|\{-#')
_RESOURCE = re.compile(rb'([\w$.-]+|"[^"\n]*")\s*:\s*"0x')
_SHAPE = rb"((?:\d+x)*(?:[su]?i(?:8|16|32|64)|i1|index|b?f16|f32|f64|complex<f(?:32|64)>))"
_TYPE_AFTER = re.compile(rb"\s*:\s*tensor<" + _SHAPE + rb">")
_TYPE_BEFORE = re.compile(rb"memref<" + _SHAPE + rb">\s*=\s*\Z")
_OP_NAME = re.compile(rb"(?<![%@#!\w.])[a-z_]+\.[a-z_.]+")
_CONSTANT_OPS = (b"arith.constant", b"tosa.const", b"memref.global", b"ml_program.global")
_LOOK_BACK = 400  # characters


@dataclass
class Extracted:
    code: bytes
    #: The n-th is named SYMBOL + n.
    constants: list[Literal]


def extract_constants(text: Text, path: Path) -> Extracted:
    return _Extractor(text, path).run()


def data_of(literal: Literal, path: Path) -> Iterator[bytes]:
    try:
        yield from literal.chunks()
    except (ValueError, OverflowError) as error:
        line = _line_at(literal.text, literal.start)
        raise UserError(
            f"{path}:{line}: this is no valid constant of {literal.shaped.tensor}: {error}. "
            "Export the model again."
        ) from None


def _line_at(text: Text, position: int, start: int = 0) -> int:
    return 1 + sum(piece.count(b"\n") for piece in pieces(text, start, position))


class _Extractor:
    def __init__(self, text: Text, path: Path) -> None:
        self.text = text
        self.path = path
        self.kept: list[bytes] = []
        self.copied = len(codecs.BOM_UTF8) if text[:3] == codecs.BOM_UTF8 else 0
        self.constants: list[Literal] = []
        self.numbers: dict[tuple[int, Shaped], int] = {}
        self.blobs: dict[bytes, tuple[int, int]] = {}
        self.kept_blobs: set[bytes] = set()

    def run(self) -> Extracted:
        literals = []
        position, end_of_code = self.copied, len(self.text)
        while found := _INTERESTING.search(self.text, position):
            if found[0].startswith(b"//"):
                position = found.end()
            elif found[0] == b'"':  # if it is never closed, the parser will say where
                position = (_STRING.match(self.text, found.start()) or found).end()
            elif found[0] == b"{-#":
                end_of_code = found.start()
                self._read_blobs(found.end())
                break
            else:
                position = self._find(b">", found.end()) + 1
                literals.append((found, position))
        for found, end in literals:
            self._consider(found, end)
        self.kept += [self.text[self.copied : end_of_code], self._kept_resources()]
        return Extracted(re.sub(rb"\r\n?", b"\n", b"".join(self.kept)), self.constants)

    def _find(self, character: bytes, start: int) -> int:
        position = find(self.text, character, start)
        if position < 0:
            raise cut_off(self.path)
        return position

    def _read_blobs(self, position: int) -> None:
        while found := _RESOURCE.search(self.text, position):
            position = self._find(b'"', found.end())
            self.blobs[found[1].strip(b'"')] = found.end(), position
            position += 1
        if self.text.find(b"#-}", position) < 0:
            raise cut_off(self.path)

    def _consider(self, opening: re.Match[bytes], end: int) -> None:
        start, last = opening.end(), end - 1
        head = self.text[start : min(start + _LOOK_BACK, last)]
        name = head.strip(b'" ')
        is_resource = opening[0].startswith(b"dense_resource")
        if opening[0].startswith(b"opaque"):
            if b"elided" in head or b"0xDEADBEEF" in head:
                raise self._elided(start)
            return
        if is_resource and name not in self.blobs:
            raise self._elided(start)
        shaped = self._type_of_constant(opening.start(), end)
        if not shaped:
            self.kept_blobs |= {name} if is_resource else set()
        elif is_resource:
            first, last = self.blobs[name]
            literal = Literal(self.text, first + _ALIGNMENT_DIGITS, last, True, shaped)
            self._replace(opening, end, literal)
        elif head.startswith(b'"0x'):
            literal = Literal(self.text, start + 3, last - 1, True, shaped)
            if not _is_splat(literal) and (_is_large(literal) or shaped.element == "i1"):
                self._replace(opening, end, literal)
        elif head.lstrip().startswith(b"["):
            literal = Literal(self.text, start, last, False, shaped)
            if _is_large(literal):
                self._replace(opening, end, literal)

    def _type_of_constant(self, start: int, end: int) -> Shaped | None:
        """None where the literal is some op's attribute, which its lowering may need to read."""
        before = self.text[max(start - _LOOK_BACK, 0) : start]
        ops = _OP_NAME.findall(before)
        type = _TYPE_AFTER.match(self.text, end) or _TYPE_BEFORE.search(before)
        if not ops or ops[-1] not in _CONSTANT_OPS or not type:
            return None
        return Shaped.of(f"tensor<{type[1].decode()}>")

    def _replace(self, opening: re.Match[bytes], end: int, literal: Literal) -> None:
        if _is_large(literal):
            number = self.numbers.setdefault((literal.start, literal.shaped), len(self.constants))
            if number == len(self.constants):
                self.constants.append(literal)
            new = f"dense_resource<{SYMBOL}{number}>"
        else:
            new = _inline(b"".join(data_of(literal, self.path)), literal.shaped)
        line_ends = b"\n" * (_line_at(self.text, end, opening.start()) - 1)
        self.kept += [self.text[self.copied : opening.start()], new.encode(), line_ends]
        self.copied = end

    def _kept_resources(self) -> bytes:
        if not self.kept_blobs:
            return b""
        blobs = (
            b'"%s": "0x%s"' % (name, self.text[slice(*self.blobs[name])])
            for name in sorted(self.kept_blobs)
        )
        return b"{-# dialect_resources: { builtin: { %s } } #-}\n" % b", ".join(blobs)

    def _elided(self, position: int) -> UserError:
        return UserError(
            f"{self.path}:{_line_at(self.text, position)}: the data of this constant is not in the "
            "file: it was elided, or the file's end is cut off. Export the model again without "
            "--mlir-elide-* or large_elements_limit."
        )


def _is_splat(literal: Literal) -> bool:
    if literal.end - literal.start != 2 * literal.shaped.width:
        return False
    digits = literal.text[literal.start : literal.end]
    return literal.shaped.element != "i1" or digits.upper() in (b"00", b"FF")


def _is_large(literal: Literal) -> bool:
    return literal.count > _MOST_INLINE


def _inline(data: bytes, shaped: Shaped) -> str:
    if not data:
        return "dense<>"
    if shaped.element != "i1":
        return f'dense<"0x{data.hex()}">'
    items = ["true" if byte else "false" for byte in data]
    for size in reversed(shaped.sizes):
        step = size or 1
        items = [f"[{', '.join(items[at : at + step])}]" for at in range(0, len(items), step)]
    return f"dense<{items[0]}>"
