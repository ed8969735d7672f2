"""Finds the buffers that a model writes as it runs, and gives them their starting values back."""

import contextlib
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .places import Place, place_of, places_read
from .refusal import Refusal

_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_DEEPEST_ATTRIBUTE = 16


class _Mark(NamedTuple):
    """Of a tensor that is neither a parameter nor a buffer."""

    identity: int = 0
    version: int = 0
    place: Place | None = None


class _Saved:
    """A buffer as it was. A model may write to it, or assign another tensor to its name."""

    def __init__(self, name: str, owner: Any, key: str) -> None:
        self.name, self._buffers, self._key = name, owner._buffers, key
        self._tensor = self.current
        self._memory, self._value = self._tensor.data, self._tensor.detach().clone()
        self._version = _version_of(self._tensor)

    @property
    def current(self) -> Any:
        return self._buffers.get(self._key)

    @property
    def slot(self) -> tuple[dict[str, Any], str]:
        return self._buffers, self._key

    def is_entangled_with(self, other: "_Saved") -> bool:
        """Whether an assignment parts the two, or joins them so that a write would reach both."""
        if self is other or self.current is self._tensor or other.current is None:
            return False
        is_written = any(_version_of(each._tensor) != each._version for each in (self, other))
        return place_of(self._memory).overlaps(place_of(other._memory)) or (
            is_written and place_of(self.current).overlaps(place_of(other.current))
        )

    @property
    def has_changed(self) -> bool:
        is_same = self.current is self._tensor and _version_of(self._tensor) == self._version
        return not (is_same and same_bits(self._tensor, self._value))

    @property
    def fits(self) -> bool:
        now, start = self.current, self._value
        return now is not None and (now.shape, now.dtype) == (start.shape, start.dtype)

    def restore(self) -> None:
        self._tensor.data = self._memory
        if not same_bits(self._tensor, self._value):
            self._tensor.data.copy_(self._value)
        self._buffers[self._key], self._version = self._tensor, _version_of(self._tensor)


@dataclass
class State:
    """The buffers that every call writes."""

    buffers: list[_Saved]
    #: The other tensors that each call leaves behind, by the path of the attribute.
    left_behind: dict[str, Place | None] = field(default_factory=dict)
    #: Whether the first call changed anything else.
    is_primed: bool = False

    def require_nothing_else_in(self, program: Any) -> None:
        """An example of zeros, say, gives the same results twice even if they depend on those."""
        read = places_read(program) if self.left_behind else set()
        for name, place in self.left_behind.items():
            if place in read:
                raise _no_buffer(name)

    def values(self) -> list[Any]:
        return [each.current.detach().clone() for each in self.buffers]

    @contextlib.contextmanager
    def undoing(self) -> Iterator[None]:
        try:
            yield
        finally:
            for each in self.buffers:
                each.restore()


