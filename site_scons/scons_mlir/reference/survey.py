"""A quick look at a model's file, with no tool: whether it starts below tensors, and prints."""

import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BYTECODE = b"ML\xefR"
#: The functions of MLIR's runner utilities, and how they may begin.
_UTILITY = re.compile(
    rb"(_mlir_ciface_)?(print(Memref\w+|(I|U|F|BF)\d+|Open|Close|Comma|Newline|String|Flops)"
    rb"|rt(clock|s?rand|drand)|verifyMemRef\w+)\b"
)
_UTILITY_STARTS = (b"@print", b"@rt", b"@verifyMemRef", b"@_mlir_ciface_")
_MEMREF_CODES = {10, 11, 16, 17}  # in the builtin dialect's bytecode: ranked or not, with a space


class Survey(NamedTuple):
    #: It has memrefs or GPU code of its own.
    has_buffers: bool = False
    uses_runner_utilities: bool = False


def survey(path: Path) -> Survey:
    """A file that cannot be read gets the empty answer: the first stage will say what is wrong."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
            return _survey_bytecode(content) if content[:4] == _BYTECODE else _survey_text(content)
    except (OSError, ValueError, IndexError, KeyError):
        return Survey()


def _survey_text(text: mmap.mmap) -> Survey:
    buffers = _has_code(text, b"memref<") or _has_code(text, b"gpu.launch")
    utilities = _has_code(text, b"vector.print") or any(
        _UTILITY.match(text, at + 1) for word in _UTILITY_STARTS for at in _in_code(text, word)
    )
    return Survey(buffers, utilities)


def _has_code(text: mmap.mmap, word: bytes) -> bool:
    return any(True for _ in _in_code(text, word))


def _in_code(text: mmap.mmap, word: bytes) -> Iterator[int]:
    """Where it stands outside comments and strings. `find` is many times faster than a lexer."""
    at = text.find(word, 0)
    while at >= 0:
        before = text[text.rfind(b"\n", 0, at) + 1 : at].removesuffix(b'"')  # a generic op's name
        outside_strings = re.sub(rb'"[^"]*"', b"", before)
        if b"//" not in outside_strings and b'"' not in outside_strings:
            yield at
        at = text.find(word, at + 1)


class _Cursor:
    def __init__(self, content: mmap.mmap, at: int) -> None:
        self.content = content
        self.at = at

    def take(self, count: int) -> bytes:
        self.at += count
        return self.content[self.at - count : self.at]

    def number(self) -> int:
        """The trailing zeros of its first byte count the bytes that follow."""
        first = self.content[self.at]
        if first == 0:
            return int.from_bytes(self.take(9)[1:], "little")
        length = (first & -first).bit_length()
        return int.from_bytes(self.take(length), "little") >> length


def _survey_bytecode(content: mmap.mmap) -> Survey:
    sections = _sections(content)
    strings = _strings(sections[0])
    dialects = sections[1]
    count = dialects.number()
    has_flag = _Cursor(content, len(_BYTECODE)).number() > 0
    names = []
    for _ in range(count):
        name = dialects.number()
        names.append(strings[name >> has_flag])
        if has_flag and name & 1:  # a section with the dialect's version follows
            dialects.take(1)
            dialects.take(dialects.number())
    buffers = b"gpu" in names or _has_memref_type(sections[3], sections[2], names)
    calls = any(map(_UTILITY.fullmatch, strings))
    return Survey(buffers, calls or (b"vector" in names and b"print" in strings))


def _sections(content: mmap.mmap) -> dict[int, _Cursor]:
    cursor = _Cursor(content, len(_BYTECODE))
    cursor.number()  # the version
    cursor.at = content.find(b"\0", cursor.at) + 1  # past the producer's name
    sections = {}
    while 0 < cursor.at < len(content):
        (kind,) = cursor.take(1)
        length = cursor.number()
        if kind & 0x80:
            alignment = cursor.number() or 1
            cursor.at += -cursor.at % alignment
        sections[kind & 0x7F] = _Cursor(content, cursor.at)
        cursor.at += length
    return sections


def _strings(section: _Cursor) -> list[bytes]:
    lengths = [section.number() for _ in range(section.number())]
    return [section.take(length)[:-1] for length in reversed(lengths)]


def _has_memref_type(offsets: _Cursor, data: _Cursor, dialects: list[bytes]) -> bool:
    attributes, types = offsets.number(), offsets.number()
    seen = 0
    while seen < attributes + types:
        is_builtin = dialects[offsets.number()] == b"builtin"
        for _ in range(offsets.number()):
            size, is_encoded = divmod(offsets.number(), 2)
            is_type = seen >= attributes and is_builtin and is_encoded
            if is_type and _Cursor(data.content, data.at).number() in _MEMREF_CODES:
                return True
            data.at += size
            seen += 1
    return False
