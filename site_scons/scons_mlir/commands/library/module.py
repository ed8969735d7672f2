"""A compiled model. Written by scons-mlir: do not edit.

Each of its entries is a function here, from NumPy arrays (or anything with DLPack) to NumPy arrays.
They share one `Model`, made at the first call. This file needs NumPy and its own folder's files.
"""

import collections
import ctypes
import functools
import inspect
import keyword
import logging
import math
import mmap
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from math import inf, nan  # noqa: F401 (a constant in _BUILT may be one)
from pathlib import Path
from typing import Any

import numpy as np

_BUILT: dict[str, Any] = {}  # from the build

_FOLDER = Path(__file__).resolve().parent
_ENTRIES = {entry["function"]: entry for entry in _BUILT["entries"]}
_BAD_WEIGHTS, _NO_DEVICE = 2, 3
#: As the library holds them. NumPy has no bf16, so that is its bits.
_DTYPES = {
    **{"f16": "float16", "bf16": "uint16", "f32": "float32", "f64": "float64", "i1": "bool"},
    **{"complex<f32>": "complex64", "complex<f64>": "complex128"},
    **{f"{u}i{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_SCALARS: dict[str, Any] = {"f32": ctypes.c_float, "f64": ctypes.c_double}

__all__ = ["Error", "Model", *_ENTRIES, _BUILT["reset"]]


class Error(RuntimeError):
    """The weights, the device or the model itself failed."""


class _Lock:
    """A forked child gets a new one, as the thread that held it is not there to release it."""

    def __init__(self) -> None:
        self._by_process: dict[int, Any] = {}

    def __call__(self) -> Any:
        process = os.getpid()
        known = self._by_process.get(process)
        return known or self._by_process.setdefault(process, threading.Lock())


class Model:
    """Weights and state of its own, with a method for each entry. Any thread may call them.

    `checkpoint` is the folder of the weights' safetensors; by default, that of the build.
    """

    def __init__(self, checkpoint: str | os.PathLike[str] | None = None) -> None:
        self._lock = _Lock()
        self._has_lost_weights = False
        self._handle = handle = ctypes.c_void_p()
        arguments = ctypes.byref(handle), os.fsencode(checkpoint or _FOLDER / "checkpoint")
        status = _function("open")(*arguments)
        if status == _NO_DEVICE and _BUILT["emulator"] and not _BUILT["always_emulates"]:
            _log.warning("%s runs on %s, not on a GPU", _BUILT["name"], _BUILT["emulator_title"])
            _use_emulator()
            status = _function("open")(*arguments)
        _check(status)
        self._close = weakref.finalize(self, _function("close"), handle)
        self._close.atexit = False  # a thread may still be in a call

    def close(self) -> None:
        """Frees the weights and the state now."""
        with self._lock():
            self._close()

    def _reset(self) -> None:
        """Puts the state back to its starting values."""
        with self._lock():
            self._require_open()
            _check(_function(_BUILT["reset"])(self._handle))

    def _require_open(self) -> None:
        if not self._close.alive:
            raise Error("this model is closed")

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _call(self, entry: dict[str, Any], given: Mapping[str, Any]) -> Any:
        values: dict[int, tuple[Any, str]] = {}
        for name, tree in entry["parameters"]:
            if name in given and not (given[name] is None and _has_default(entry, tree)):
                _flatten(tree, given[name], name, entry["inputs"], values)
        inputs = {n: _checked(x, entry["inputs"][n], name) for n, (x, name) in values.items()}
        updated = _arrays_to_update(entry["inputs"], values)
        arguments: list[Any] = []
        for position, wanted in enumerate(entry["inputs"]):
            if position not in inputs:
                inputs[position] = _default(wanted, entry["inputs"][0], inputs[0])
            array = inputs[position]
            arguments.append(_scalar(array, wanted) if wanted["scalar"] else _pointer(array))
            sizes = zip(array.shape, wanted["shape"], strict=True)
            arguments += [ctypes.c_int64(size) for size, fixed in sizes if fixed < 0]
        outputs = [_Output(wanted) for wanted in entry["outputs"]]
        arguments += [argument for output in outputs for argument in output.arguments]
        with self._lock():
            self._require_open()
            status = _function(entry["function"])(self._handle, *arguments)
            self._has_lost_weights |= status == _BAD_WEIGHTS
            _check(status)
        for position, array in updated.items():
            is_bf16 = entry["inputs"][position]["element"] == "bf16"
            array[...] = _from_bf16(inputs[position]) if is_bf16 else inputs[position]
        return _nest(entry["result"], [output.take() for output in outputs])


class _Fields(dict[str, Any]):
    """Stands for a dictionary or a dataclass, so its keys are attributes too."""

    def __missing__(self, key: object) -> Any:
        """A number is a key that the export spelled out, or else a position, as in ModelOutput."""
        if isinstance(key, int) and not any(name.lstrip("-").isdigit() for name in self):
            return list(self.values())[key]
        if str(key) not in self:
            raise KeyError(key)
        return self[str(key)]

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no '{name}' among {', '.join(self)}")
        return self[name]


class _Output:
    def __init__(self, wanted: dict[str, Any]) -> None:
        self._wanted = wanted
        self._dtype = np.dtype(_DTYPES[wanted["element"]])
        self._sizes = [ctypes.c_int64() for size in wanted["shape"] if size < 0]
        self._block = ctypes.c_void_p()
        if self._sizes:
            self.arguments = list(map(ctypes.byref, [self._block, *self._sizes]))
        else:
            self._array = np.empty(wanted["shape"], self._dtype)
            self.arguments = [_pointer(self._array)]

    def take(self) -> Any:
        if self._sizes:
            sizes = (size.value for size in self._sizes)
            shape = [next(sizes) if size < 0 else size for size in self._wanted["shape"]]
            holder = ctypes.c_char * (math.prod(shape) * self._dtype.itemsize)
            block: Any = holder.from_address(self._block.value or 0)
            weakref.finalize(block, _function("free"), self._block).atexit = False
            self._array = np.frombuffer(block, self._dtype).reshape(shape)
        array = _from_bf16(self._array) if self._wanted["element"] == "bf16" else self._array
        return array[()] if self._wanted["scalar"] else array


def _from_bf16(bits: Any) -> Any:
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _arrays_to_update(wanted: list[Any], values: dict[int, tuple[Any, str]]) -> dict[int, Any]:
    """The caller's own memory, of which the library may get a copy. Numbers and lists have none."""
    if not any(each["updated"] for each in wanted):
        return {}
    arrays = {
        position: _as_array(value, None, name)
        for position, (value, name) in values.items()
        if not isinstance(value, int | float | complex | list | tuple | np.generic)
    }
    updated = {position: array for position, array in arrays.items() if wanted[position]["updated"]}
    for position, array in updated.items():
        problem = f"the model writes to {values[position][1]}, which"
        if not array.flags.writeable:
            raise TypeError(f"{problem} is read-only to NumPy. Pass a writable ndarray.")
        if array.size and any(
            n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)
        ):
            raise ValueError(f"{problem} is expanded, so its elements overlap. Pass a copy.")
        for other in arrays.keys() - {position}:
            if np.shares_memory(array, arrays[other]):
                raise ValueError(f"{problem} overlaps {values[other][1]}. Pass a copy of one.")
    return updated


def _has_default(entry: dict[str, Any], tree: Any) -> bool:
    return isinstance(tree, int) and entry["inputs"][tree]["default"] is not None


def _default(wanted: dict[str, Any], first: dict[str, Any], given: Any) -> Any:
    """An input that was left out. Its open sizes are those of the first input, in order."""
    sizes = (size for size, fixed in zip(given.shape, first["shape"], strict=True) if fixed < 0)
    shape = [next(sizes) if size < 0 else size for size in wanted["shape"]]
    return np.full(shape, wanted["default"], _DTYPES[wanted["element"]])


def _flatten(tree: Any, value: Any, name: str, wanted: list[Any], found: dict[int, Any]) -> None:
    if isinstance(tree, int):
        found[tree] = value, name
        return
    ((kind, parts),) = tree.items()
    if kind == "constant":
        if np.ndim(value) != np.ndim(parts) or not np.array_equal(value, parts):
            raise ValueError(f"{name} was fixed as {parts!r} when the model was exported")
    elif kind == "named" and isinstance(value, tuple) and not hasattr(value, "_asdict"):
        _flatten({"tuple": list(parts.values())}, value, name, wanted, found)
    elif kind in ("dict", "named"):
        if type(first := parts.get("rows")) is int and wanted[first]["sparse"]:
            value = _sparse_parts(value, wanted[first:], name)
        fields = value._asdict() if hasattr(value, "_asdict") else value
        fields = fields if isinstance(fields, Mapping) else getattr(value, "__dict__", None)
        if fields is None or {str(key) for key in fields} != set(parts):
            raise TypeError(f"{name} must be a dictionary with the keys {', '.join(parts)}")
        for key, field in fields.items():
            _flatten(parts[str(key)], field, f"{name}[{key!r}]", wanted, found)
    else:
        if not isinstance(value, tuple | list) or len(value) != len(parts):
            raise TypeError(f"{name} must be a {kind} of {len(parts)} items")
        for position, part in enumerate(parts):
            _flatten(part, value[position], f"{name}[{position}]", wanted, found)


def _sparse_parts(matrix: Any, wanted: list[Any], name: str) -> dict[str, Any]:
    """A SciPy matrix of any format, in the model's encoding. The caller's is never changed."""
    encoding = wanted[0]["sparse"]
    if not hasattr(matrix, "tocsr") or matrix.ndim != 2:
        raise TypeError(f"{name} must be a scipy.sparse matrix, not {type(matrix).__name__}")
    fixed, shape = encoding["shape"], matrix.shape
    if any(size not in (-1, given) for size, given in zip(fixed, shape, strict=True)):
        raise ValueError(f"{name} must have the shape {_spell(fixed)}, not {_spell(shape)}")
    if matrix.format in ("csr", "csc", "bsr"):  # SciPy checks their indices only when asked
        try:
            arrays = matrix.data, matrix.indices, matrix.indptr
            type(matrix)(arrays, shape=shape).check_format(full_check=True)
        except ValueError as error:
            raise ValueError(f"{name} is a damaged sparse matrix: {error}") from None
    matrix = matrix.tocsc() if encoding["by_columns"] else matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    starts, count = matrix.indptr, matrix.nnz
    parts = {"positions1": starts, "coordinates1": matrix.indices[:count]}
    if "coordinates0" in encoding["parts"]:
        lengths = np.diff(starts)
        outer = np.flatnonzero(lengths)
        parts["positions1"] = np.append(starts[outer], count)
        if encoding["name"] == "COO":
            outer = np.repeat(outer, lengths[outer])
        parts |= {"positions0": np.array([0, len(outer)]), "coordinates0": outer}
    found = {"rows": shape[0], "columns": shape[1], "values": matrix.data[:count]}
    for part, described in zip(encoding["parts"], wanted, strict=False):
        if part in parts:
            dtype, indices = np.dtype(_DTYPES[described["element"]]), parts[part]
            is_narrower = dtype.itemsize < indices.itemsize
            if is_narrower and indices.max(initial=0) >> 8 * dtype.itemsize:  # they are unsigned
                raise ValueError(f"{name} is too large for the model's indices of {dtype}")
            found[part] = indices.astype(dtype, copy=False)
    return found


def _nest(tree: Any, arrays: list[Any]) -> Any:
    if isinstance(tree, int):
        return arrays[tree]
    ((kind, parts),) = tree.items()
    if kind == "constant":
        return parts
    if kind == "dict":
        return _Fields({key: _nest(part, arrays) for key, part in parts.items()})
    if kind == "named":
        return _named(tuple(parts), [_nest(part, arrays) for part in parts.values()])
    return {"tuple": tuple, "list": list}[kind](_nest(part, arrays) for part in parts)


@functools.cache
def _named_tuple(*fields: str) -> Any:
    """Pickle cannot find the class by its name, so it is told how to make one."""
    members = {"__slots__": (), "__reduce__": lambda result: (_named, (fields, list(result)))}
    return type("Result", (collections.namedtuple("Result", fields, rename=True),), members)


def _named(fields: tuple[str, ...], values: list[Any]) -> Any:
    return _named_tuple(*fields)(*values)


def _checked(value: Any, wanted: dict[str, Any], name: str) -> Any:
    """The value as the library reads it. Only Python's own numbers and lists change their type."""
    is_bf16 = wanted["element"] == "bf16"
    dtype = np.dtype("float32" if is_bf16 else _DTYPES[wanted["element"]])
    array = _as_array(value, dtype, name)
    if is_bf16 and array.dtype.name == "bfloat16":  # that of ml_dtypes
        array = array.astype(dtype)
    if array.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"{name} must be {dtype}, not {array.dtype}")
    shape = wanted["shape"]
    if array.ndim != len(shape) or any(
        fixed not in (-1, size) for size, fixed in zip(array.shape, shape, strict=True)
    ):
        raise ValueError(f"{name} must have the shape {_spell(shape)}, not {_spell(array.shape)}")
    ready = np.require(array, dtype, ["C", "A"])
    if is_bf16:
        bits = ready.reshape(-1).view(np.uint32)
        nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        rounded = np.where(np.isnan(ready.reshape(-1)), 0x7FC0, nearest_even)
        ready = rounded.astype(np.uint16).reshape(array.shape)
    is_memref = wanted["written"] and not wanted["updated"]
    if is_memref and not (ready is value and ready.flags.writeable):
        raise TypeError(f"{name} is updated in place, so it must be a contiguous, writable ndarray")
    return ready


