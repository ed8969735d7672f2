"""Finds the host's loads that the device can do instead, so that the host need not wait for them.

A load qualifies if its value reaches only kernels: as a scalar, in a view's offset or size, or as
the size of a buffer that has a known limit. A check that may fail keeps it on the host.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

from scons_mlir.analysis.host import VIEWING, underlying
from scons_mlir.analysis.ranges import Bounder
from scons_mlir.backends.gpu.launches.calls import Call, buffer_of
from scons_mlir.ir import Builder, Op, Shaped, Value, users_in
from scons_mlir.ir.rewriting import host_blocks

_PURE = set(VIEWING) - {"memref.reshape", "memref.view"}
_LARGEST_BUFFER = 2**30  # bytes


class DeviceScalars:
    def __init__(self, function: Op, calls: Mapping[Op, Call]) -> None:
        self.calls = calls
        self.arguments = set(function.body.arguments)
        #: The loads, and all that follows from them up to the calls.
        self.moved: set[Op] = set()
        #: For each of those that is an allocation, a buffer of the most that it can hold.
        self.reserved: dict[Op, Value] = {}
        ops = list(function.walk())
        self.order = {op: number for number, op in enumerate(ops)}
        loads = [op for op in ops if op.name == "memref.load"]
        if not loads:
            return
        self.users = users_in(function)
        self.home = {op: block for block in host_blocks(function) for op in block.ops}
        #: When each buffer is written. None stands for any.
        self.writes = defaultdict[Hashable | None, list[int]](list)
        for number, op in enumerate(ops):
            for buffer in self._written_by(op):
                self.writes[buffer].append(number)
        self.bounds = Bounder()
        for load in loads:
            self._consider(load)

    def _consider(self, load: Op) -> None:
        reached, limits = dict.fromkeys([load]), {}
        waiting = list(load.results)
        for value in waiting:  # it grows
            for user in self.users[value]:
                if user in reached:
                    continue
                if user.name == "memref.alloc" and (limit := self._limit(user)):
                    limits[user] = limit
                elif not self._can_move(user):
                    return
                reached[user] = None
                waiting += user.results
        buffer = buffer_of(load.operands[0], self.arguments)
        if buffer is None or self._changes(buffer, load, list(reached)):
            return
        for op, count in limits.items():
            self.reserved[op] = Builder().allocate(Shaped((count,), op.result.element).memref)
        for op in reached:
            if op in self.calls:
                self.calls[op].consulted.add(buffer)
            else:
                self.moved.add(op)

    def _can_move(self, op: Op) -> bool:
        if op.name == "cf.assert":
            return self.bounds.proves(op.operands[0])
        if op.name in _PURE:
            root = underlying(op.operands[0])
            return buffer_of(root, self.arguments) is not None and not root.shaped.layout
        on_scalars = not any(value.is_memref for value in op.operands)
        return op in self.calls or (on_scalars and op.name.startswith("arith."))

    def _limit(self, allocation: Op) -> int | None:
        shaped = allocation.result.shaped
        bounds = [self.bounds.of(size) for size in allocation.operands]
        bytes = shaped.static_bytes * math.prod(high for _, high in bounds)
        fits = all(low >= 0 for low, _ in bounds) and bytes <= _LARGEST_BUFFER
        return bytes // shaped.width if fits and shaped.layout is None else None

    def _changes(self, buffer: Hashable, load: Op, reached: list[Op]) -> bool:
        """Whether it may be written between the load and the last use of its value."""
        nested = any(self.home[op] is not self.home[load] for op in reached)
        last = math.inf if nested else max(self.order[op] for op in reached)
        return any(
            bisect.bisect(times, self.order[load]) < bisect.bisect(times, last)
            for times in (self.writes[buffer], self.writes[None])
        )

    def _written_by(self, op: Op) -> set[Hashable | None]:
        if op.name == "memref.store":
            return {buffer_of(op.operands[1], self.arguments)}
        if op in self.calls:
            return self.calls[op].written
        return {None} if op.name == "func.call" else set()
