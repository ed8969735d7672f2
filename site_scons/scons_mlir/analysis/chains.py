"""Finds the ops that write to one buffer in turn, each taking the last one's result."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Block, Op, Value, tensors

_INSERTIONS = ("tensor.insert", "tensor.insert_slice")
#: All that they do to a tensor is over when they end, but for results that share its buffer.
_UNDERSTOOD = (Generic.NAME, "tensor.extract", "tensor.dim", *_INSERTIONS, *tensors.VIEWS)


@dataclass(eq=False)
class Chain:
    """Once one of its results exists, nothing uses an earlier one, or a view of that."""

    start: Value
    #: Whether the same holds for `start`.
    owns_start: bool
    first: Op
    #: Where `start` is among the operands of `first`.
    position: int
    results: list[Value] = field(default_factory=list)


def chains_in(block: Block, users: Mapping[Value, list[Op]]) -> list[Chain]:
    """A loop must pass each tensor on in the buffer that it came in, or in a new one."""
    ends = _Ends(block, users)
    chains, continued = [], dict[Value, Chain]()
    for op in block.ops:
        for position, result in _writes(op):
            old = op.operands[position]
            is_last = ends.is_last_use(old, op)
            if not (is_last and (chain := continued.get(old))):
                chains.append(chain := Chain(old, is_last, op, position))
            chain.results.append(result)
            continued[result] = chain
    return chains


class _Ends:
    """When each tensor is last used, itself or through others that may share its buffer."""

    def __init__(self, block: Block, users: Mapping[Value, list[Op]]) -> None:
        self.users = users
        self.times = {op: time for time, op in enumerate(block.ops)}
        self.owners = {inner: op for op in block.ops if Generic.of(op) for inner in op.flattened()}
        self.ends = defaultdict[Value, float](float)
        #: For each tensor, the two latest ends among its users.
        self.latest: dict[Value, list[tuple[float, Op]]] = {}
        for op in reversed(block.ops):
            for result in op.results:
                self.ends[result] = max((end for end, _ in self._latest(result)), default=0)

    def is_last_use(self, value: Value, op: Op) -> bool:
        others = [end for end, user in self._latest(value) if user is not op]
        is_written_once = sum(op.operands[position] is value for position, _ in _writes(op)) == 1
        return is_written_once and all(end <= self.times[op] for end in others)

    def _latest(self, value: Value) -> list[tuple[float, Op]]:
        if value not in self.latest:
            users = dict.fromkeys(self.owners.get(op, op) for op in self.users.get(value, ()))
            ends = [(self._end(value, user), user) for user in users]
            self.latest[value] = sorted(ends, key=lambda pair: pair[0])[-2:]
        return self.latest[value]

    def _end(self, value: Value, user: Op) -> float:
        if user not in self.times or user.name not in _UNDERSTOOD:
            return math.inf
        aliases = [result for position, result in _writes(user) if user.operands[position] is value]
        aliases += user.results if user.name in tensors.VIEWS else ()
        return max([self.times[user], *(self.ends[alias] for alias in aliases)])


def _writes(op: Op) -> Iterable[tuple[int, Value]]:
    """The position of each destination, with the result that takes its place."""
    if op.name in _INSERTIONS:
        return [(1, op.result)]
    if op.name not in (Generic.NAME, "scf.for"):
        return ()
    pairs = enumerate(op.results, len(op.operands) - len(op.results))
    is_loop = op.name == "scf.for"  # it may change an open size
    return [(n, v) for n, v in pairs if v.is_tensor and (not is_loop or v.shaped.is_static)]
