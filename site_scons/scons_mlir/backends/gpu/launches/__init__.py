"""The stage that makes one launch of several kernels, and moves the host's loads to the device.

The program then calls a private function of the kernels' module, which calls the kernels. Those
stay ordinary kernels with their own schedules, and the back end puts them in one gpu.func.
"""

import functools
from collections.abc import Hashable, Iterator

from scons_mlir.analysis.host import VIEWING
from scons_mlir.analysis.scheduled import has_own_loops
from scons_mlir.backends.gpu.launches.calls import Call, Footprint
from scons_mlir.backends.gpu.launches.runs import Run, form_runs
from scons_mlir.backends.gpu.rows import Member
from scons_mlir.ir import Block, Module, Op, Value, users_in
from scons_mlir.ir.rewriting import host_blocks, replace_ops
from scons_mlir.kernels.renaming import Renaming
from scons_mlir.passes.split import call_kernel, kernel_library, name_by_text
from scons_mlir.stage import Stage


def merge_launches(module: Module, joins_tiles: bool = True) -> None:
    library = _Library(kernel_library(module))
    for function in module.functions():
        _Merger(function, library).merge(joins_tiles)
    declared = [op for op in module.ops if op.name == "func.func" and not op.regions[0]]
    called = _callees(module.functions())
    library.keep(called)
    kept = [op for op in (*declared, *library.declarations.values()) if op.symbol in called]
    moved = {*declared, library.module}
    others = [op for op in module.ops if op not in moved]
    module.ops = [*others, *kept, library.module]


class _Library:
    def __init__(self, module: Op) -> None:
        self.module = module
        self.functions = {op.symbol: op for block in module.blocks() for op in block.ops}
        self.footprints = {
            name: Footprint(op) for name, op in self.functions.items() if not has_own_loops(op)
        }
        self.declarations: dict[str, Op] = {}
        self.name_member = functools.cache(self._name_member)

    def _name_member(self, kernel: Op, member: Member) -> str:
        copy = kernel.clone()
        member.mark(copy)
        return self.add(copy, kernel.symbol.rpartition("_")[0])

    def add(self, function: Op, description: str) -> str:
        name_by_text(function, description)
        return self.functions.setdefault(function.symbol, function).symbol

    def keep(self, called: set[str]) -> None:
        used = called | _callees([self.functions[name] for name in called])
        kept = [function for name, function in self.functions.items() if name in used]
        self.module.regions = [[Block([], kept)]]


class _Merger:
    def __init__(self, function: Op, library: _Library) -> None:
        from scons_mlir.backends.gpu.launches.scalars import DeviceScalars

        self.function, self.library = function, library
        self.users = users_in(function)
        arguments = set(function.body.arguments)
        calls = [op for op in function.named("func.call") if op.callee in library.footprints]
        self.calls = {op: Call(op, library.footprints[op.callee], arguments) for op in calls}
        self.scalars = DeviceScalars(function, self.calls)
        for call in self.calls.values():
            call.estimate_open_sizes(self.scalars.reserved)
        #: What takes the place of an op.
        self.new: dict[Op, list[Op]] = {op: [] for op in self.scalars.moved}
        for allocation, buffer in self.scalars.reserved.items():
            self.new[allocation] += filter(None, [buffer.producer])

    def merge(self, joins_tiles: bool) -> None:
        for block in host_blocks(self.function):
            for calls in self._uninterrupted(block):
                for run in form_runs(calls, self._callers, joins_tiles):
                    self._replace(run)
        replace_ops(self.function, self.new)

    def _uninterrupted(self, block: Block) -> Iterator[list[Call]]:
        """The calls between the ops that touch data in another way."""
        calls: list[Call] = []
        for op in block.ops:
            touches = op.name not in VIEWING and any(v.is_memref for v in op.operands)
            if op in self.calls:
                calls.append(self.calls[op])
            elif op.regions or (touches and op not in self.scalars.moved):
                yield calls
                calls = []
        yield calls

    def _callers(self, buffer: Hashable) -> set[Op] | None:
        if not isinstance(buffer, Value) or not buffer.made_by("memref.alloc"):
            return None
        callers, views = set(), [buffer]
        for view in views:  # it grows
            for user in self.users[view]:
                if user in self.calls:
                    callers.add(user)
                elif user.name in VIEWING and user not in self.scalars.moved:
                    views += (result for result in user.results if result.is_memref)
                else:
                    return None
        return callers

    def _replace(self, run: Run) -> None:
        from scons_mlir.backends.gpu.launches.function import LaunchFunction

        calls = [*run.repeated, *run.calls]
        if len(calls) == 1 and not calls[0].consulted:
            return
        launch = LaunchFunction(run, self.scalars, self.library.name_member)
        kinds = "_".join(call.footprint.kernel.label for call in calls)
        largest = max(calls, key=lambda call: call.footprint.work).footprint.kernel.description
        name = self.library.add(launch.made, f"fused_{kinds}_{largest.partition('_')[2]}")
        self.new |= {call.op: [] for call in calls}
        self.new[calls[-1].op] = call_kernel(name, launch.operands, self.library.declarations)


def _callees(functions: list[Op]) -> set[str]:
    return {call.callee for function in functions for call in function.named("func.call")}


STAGE = Stage(
    "launches",
    passes=[
        # Equal sizes become the same value, which removes the checks that they are equal.
        "func.func(resolve-shaped-type-result-dims, lower-affine, canonicalize, cse, canonicalize)",
        Renaming(merge_launches, otherwise=functools.partial(merge_launches, joins_tiles=False)),
    ],
)
