"""A GGUF file's metadata and tensors, checked so that a bad file fails at once."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import gguf
import numpy as np

from scons_mlir.errors import UserError
from scons_mlir.frontends.gguf.blocks import FLOATS, LAYOUTS
from scons_mlir.frontends.gguf.tensors import Stored

_T = TypeVar("_T")
_START = struct.Struct("<4sIQQ")
_LENGTH = struct.Struct("<Q")
#: Far above what any model has, and low enough that a damaged count is not walked for minutes.
_MOST_ENTRIES, _MOST_ITEMS, _MOST_AXES = 2**16, 2**23, 4
_REQUIRED: Any = object()


@dataclass(frozen=True)
class File:
    """All the parts of a split file are one."""

    path: Path
    metadata: dict[str, Any]
    tensors: dict[str, Stored]

    def refuse(self, why: str) -> NoReturn:
        raise UserError(f"{self.path} {why}")

    def damaged(self, how: str) -> NoReturn:
        self.refuse(f"is damaged: {how}. Fetch or convert it again.")

    def get(self, key: str, kind: type[_T], default: _T = _REQUIRED) -> _T:
        value = self.metadata.get(key, default)
        if value is _REQUIRED:
            self.damaged(f"it lacks {key}")
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
            self.damaged(f"{key} is {value!r:.60}, where one finite {kind.__name__} belongs")
        return value

    def items(self, key: str, *kinds: type, default: list[Any] = _REQUIRED) -> list[Any]:
        values = self.get(key, list, default)
        if values and type(values[0]) not in kinds:
            self.damaged(f"{key} is not a list of {kinds[0].__name__}")
        return values


def read(parts: Sequence[Path]) -> File:
    whole, *others = map(_read_part, parts)
    if (count := whole.get("split.count", int, 0) or 1) != len(parts):
        whole.refuse(
            f"is one of {count} parts, and {len(parts)} of them were found. Keep them in one "
            f"folder, with names that end as -00001-of-{count:05}.gguf does."
        )
    for number, part in enumerate(others, 1):
        if part.get("split.no", int, 0) != number or whole.tensors.keys() & part.tensors:
            part.damaged(f"it is not part {number + 1} of {whole.path.name}")
        whole.tensors.update(part.tensors)
    return whole


def _read_part(path: Path) -> File:
    _check_start(path)
    try:
        reader = _Reader(path)
        metadata = {name: _value(field) for name, field in reader.fields.items()}
    except EOFError:
        raise UserError(f"{path} is truncated or damaged in its header. Fetch it again.") from None
    except (ValueError, LookupError) as error:
        raise UserError(f"{path} is damaged: {error!s:.200}. Fetch or convert it again.") from None
    file = File(path, metadata, {})
    for field in reader.listed:
        if field.name in file.tensors:
            file.damaged(f"it has two tensors called {field.name}")
        file.tensors[field.name] = _tensor(file, field, int(reader.data_offset))
    needed = max((each.offset + each.size for each in file.tensors.values()), default=0)
    if (size := len(reader.data)) < needed:
        file.refuse(f"is truncated: it has {size} of {needed} bytes. Fetch it again.")
    return file


def _check_start(path: Path) -> None:
    with path.open("rb") as stream:
        start = stream.read(_START.size)
    magic, version, *counts = _START.unpack(start.ljust(_START.size, b"\0"))
    if start.startswith(b"version https://git-lfs"):
        why = "is a Git LFS pointer, not the model. Run `git lfs pull`."
    elif magic in (b"lmgg", b"fmgg", b"tjgg"):
        why = "is in GGML's format, which came before GGUF. Convert the model again."
    elif not b"GGUF".startswith(start[:4]):
        why = f"is not a GGUF file: it starts with {start[:8]!r}. Fetch it again."
    elif len(start) < _START.size:
        why = f"is truncated: it has {len(start)} bytes. Fetch it again."
    elif version and not version & 0xFFFF:
        why = "is big-endian. Choose the little-endian file, or convert the model again."
    elif version not in (2, 3):
        why = f"is GGUF version {version}, and only 2 and 3 are read. Convert the model again."
    elif max(counts) > _MOST_ENTRIES:
        why = f"is damaged: it claims {counts[0]} tensors and {counts[1]} keys. Fetch it again."
    else:
        return
    raise UserError(f"{path} {why}")


def _value(field: gguf.ReaderField) -> Any:
    last = field.parts[-1]
    if field.types[0] == gguf.GGUFValueType.ARRAY:
        return last.tolist()
    if field.types[0] == gguf.GGUFValueType.STRING:
        return last.tobytes().decode(errors="replace")
    # The shortest decimal gives 1e-05 back, so that settings agree with the original's.
    return float(str(last[0])) if last.dtype == np.float32 else last[0].item()


def _tensor(file: File, field: gguf.ReaderField, start: int) -> Stored:
    *_, sizes, (number,), (offset,) = (part.tolist() for part in field.parts)
    names = {kind.value: kind.name for kind in gguf.GGMLQuantizationType}
    kind = names.get(number, f"number {number}")
    if kind not in FLOATS and kind not in LAYOUTS:
        file.refuse(
            f"stores {field.name} as type {kind}, and only {', '.join([*FLOATS, *LAYOUTS])} are "
            "supported. Choose another file of the model, such as its Q4_K_M or Q8_0."
        )
    block, block_bytes = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    if not 0 < len(sizes) <= _MOST_AXES or 0 in sizes or sizes[0] % block:
        file.damaged(f"{field.name} has the sizes {sizes!s:.60}, which {kind} cannot have")
    size = math.prod(sizes) // block * block_bytes
    return Stored(file.path, start + offset, size, kind, tuple(reversed(sizes)))


class _Reader(gguf.GGUFReader):
    """The package's own trusts every length, and takes many seconds over a vocabulary."""

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if offset + np.dtype(dtype).itemsize * int(count) > len(self.data):
            raise EOFError
        return np.frombuffer(self.data, dtype, int(count), offset)

    def _get_str(self, offset: int) -> Any:
        length, text = super()._get_str(offset)
        if len(text) > 8 * _MOST_ITEMS:
            raise ValueError(f"it claims a string of {len(text)} bytes")
        return length, text

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != gguf.GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, int(raw_type))
        kind = gguf.GGUFValueType(int(self._get(orig_offs, np.uint32)[0]))
        count, end = int(self._get(orig_offs + 4, np.uint64)[0]), orig_offs + 12
        if count > _MOST_ITEMS or kind == gguf.GGUFValueType.ARRAY:
            raise ValueError(f"it claims a list of {count} items of type {kind.name}")
        if kind == gguf.GGUFValueType.STRING:
            values, end = self._strings(end, count)
        else:
            values = self._get(end, self.gguf_scalar_to_np[kind], count)
            end += values.nbytes
        return end - orig_offs, [values], [0], [gguf.GGUFValueType.ARRAY, kind]

    def _strings(self, end: int, count: int) -> tuple[Any, int]:
        data, texts = self.data.data, []
        for _ in range(count):
            start = end + _LENGTH.size
            if start > len(data) or (end := start + _LENGTH.unpack_from(data, end)[0]) > len(data):
                raise EOFError
            texts.append(str(data[start:end], "utf-8"))
        return np.array(texts, object), end

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        self.listed = fields
