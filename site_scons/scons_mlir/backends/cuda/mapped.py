"""Launches a kernel on the grid and the block that its script asks for.

Upstream's map_nested_forall_to_threads takes only fixed counts, and lets every thread do the work
between the mapped loops, where they race. Here a block's or a warp's threads share that work.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.host import VIEWING
from scons_mlir.analysis.parallel import LOOPS, Parallel, is_mapped, run_in_order
from scons_mlir.backends.cuda.code import WARP, Code
from scons_mlir.backends.cuda.geometry import AXES, MOST_BLOCKS, Geometry
from scons_mlir.backends.cuda.lanewise import is_workgroup, lanewise_ops
from scons_mlir.backends.cuda.launch import Launch
from scons_mlir.backends.grid import recompute
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Number, Op, Value, users_in
from scons_mlir.ir.rewriting import replace_ops, rewrite_ops
from scons_mlir.kernels.short_tiles import most_bytes, reserve_tiles_of
from scons_mlir.passes.pieces import ALLOCATIONS, touches_data
from scons_mlir.passes.pointers import POINTER, base_at, contiguous_view

_SHARED_BYTES = 48 * 1024
_READS = ("memref.load", "vector.load", "vector.maskedload", "vector.transfer_read")
_BARRIERS = ("gpu.barrier", "nvvm.bar.warp.sync")


@dataclass(frozen=True)
class _Team:
    """The threads that run some ops together: a block, a warp, or one alone."""

    size: int
    #: Of this thread in its team, and of the team in its block.
    member: Number
    number: Number
    is_block: bool = False


def launch_as_mapped(kernel: Op, host: Code) -> Launch:
    copy = kernel.clone()
    try:
        geometry = Geometry(copy)
        passed = dict(zip(copy.body.arguments, kernel.body.arguments, strict=True))
        grid = geometry.grid(host, lambda value: recompute(host, [value], passed)[0])
        writer = _Writer(copy, geometry)
        writer.write_kernel()
    except UserError as fault:
        raise UserError(f"the schedule of {kernel.symbol} cannot be obeyed: {fault}") from None
    return Launch(copy, writer.code, grid[0], shape=(grid, geometry.block))


class _Writer:
    def __init__(self, kernel: Op, geometry: Geometry) -> None:
        self.kernel, self.geometry = kernel, geometry
        self.code = code = Code(kernel.symbol, math.prod(geometry.block))
        self.users, self.lanewise = users_in(kernel), lanewise_ops(kernel)
        self.free_bytes = _SHARED_BYTES
        self.replaced: dict[Value, Value] = {}
        self.ids = [self._id("thread_id", axis) for axis in AXES]
        x, y, z = self.ids
        self.thread = (z * geometry.block[1] + y) * geometry.block[0] + x
        self.block = _Team(code.threads, self.thread, code.number(0), is_block=True)

    def write_kernel(self) -> None:
        code, outermost = self.code, self.geometry.outermost
        ops = self.kernel.body.ops[:-1]
        if self.kernel.named("nvgpu.mma.sync") and not self.kernel.named("gpu.launch"):
            # rewrite_matmul_as_mma_sync takes a thread's x for its lane, as if a row were one warp.
            lane = (self.thread % WARP).value
            self.replaced |= {op.result: lane for op in self.kernel.named("gpu.thread_id")}
        self._write([op for op in ops if op is not outermost], self.block)
        if outermost and outermost.name == "gpu.launch":
            self._write_launch(outermost)
        elif outermost:
            loop = Parallel(outermost)
            blocks = [self._id("block_id", axis) for axis in AXES]
            with self._spread(loop, blocks, MOST_BLOCKS) as body:
                self._write(body, self.block)
                if not self.geometry.fits_grid:
                    self._wait(self.block)
        whole = Op("func.func", regions=[[Block([], code.ops)]])
        whole.symbol = self.kernel.symbol
        rewrite_ops(whole, self._share_leftover, *ALLOCATIONS)
        whole.substitute(self.replaced)
        run_in_order(whole)
        reserve_tiles_of(whole)
        private = whole.named("memref.alloca")
        replace_ops(whole, {op: [] for op in private})
        code.ops = [*private, *whole.body.ops]

    def _write_launch(self, launch: Op) -> None:
        if len(launch.regions[0]) > 1:
            raise UserError("its gpu.launch branches with cf ops. Write that with scf.")
        names = ("block_id", "thread_id", "grid_dim", "block_dim")
        ids = [self._id(name, axis).value for name in names for axis in AXES]
        self.replaced.update(zip(launch.body.arguments, ids, strict=False))
        declared = Builder()
        for buffer in launch.body.arguments[len(ids) :]:
            self.replaced[buffer] = declared.allocate(buffer.type)
        launch.body.ops[:0] = declared.ops
        launch.substitute({b: self.replaced[b] for b in launch.body.arguments[len(ids) :]})
        self._write(launch.body.ops[:-1], self.block)

    def _share_leftover(self, build: Builder, op: Op) -> Value | None:
        """One under a condition on the thread's number, where `_write` does not look."""
        return self._shared(build, op, self.block) if is_workgroup(op.result) else None

    def _write(self, ops: Sequence[Op], team: _Team) -> None:
        code = self.code
        for op in ops:
            if op.name in ALLOCATIONS and self._is_shared(op, team, ops):
                self.replaced[op.result] = self._shared(code, op, team)
            elif is_mapped(op) or (Parallel.of(op) and self._may_share_out(op, team)):
                self._write_loop(Parallel(op), team)
            elif op in self.lanewise or not _writes(op):
                if op in self.lanewise and any(map(is_mapped, op.walk())):
                    raise UserError("a mapped loop depends on the number of a thread.")
                code.add(op)
            elif op.regions and (op.results or team.size == 1 or self._needs_team(op)):
                self._write_within(op, team)
            else:
                with (
                    self._together(team),
                    code.only_if(team.member.below(1) if team.size > 1 else None),
                ):
                    code.add(op)

    def _write_within(self, op: Op, team: _Team) -> None:
        outer = self.code.ops
        for block in op.blocks():
            self.code.ops = []
            self._write(block.ops[:-1], team)
            block.ops = [*self.code.ops, block.ops[-1]]
        self.code.ops = outer
        outer.append(op)

    def _write_loop(self, loop: Parallel, team: _Team) -> None:
        code, (x, y, z) = self.code, self.geometry.block
        is_linear = _is_linear(loop)
        inner = _Team(1, code.number(0), self.thread)
        ids, extents = [team.member], [team.size]
        if any(mapped.unit == "warp" for mapped in loop.mapping):
            inner = _Team(WARP, self.thread % WARP, self.thread // WARP)
            ids, extents = [inner.number], [team.size // WARP]
            if not is_linear:
                ids, extents = [self.ids[0] // WARP, *self.ids[1:]], [x // WARP, y, z]
        elif team.is_block and not is_linear:
            ids, extents = self.ids, [x, y, z]
        with self._together(team), self._spread(loop, ids, extents) as body:
            self._write(body, inner)

    @contextlib.contextmanager
    def _spread(
        self, loop: Parallel, ids: Sequence[Number], extents: Sequence[int]
    ) -> Iterator[list[Op]]:
        """A unit takes the turn of its own number, and more where there are too few units."""
        code, counts, most = self.code, loop.counts(self.code), loop.most
        order = sorted(
            range(len(counts)), key=lambda n: -loop.mapping[n].rank if loop.mapping else n
        )
        is_grid = extents is MOST_BLOCKS
        with contextlib.ExitStack() as stack:

            def take(axis: int, count: Number, limit: int | None) -> Number:
                if limit is None or limit > extents[axis]:
                    step = self._id("grid_dim", AXES[axis]) if is_grid else extents[axis]
                    return stack.enter_context(code.each(ids[axis], count, step))
                is_full = is_grid or count.known == extents[axis]
                stack.enter_context(code.only_if(None if is_full else ids[axis].below(count)))
                return ids[axis]

            if len(ids) == 1 or _is_linear(loop):
                limit = None if None in most else math.prod(n or 0 for n in most)
                digits = take(0, code.total(counts), limit).digits([counts[n] for n in order])
                turns = [digits[order.index(n)] for n in range(len(counts))]
            else:
                axes = [mapped.rank for mapped in loop.mapping]
                for axis in () if is_grid else sorted({0, 1, 2} - {*axes}):
                    take(axis, code.number(1), 1)
                turns = list(map(take, axes, counts, most))
            yield loop.at(code, turns)

    @contextlib.contextmanager
    def _together(self, team: _Team) -> Iterator[None]:
        self._wait(team)
        yield
        self._wait(team)

    def _wait(self, team: _Team) -> None:
        code = self.code
        if team.size == 1 or any(op.name in _BARRIERS for op in code.ops[-1:]):
            return
        if team.is_block:
            code.barrier()
        else:
            code.add(Op(_BARRIERS[1], [code.constant(-1, "i32")]))

    def _may_share_out(self, op: Op, team: _Team) -> bool:
        inner = (each for each in op.walk() if each is not op)
        return team.size > 1 and not any(is_mapped(i) or i in self.lanewise for i in inner)

    def _needs_team(self, op: Op) -> bool:
        matter = (*LOOPS, *ALLOCATIONS)
        return any(inner.name in matter or inner in self.lanewise for inner in op.walk())

    def _is_shared(self, allocation: Op, team: _Team, beside: Sequence[Op]) -> bool:
        """One that is too large stays private if a single mapped loop uses it."""
        if is_workgroup(allocation.result) or team.size == 1 or allocation in self.lanewise:
            return is_workgroup(allocation.result)
        views = [allocation.result]
        for view in views:  # it grows
            views += (v for op in self.users[view] if op.name in VIEWING for v in op.results)
        ops = [op for op in beside if touches_data(op) and not {*views}.isdisjoint(op.captures())]
        is_one_loop = len(ops) == 1 and is_mapped(ops[0])
        is_per_thread = is_one_loop and Parallel(ops[0]).mapping[0].unit != "warp"
        return not is_per_thread or self._bytes(allocation, team) <= self.free_bytes // 2

    def _bytes(self, allocation: Op, team: _Team) -> int:
        if (each := most_bytes(allocation)) is None:
            raise UserError(
                f"only run time knows how large its {allocation.result.type} can be. "
                "Tile or pad that op to fixed sizes."
            )
        return -(-each // 16) * 16 * (self.code.threads // team.size)

    def _shared(self, build: Builder, allocation: Op, team: _Team) -> Value:
        bytes, shaped = self._bytes(allocation, team), allocation.result.shaped
        self.free_bytes -= -(-bytes // 128) * 128
        if self.free_bytes < 0:
            raise UserError(
                f"with {allocation.result.type}, a block needs more than {_SHARED_BYTES} bytes of "
                "shared memory. Use smaller tiles, or tile the reduction too."
            )
        code = Code(self.code.name, self.code.threads, self.code.variables)
        each = bytes // (code.threads // team.size)
        first = code.at(code.shared_memory(max(bytes, 16)), code.number(team.number) * each)
        base = base_at(code, code.cast("llvm.addrspacecast", first, POINTER), shaped.element)
        view = contiguous_view(code, base, shaped.memref, allocation.operands)
        buffer = code.cast("memref.memory_space_cast", view, allocation.result.type)
        build.ops += code.ops
        return buffer

    def _id(self, name: str, axis: str) -> Number:
        return self.code.number(self.code.value("index", f"gpu.{name} {axis}"))


def _is_linear(loop: Parallel) -> bool:
    return not loop.mapping or loop.mapping[0].is_linear


def _writes(root: Op) -> bool:
    return any(not op.regions and touches_data(op) and op.name not in _READS for op in root.walk())
