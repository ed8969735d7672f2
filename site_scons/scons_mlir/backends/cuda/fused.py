"""Outlines a launch that holds several kernels, as the stage 'launches' writes it.

Chains of kernels run side by side, each on its own range of blocks. In a chain, a block takes the
same rows through every kernel, with a barrier between them. Kernels marked as repeated come first,
in every block, and keep their results in shared memory.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scons_mlir.analysis.host import described_arguments
from scons_mlir.backends.cuda.code import Code
from scons_mlir.backends.cuda.launch import Launch, device_function
from scons_mlir.backends.cuda.work import Work
from scons_mlir.backends.gpu.marks import CHAIN, MEMBERS, REPEATED, TEMPORARY
from scons_mlir.backends.gpu.rows import MANY_BLOCKS, Member, Rows
from scons_mlir.ir import Number, Op, Value, attributes
from scons_mlir.ir.syntax import quote

#: What a schedule says of its scf.forall: the parallel loops' `sizes`, -1 where open, and `tile`.
_TILING = "scons_mlir.tiling"
#: Where every block repeats some work, they take several rounds each beyond this many.
_MOST_REPEATS = 512


@dataclass
class _Member:
    call: Op
    work: Work

    def extents(self, code: Code, passed: Mapping[Value, Value] | None = None) -> list[Value | int]:
        """Raises KeyError if they need an operand that `passed` lacks."""
        pairs = zip(self.work.arguments, self.call.operands, strict=True)
        if passed is None:
            return self.work.extents_for(code, dict(pairs))
        return self.work.extents_for(code, {a: passed[v] for a, v in pairs if v in passed})

    @property
    def wanted_rows(self) -> Rows:
        member = Member.of(self.work.kernel)
        return member.rows if member and member.rows else Rows()

    @property
    def allowed_rows(self) -> Rows:
        """One row, unless its schedule says how it tiles and the grid bears that out."""
        given = attributes.quoted_integers(self.work.kernel.attributes.get(_TILING))
        numbers, tile = given.get("sizes", []), given.get("tile", [])
        sizes = [None if size < 0 else size for size in numbers]
        counts = [size and -(-size // step) for size, step in zip(sizes, tile, strict=True) if step]
        actual = [size if isinstance(size, int) else None for size in self.work.grid.sizes]
        if [n for n in counts if n != 1] != [n for n in actual if n != 1]:
            return Rows()
        return Rows.within_tiles(sizes, tile)


class _Chain:
    """Its turns are the rounds of its one kernel, or else pieces of its rows."""

    def __init__(self, members: list[_Member]) -> None:
        self.members = members
        self.rows = members[0].wanted_rows
        for member in members:
            self.rows &= member.allowed_rows

    def turns(self, code: Code, passed: Mapping[Value, Value] | None = None) -> Number:
        first = self.members[0]
        if len(self.members) == 1:
            return first.work.rounds(code, first.extents(code, passed))
        *outer, last = self.rows.factors
        if outer:
            open_sizes = [n for n in first.extents(code, passed) if isinstance(n, Value)]
            return code.total([*self.rows.factors, *open_sizes[: len(outer)]])
        busiest = max((m.work.grid.static_count or math.inf) * m.work.lanes for m in self.members)
        enough = math.ceil(min(last, busiest / code.threads))
        divisors = (n for n in range(max(enough, 1), min(last, 4 * enough)) if last % n == 0)
        return code.number(next(divisors, last))


class FusedLaunch:
    def __init__(self, source: Op, kernels: Mapping[str, Op], notes: list[str]) -> None:
        self.source, self.kernels, self.notes = source, kernels, notes

    def write(self, host: Code) -> list[Launch]:
        function, members = self._copy()
        repeated = [m for m in members if REPEATED in m.call.attributes]
        numbers = dict.fromkeys(m.call.attributes[CHAIN] for m in members if m not in repeated)
        grouped = ([m for m in members if m.call.attributes.get(CHAIN) == n] for n in numbers)
        chains = list(map(_Chain, grouped))
        if culprit := next(_unfit(members, repeated, chains), None):
            self.notes.append(unfused(self.source, culprit.work.kernel.symbol))
            return list(self._one_by_one(host, len(members)))
        return [self._launch(host, function.symbol, function, repeated, chains)]

    def _copy(self) -> tuple[Op, list[_Member]]:
        function = self.source.clone()
        calls = function.named("func.call")
        return function, [_Member(call, Work(self.kernels[call.callee])) for call in calls]

    def _one_by_one(self, host: Code, count: int) -> Iterator[Launch]:
        for position in range(count):
            function, members = self._copy()
            member = members[position]
            function.attributes[MEMBERS] = f"[{quote(member.work.kernel.symbol)}]"
            name = f"{function.symbol}_{position}"
            yield self._launch(host, name, function, [], [_Chain([member])])

    def _launch(
        self, host: Code, name: str, function: Op, repeated: list[_Member], chains: list[_Chain]
    ) -> Launch:
        members = [*repeated, *(member for chain in chains for member in chain.members)]
        code = Code(name, max(map(_threads, members)))
        code.dynamic_bytes = max(member.work.dynamic_bytes for member in members)
        host.threads = code.threads
        passed = dict(zip(function.body.arguments, self.source.body.arguments, strict=True))
        on_host = _block_counts(host, chains, passed, bool(repeated))
        launch = Launch(function, code, sum(on_host, host.number(0)))

        code.ops += [op for op in function.body.ops[:-1] if op.name != "func.call"]
        if repeated:
            _share_temporaries(code, function, members)
        for member in repeated:
            _call(launch, member, code.number(0), code.number(1))
            code.barrier()
        own = {argument: argument for argument in function.body.arguments}
        first = code.number(0)
        counts = _block_counts(code, chains, own, bool(repeated))
        for chain, blocks in zip(chains, counts, strict=True):
            block = code.block() - first  # wraps around for earlier blocks
            with code.only_if(block.below(blocks) if len(chains) > 1 else None):
                turns = chain.turns(code)
                if turns.known is not None and turns.known == blocks.known:
                    _take_turn(launch, chain, block, turns)
                else:
                    with code.each(block, turns, blocks, unroll=1) as turn:
                        _take_turn(launch, chain, turn, turns)
                        if any(m.work.takes_whole_block for m in chain.members):
                            code.barrier()
            first += blocks
        return launch


def unfused(launch: Op, culprit: str) -> str:
    count = len(launch.named("func.call"))
    return f"{launch.symbol} is {count} launches, as the schedule of {culprit} cannot share one"


def _unfit(
    members: list[_Member], repeated: list[_Member], chains: list[_Chain]
) -> Iterator[_Member]:
    """The members whose schedules, a user's or tuned ones, need a launch of their own."""
    chained = [m for chain in chains if len(chain.members) > 1 for m in chain.members]
    for member in members if len(members) > 1 else ():
        splits = member.work.team and member.work.team.blocks > 1
        straddles = not member.wanted_rows.survives(member.allowed_rows)
        is_tied = member in chained + repeated
        if member.work.takes_whole_block:
            if is_tied or member.work.hands_over or any(_differ(member, m) for m in members):
                yield member
        elif is_tied and (splits or straddles):
            yield member


