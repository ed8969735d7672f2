"""The grid and the block that a script's mappings, or its gpu.launch, ask for."""

import math
from collections.abc import Callable

from scons_mlir.analysis.parallel import Parallel, is_mapped, mapping_of
from scons_mlir.backends.cuda.code import WARP
from scons_mlir.errors import UserError
from scons_mlir.ir import Builder, Number, Op, Value, attributes
from scons_mlir.ir.syntax import items
from scons_mlir.passes.pieces import touches_data

AXES = "xyz"
MOST_BLOCKS = (2**31 - 1, 65535, 65535)
_MOST_THREADS, _DEEPEST_BLOCK = 1024, 64
#: What a loop may be mapped to, within each unit. A warp's threads are its lanes.
_WITHIN = {"block": ("warp", "thread"), "warp": ("thread", "lane"), "thread": (), "lane": ()}


class Geometry:
    def __init__(self, kernel: Op) -> None:
        work = [op for op in kernel.body.ops[:-1] if touches_data(op)]
        #: The gpu.launch, or the loop whose turns are the blocks.
        self.outermost = work[0] if len(work) == 1 and _is_grid(work[0]) else None
        self._least, self._threads, self._has_warps = [1, 1, 1], 1, False
        self._products_of_block = False
        self._measure(self.outermost or kernel, "block")
        self.block = self._block()
        if math.prod(self.block) > _MOST_THREADS or self.block[2] > _DEEPEST_BLOCK:
            raise UserError(
                f"it asks for blocks of {' x '.join(map(str, self.block))} threads. A block has at "
                f"most {_MOST_THREADS}, and {_DEEPEST_BLOCK} along z. Give each thread more work."
            )

    @property
    def fits_grid(self) -> bool:
        """Whether no block has to take a second turn."""
        most = Parallel(self.outermost).most if self.outermost else []
        return None not in most and math.prod(n or 0 for n in most) <= min(MOST_BLOCKS)

    def grid(self, host: Builder, on_host: Callable[[Value], Value | int]) -> list[Number]:
        sizes = [host.number(1)] * 3
        if not self.outermost:
            return sizes
        if self.outermost.name == "gpu.launch":
            return [host.number(on_host(size)) for size in self.outermost.operands[:3]]
        loop = Parallel(self.outermost)
        loop.bounds = [
            tuple(n if isinstance(n, int) else on_host(n) for n in bounds) for bounds in loop.bounds
        ]
        for number, count in enumerate(loop.counts(host)):
            mapped = loop.mapping[number] if loop.mapping else None
            axis = mapped.rank if mapped and not mapped.is_linear else 0
            sizes[axis] *= count
        return [
            n.apply("arith.minui", most) if n.known is None else n.like(min(n.known, most))
            for n, most in zip(sizes, MOST_BLOCKS, strict=True)
        ]

    def _measure(self, owner: Op, unit: str) -> None:
        for op in (op for block in owner.blocks() for op in block.ops):
            inner = unit
            if op.name == "gpu.launch":
                raise UserError("its gpu.launch is inside a mapped loop, or among vectors.")
            if is_mapped(op):
                inner = _unit(op)
                if inner not in _WITHIN[unit]:
                    raise UserError(
                        f"a loop with {mapping_of(op)} is inside the work of one {unit}. "
                        "Nest one loop for blocks, then for warps, then for threads."
                    )
                if unit == "block":
                    self._ask(Parallel(op), WARP if inner == "warp" else 1)
            elif op.name.startswith(("nvgpu.mma", "gpu.subgroup_mma")) and unit == "block":
                self._least[0], self._has_warps = max(self._least[0], WARP), True
                self._products_of_block = True
            elif op.name.startswith(("nvgpu.mma", "gpu.subgroup_mma")) and unit != "warp":
                raise UserError(f"{op.name} needs a whole warp, and is in the work of one {unit}.")
            self._measure(op, inner)

    def _ask(self, loop: Parallel, width: int) -> None:
        """Where only run time knows a count, the threads take several turns each."""
        self._has_warps |= width > 1
        counts = [
            most or (WARP // width if m.rank == 0 else 1)
            for most, m in zip(loop.most, loop.mapping, strict=True)
        ]
        if loop.mapping[0].is_linear:
            self._threads = max(self._threads, width * math.prod(counts))
            return
        self._least[0] = max(self._least[0], width)
        for mapped, count in zip(loop.mapping, counts, strict=True):
            asked = count * (width if mapped.rank == 0 else 1)
            self._least[mapped.rank] = max(self._least[mapped.rank], asked)

    def _block(self) -> list[int]:
        if (launch := self.outermost) and launch.name == "gpu.launch":
            given = [attributes.constant_integer(size) for size in launch.operands[3:6]]
            if None in given or len(launch.operands) > 6 or launch.results:
                raise UserError(
                    "its gpu.launch must have blocks of a fixed size, and no clusters, tokens or "
                    "dynamic shared memory."
                )
            has_loops = any(map(is_mapped, launch.walk()))
            if given != [1, 1, 1] or not has_loops:
                if self._has_warps and has_loops and (given[0] or 0) % WARP:
                    raise UserError(f"the rows of its block must be whole warps of {WARP} threads.")
                return [size or 1 for size in given]
        x, y, z = self._least
        x = max(x, -(-self._threads // (y * z)))
        block = [-(-x // WARP) * WARP if self._has_warps else x, y, z]
        if self._products_of_block and block != [WARP, 1, 1]:
            raise UserError(
                "a product on tensor cores is outside the loops for warps, in a block of several. "
                "Put it in a loop with a #gpu.warp mapping."
            )
        return block


def _unit(loop: Op) -> str:
    mapping = Parallel(loop).mapping
    units = {mapped.unit for mapped in mapping}
    is_whole = len(mapping) == len(items(mapping_of(loop)))
    if not is_whole or len(units) > 1 or not units <= _WITHIN.keys():
        raise UserError(
            f"{mapping_of(loop)} is not supported. Map all the axes of a loop to "
            "#gpu.block, #gpu.warp, #gpu.thread or #gpu.lane."
        )
    return units.pop()


def _is_grid(op: Op) -> bool:
    if is_mapped(op):
        return _unit(op) == "block"
    return op.name == "gpu.launch" or bool(Parallel.of(op))