def _as_array(value: Any, dtype: Any, name: str) -> Any:
    if hasattr(value, "is_neg") and value.is_neg():  # DLPack would lose the sign
        raise TypeError(f"{name} is a negated view, such as x.conj().imag. Pass its resolve_neg().")
    try:
        if isinstance(value, np.ndarray | np.generic):
            return np.asarray(value)
        if hasattr(value, "__dlpack__"):
            return np.from_dlpack(value)
        array = np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise TypeError(f"{name} must be {dtype} in the host's memory: {error}") from None
    if not isinstance(value, int | float | complex | list | tuple):
        return array
    if dtype.kind in "fc" and np.can_cast(array.dtype, dtype, "same_kind"):
        return array.astype(dtype)
    if dtype.kind in "iu" and array.dtype.kind in "iu":
        if not np.array_equal(array.astype(dtype), array):
            raise ValueError(f"{name} does not fit {dtype}")
        return array.astype(dtype)
    return array if array.size else array.astype(dtype)


def _spell(shape: Any) -> str:
    return f"({', '.join('any' if size < 0 else str(size) for size in shape)})"


def _pointer(array: Any) -> Any:
    return ctypes.c_void_p(array.ctypes.data)


def _scalar(array: Any, wanted: dict[str, Any]) -> Any:
    whole = array.view(np.uint16) if wanted["element"] == "f16" else array
    return _SCALARS.get(wanted["element"], ctypes.c_int64)(whole.item())