def run_undisturbed(model: Any, run: Callable[[], list[Any]]) -> State:
    """Runs the example, and leaves the model's state as it was. `run` returns what the call gave.

    What only the first call writes, such as a table that it fills, is no state and stays.
    """
    start, before = _save(model), _attributes(model)
    with torch.random.fork_rng([]):
        first = _copies(run())
    after, filled = _attributes(model), _save(model)
    changed = {name: each for name, each in start.items() if each.has_changed}
    if not (changed or after != before or filled.keys() - start.keys()):
        return State([])

    # From the start again, as a second call might overflow a cache.
    undone = {name: each for name, each in changed.items() if each.fits}
    ends = {name: each.current.detach().clone() for name, each in undone.items()}
    for each in undone.values():
        each.restore()
    watched = _save(model)
    with torch.random.fork_rng([]):
        second = _copies(run())
    written = [name for name, each in watched.items() if each.has_changed]
    for name in written:
        if name not in undone or not watched[name].fits:
            raise Refusal(
                f"the model changes the buffer '{name}' as it runs, and also its shape or type. "
                "State keeps those: allocate it whole in __init__, and write to parts of it."
            )
        for other in filter(watched[name].is_entangled_with, watched.values()):
            raise Refusal(
                f"the model assigns to the buffer '{name}', which shares memory with "
                f"'{other.name}' before or after the call. Give each its own with clone()."
            )
    state = State([undone[name] for name in written])
    state.is_primed = after != before or bool(
        filled.keys() - start.keys() or changed.keys() - written
    )
    if once := undone.keys() - written:
        for each in (*state.buffers, *map(filled.__getitem__, once)):
            each.restore()
        with torch.random.fork_rng([]):
            second = _copies(run())
    with state.undoing():
        first, second = first + [ends[name] for name in written], second + state.values()
    repeats = len(first) == len(second) and all(map(same_bits, first, second))
    drifting = {n: mark for n, mark in _attributes(model).items() if mark != after.get(n)}
    _require_no_other_state(drifting, repeats, bool(written))
    for name, mark in drifting.items():
        if isinstance(mark, _Mark) and mark[1:] != after.get(name, ())[1:]:
            state.left_behind[name] = mark.place
    return state


def _require_no_other_state(drifting: dict[str, Any], repeats: bool, has_state: bool) -> None:
    """The graph would have such an attribute's value as a constant."""
    for name, mark in drifting.items():
        if not repeats or (has_state and not isinstance(mark, tuple)):
            raise _no_buffer(name)
    if has_state and not repeats:
        raise Refusal(
            "from the same buffers and inputs, the model's second call differs from its first. "
            "Keep all that lasts between calls in buffers."
        )


def _no_buffer(name: str) -> Refusal:
    return Refusal(
        f"the model changes '{name}' in each call, but only a buffer can be state. Keep it "
        "in a tensor of fixed shape, and pass that to register_buffer()."
    )


def same_bits(first: Any, second: Any) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    flat = (each.detach().resolve_conj().resolve_neg().reshape(-1) for each in (first, second))
    plain = (each.clone(memory_format=torch.contiguous_format) for each in flat)
    return bool(torch.equal(*(each.view(torch.uint8) for each in plain)))


def _copies(tensors: list[Any]) -> list[Any]:
    return [each.detach().clone() for each in tensors if _is_dense(each)]


def _save(model: Any) -> dict[str, _Saved]:
    saved = (
        _Saved(f"{path}.{key}".lstrip("."), owner, key)
        for path, owner in model.named_modules()
        for key, buffer in owner._buffers.items()
        if buffer is not None and _is_dense(buffer)
    )
    return {each.name: each for each in saved}


def _is_dense(tensor: Any) -> bool:
    is_lazy = torch.nn.parameter.is_lazy(tensor)
    return not (is_lazy or tensor.layout != torch.strided or tensor.is_meta or tensor.is_quantized)


def _version_of(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _attributes(model: Any) -> dict[str, Any]:
    """By path: the other numbers that it holds, and a mark for each other tensor."""
    found: dict[str, Any] = {}
    seen = {id(each) for each in (*model.parameters(), *model.buffers())}

    def visit(path: str, value: Any, depth: int) -> None:
        if isinstance(value, int | float):
            found[path] = repr(value)
        elif id(value) in seen or isinstance(value, _OPAQUE) or depth > _DEEPEST_ATTRIBUTE:
            return
        elif torch.is_tensor(value):
            found[path] = (
                _Mark(id(value), _version_of(value), place_of(value))
                if _is_dense(value)
                else _Mark()
            )
        else:
            seen.add(id(value))
            for key, member in _members(value):
                visit(f"{path}.{key}".lstrip("."), member, depth + 1)

    for path, module in model.named_modules():
        visit(path, module, 0)
    return found


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    own: Mapping[Any, Any] = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return [(key, member) for key, member in own.items() if key != "_modules"]
