"""A quick look at a model's file, with no tool: whether it starts below tensors, and prints."""

import mmap
import re
from pathlib import Path
from typing import NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.source import BYTECODE, is_bytecode, open_source
from scons_mlir.ir.syntax import STRING

#: The functions of MLIR's runner utilities, and how they may begin.
_UTILITY = re.compile(
    rb"(_mlir_ciface_)?(print(Memref\w+|(I|U|F|BF)\d+|Open|Close|Comma|Newline|String|Flops)"
    rb"|rt(clock|s?rand|drand)|verifyMemRef\w+)\b"
)
#: A string before a bracket is a generic op's name, which stays.
_COMMENT_OR_TEXT = re.compile(rb'//[^\n]*|("[\w.]+"\()|' + STRING.encode())
_MEMREF_CODES = {10, 11, 16, 17}  # in the builtin dialect's bytecode: ranked or not, with a space


class Survey(NamedTuple):
    #: It has memrefs or GPU code of its own.
    has_buffers: bool = False
    uses_runner_utilities: bool = False


def survey(path: Path) -> Survey:
    """A file that cannot be read gets the empty answer: the first stage will say what is wrong."""
    from scons_mlir.frontends.mlir.extract import extract_constants

    try:
        content = open_source(path)
        if isinstance(content, mmap.mmap) and is_bytecode(content):
            return _survey_bytecode(content)
        return _survey_text(extract_constants(content, path).code)
    except (UserError, OSError, ValueError, IndexError, KeyError):
        return Survey()


def _survey_text(code: bytes) -> Survey:
    bare = _COMMENT_OR_TEXT.sub(lambda found: found[1] or b"", code)
    buffers = b"memref<" in bare or b"gpu.launch" in bare
    called = re.findall(rb"@(\w+)", bare)
    return Survey(buffers, b"vector.print" in bare or any(map(_UTILITY.fullmatch, called)))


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
    has_flag = _Cursor(content, len(BYTECODE)).number() > 0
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
    cursor = _Cursor(content, len(BYTECODE))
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
