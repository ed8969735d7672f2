"""Opens a model's file, and refuses what no toolchain should be given."""

import codecs
import itertools
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.ir.syntax import STRING

#: Mapped, as weights can make it gigabytes long.
Text = bytes | mmap.mmap

DEEPEST_NESTING = 128
LARGEST_CODE = 256 * 2**20  # bytes, without the constants

_PIECE = 2**22
BYTECODE = b"ML\xefR"
_OTHER_FORMATS = {
    b"\x1f\x8b": "is compressed. Unpack it with gunzip",
    b"PK\x03\x04": "is a zip archive, as PyTorch saves models. If torch.export.save wrote it, name "
    "it .pt2. Otherwise give a .py file whose model() loads it",
    codecs.BOM_UTF16_LE: "is UTF-16 text. Save it as UTF-8",
    codecs.BOM_UTF16_BE: "is UTF-16 text. Save it as UTF-8",
    b"version https://git-lfs": "is only a Git LFS pointer. Run `git lfs pull`",
}
_NOT_CODE = re.compile(rb"//[^\n]*|->|[<>]=|" + STRING.encode())
_NOT_BRACKETS = bytes(set(range(256)) - set(b"([{<>}])"))


def open_source(path: Path) -> Text:
    with path.open("rb") as file:
        start = file.read(4096)
        if not start:
            raise UserError(f"{path} is empty. Export the model again.")
        for magic, problem in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise UserError(f"{path} {problem}.")
        if b"\x1b[" in start and b"\0" not in start:
            raise UserError(f"{path} has a terminal's colour codes in it. Save it without them.")
        if b"\0" in start and not is_bytecode(start):
            raise UserError(
                f"{path} is a binary file, not MLIR text or bytecode. Export it as MLIR."
            )
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def pieces(text: Text, start: int, end: int) -> Iterator[bytes]:
    """A stretch of any length, in even pieces, of which only one is in memory at a time."""
    for at in range(start, end, _PIECE):
        yield text[at : min(at + _PIECE, end)]
        if isinstance(text, mmap.mmap):
            text.madvise(mmap.MADV_DONTNEED)


def find(text: Text, character: bytes, start: int) -> int:
    """As bytes.find, without keeping in memory what it has passed."""
    near = text.find(character, start, start + _PIECE)
    if near >= 0:
        return near
    for number, piece in enumerate(pieces(text, start, len(text))):
        if character in piece:
            return start + number * _PIECE + piece.index(character)
    return -1


def is_bytecode(text: Text) -> bool:
    return text[: len(BYTECODE)] == BYTECODE


def check_code(code: bytes, path: Path) -> None:
    """For the text that remains once the large constants are out."""
    if len(code) > LARGEST_CODE:
        raise UserError(
            f"{path} has over {LARGEST_CODE // 2**20} MiB of code beside its constants. "
            "Export the model with loops or calls in place of repeated code."
        )
    bare = _NOT_CODE.sub(b"", code)
    if not bare.strip():
        raise UserError(f"{path} holds no operation. Export the model again.")
    brackets = bare.translate(None, _NOT_BRACKETS)
    depths = itertools.accumulate(1 if bracket in b"([{<" else -1 for bracket in brackets)
    if any(depth > DEEPEST_NESTING for depth in depths):
        raise UserError(
            f"{path} nests brackets more than {DEEPEST_NESTING} deep. "
            "Move the inner parts into functions."
        )
    if brackets.count(b"{") > brackets.count(b"}"):
        raise cut_off(path)


def cut_off(path: Path) -> UserError:
    return UserError(
        f"{path} is truncated, or lacks a closing bracket: it ends in the middle of an operation. "
        "Copy or export it again."
    )