def _function(name: str) -> Any:
    return getattr(_library, f"{_BUILT['name']}_{name}")


def _check(status: int) -> None:
    if status:
        raise Error(_function("error")().decode(errors="replace"))


def _use_emulator() -> None:
    _check(_function("use_driver")(os.fsencode(_path_of(_BUILT["emulator"]))))


def _load_library() -> ctypes.CDLL:
    path = _path_of(f"lib{_BUILT['name']}.so")
    with Path(path).open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as code:
        if code.find(_BUILT["digest"].encode()) < 0:
            raise ImportError(
                f"{Path(path)} is of another version of the model than {__file__}, with other "
                "inputs or results. Build the module again."
            )
    return ctypes.CDLL(path)


def _path_of(name: str) -> str:
    """Spelled after the file's inode, or a reload after a build would get the old library again."""
    inode = (_FOLDER / name).stat().st_ino
    return f"{_FOLDER}{''.join('/.' if bit == '1' else '/' for bit in f'{inode:b}')}/{name}"


def _entry_function(entry: dict[str, Any], is_method: bool) -> Callable[..., Any]:
    kinds = inspect.Parameter
    parameters: list[inspect.Parameter] = []
    names = {}
    needs_value = False
    for position, (name, tree) in reversed(list(enumerate(entry["parameters"]))):
        by_position = position < entry["positional"]
        is_fixed = isinstance(tree, dict) and "constant" in tree
        is_optional = is_fixed or _has_default(entry, tree)
        needs_value |= by_position and not is_optional
        spelled = name if name.isidentifier() and not keyword.iskeyword(name) else f"arg{position}"
        names[spelled] = name
        kind = kinds.POSITIONAL_OR_KEYWORD if by_position else kinds.KEYWORD_ONLY
        default = tree["constant"] if is_fixed else None
        default = default if is_optional and not needs_value else kinds.empty
        parameters.insert(0, inspect.Parameter(spelled, kind, default=default))
    signature = inspect.Signature(parameters)
    spellings = {name: spelled for spelled, name in names.items()}

    def method(model: Model, /, *arguments: Any, **keywords: Any) -> Any:
        keywords = {spellings.get(name, name): value for name, value in keywords.items()}
        given = signature.bind(*arguments, **keywords).arguments
        return model._call(entry, {names[name]: value for name, value in given.items()})

    def function(*arguments: Any, **keywords: Any) -> Any:
        with _making_shared_model():
            if not _shared_model or _shared_model[0]._has_lost_weights:
                _shared_model[:] = [Model()]
            model = _shared_model[0]
        return method(model, *arguments, **keywords)

    made: Any = method if is_method else function
    first = [inspect.Parameter("_model", kinds.POSITIONAL_ONLY)] if is_method else []
    made.__signature__ = inspect.Signature([*first, *parameters])
    made.__name__ = made.__qualname__ = entry["function"]
    made.__doc__ = "\n".join(
        f"{value['name']}: {value['element']}, {_spell(value['shape'])}"
        for value in (*entry["inputs"], *entry["outputs"])
    )
    return made  # type: ignore[no-any-return]


def _reset() -> None:
    """Puts the state of the functions' shared model back to its starting values."""
    for model in _shared_model:
        model._reset()


def __getattr__(name: str) -> Any:
    """Entries are no globals, as one named `sum` would hide the built-in from this file."""
    if name == _BUILT["reset"]:
        return _reset
    if name not in _functions:
        raise AttributeError(f"{__name__} has no entry '{name}'. It has: {', '.join(_functions)}.")
    return _functions[name]


def __dir__() -> list[str]:
    return __all__


_log = logging.getLogger(__name__)
_library = _load_library()
_function("error").restype = ctypes.c_char_p
if _BUILT["emulator"] and _BUILT["always_emulates"]:
    _use_emulator()
_shared_model: list[Model] = []
_making_shared_model = _Lock()
_functions = {name: _entry_function(entry, False) for name, entry in _ENTRIES.items()}
setattr(Model, _BUILT["reset"], Model._reset)
for _name, _entry in _ENTRIES.items():
    setattr(Model, _name, _entry_function(_entry, True))