def _differ(tiled: _Member, other: _Member) -> bool:
    return not other.work.takes_whole_block or other.work.threads != tiled.work.threads


def _threads(member: _Member) -> int:
    planned = Member.of(member.work.kernel)
    if member.work.takes_whole_block or not planned:
        return member.work.threads
    return max(member.work.threads, planned.threads)


def _block_counts(
    code: Code, chains: list[_Chain], passed: Mapping[Value, Value], repeats: bool
) -> list[Number]:
    counts = []
    for chain in chains:
        try:
            counts.append(chain.turns(code, passed))
        except KeyError:  # only the device knows
            counts.append(code.number(MANY_BLOCKS))
    if not repeats:
        return counts
    each = sum(counts, code.number(0)).pieces_of(_MOST_REPEATS).at_least(1)
    return [count.pieces_of(each) for count in counts]


def _share_temporaries(code: Code, function: Op, members: list[_Member]) -> None:
    described = described_arguments(function).items()
    numbers = {value: given[TEMPORARY] for value, given in described if TEMPORARY in given}
    memories: dict[str | None, Value] = {}
    for member in members:
        for position, value in enumerate(member.call.operands):
            if value in numbers:
                shaped = value.shaped
                if numbers[value] not in memories:
                    memories[numbers[value]] = code.shared_buffer(shaped.static_bytes)
                memory, type = memories[numbers[value]], f"memref<{shaped.shape}, 3>"
                view = f"memref.view $0[$1][] : {memory.type} to {type}"
                member.call.operands[position] = code.value(type, view, memory, code.constant(0))
                member.work.retype(position, type)


def _take_turn(launch: Launch, chain: _Chain, turn: Number, turns: Number) -> None:
    if len(chain.members) == 1:
        _call(launch, chain.members[0], turn, None)
        return
    for member, later in itertools.zip_longest(chain.members, chain.members[1:]):
        _call(launch, member, turn, turns)
        if later:
            launch.code.barrier()


def _call(launch: Launch, member: _Member, turn: Number, pieces: Number | None) -> None:
    """A member stays a function until LLVM inlines it, and so keeps its own `noalias`."""
    caller, work = launch.code, member.work
    code = Code(f"{caller.name}_member{len(launch.callees)}", caller.threads, caller.variables)
    parameters = [Value("index"), Value("index")]
    work.begin(code)
    if pieces is not None:
        count = code.number(pieces.known or parameters[1])
        work.write_piece(code, code.number(parameters[0]), count)
    else:
        work.write_round(code, code.number(parameters[0]))
    callee = device_function(work.kernel, code, Op("func.return"), parameters)
    callee.attributes = {"llvm.linkage": "#llvm.linkage<internal>"}
    launch.callees.append(callee)
    caller.call(code.name, *member.call.operands, turn, turn if pieces is None else pieces)
