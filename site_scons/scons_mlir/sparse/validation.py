"""Checks the indices in a matrix's arrays once, so that the loops over its entries need not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from scons_mlir.ir import Block, Builder, Op, Value, linalg, tensors
from scons_mlir.sparse.bounds import IN_BOUNDS

#: The indices that one point of a check takes. An assert's own loop runs on one thread.
_CHUNK = 128
_UNSORTED = (
    "a sparse matrix's entries are out of order or repeated. Sort them, and add up duplicates"
)

#: Of a place in an array.
_Test = Callable[[Builder, Value], Value]
#: Of a point: the places that it tests.
_Range = Callable[[Builder, Value], tuple[Value, Value]]


def require_valid(
    host: Builder, parts: Mapping[str, Value], sizes: Sequence[Value], needs_order: bool
) -> None:
    """`sizes` are those of the levels.

    Loops that rely on the order could leave their arrays without it, so the host waits for the
    checks first. Any others are clamped, and a fault is reported after them.
    """
    checks = _Checks(host, waits=needs_order)
    for level, size in enumerate(sizes):
        if coordinates := parts.get(f"coordinates{level}"):
            checks.coordinates(coordinates, size)
            if positions := parts.get(f"positions{level}"):
                checks.positions(positions, host.open_sizes(coordinates)[0])
    if not needs_order:
        return
    outer, inner = parts.get("coordinates0"), parts["coordinates1"]
    if starts := parts.get("positions1"):
        checks.order_in_rows(starts, inner)
    if outer:
        checks.order(outer, None if starts else inner)


@dataclass(frozen=True)
class _Checks:
    host: Builder
    waits: bool

    def coordinates(self, coordinates: Value, size: Value) -> None:
        def is_inside(build: Builder, at: Value) -> Value:
            return build.compare("ult", _read(build, coordinates, at), size)

        self._each(coordinates, 0, is_inside, "a sparse matrix has an index outside its shape")

    def positions(self, positions: Value, count: Value) -> None:
        def is_in_order(build: Builder, at: Value) -> Value:
            start, end = _read_two(build, positions, at)
            return build.binary(
                "andi", build.compare("ule", start, end), build.compare("ule", end, count)
            )

        message = "a sparse matrix's positions decrease, or pass the number of its entries"
        self._each(positions, 1, is_in_order, message)

    def order(self, rows: Value, columns: Value | None) -> None:
        """A row may come again only with a later column."""

        def follows(build: Builder, at: Value) -> Value:
            if not columns:
                return _rises(rows, build, at)
            repeats = build.compare("eq", *_read_two(build, rows, at))
            return build.select(repeats, _rises(columns, build, at), _rises(rows, build, at))

        self._each(rows, 1, follows, _UNSORTED)

    def order_in_rows(self, starts: Value, columns: Value) -> None:
        count = self.host.open_sizes(columns)[0]

        def row(build: Builder, number: Value) -> tuple[Value, Value]:
            bounds = _read_two(build, starts, build.binary("addi", number, 1))
            start, end = (build.binary("minui", bound, count) for bound in bounds)
            return build.binary("addi", start, 1), end

        rows = self.host.binary("subi", self.host.open_sizes(starts)[0], 1)
        self._ranges(rows, row, partial(_rises, columns), _UNSORTED)

    def _each(self, array: Value, first: int, test: _Test, message: str) -> None:
        host = self.host
        length = host.open_sizes(array)[0]

        def chunk(build: Builder, number: Value) -> tuple[Value, Value]:
            start = build.binary("addi", build.binary("muli", number, _CHUNK), first)
            return start, build.binary("minsi", build.binary("addi", start, _CHUNK), length)

        chunks = host.binary("divui", host.binary("addi", length, _CHUNK - 1), _CHUNK)
        self._ranges(chunks, chunk, test, message)

    def _ranges(self, count: Value, places: _Range, test: _Test, message: str) -> None:
        """A parallel op tests each range, and a small one gathers what that found."""
        host = self.host
        faults = _faults_by_range(host, count, places, test)
        body = Block([Value("i8"), Value("i32")])
        build = Builder(body.ops)
        found = _load(build, faults, build.loop_index(0))  # as an operand, it would be fused in
        if not self.waits:
            build.require(build.compare("eq", found, 0), message)
        build.add(Op("linalg.yield", [build.binary("ori", body.arguments[1], found)]))
        extent = tensors.empty(host, [count], "i8")
        none = tensors.filled(host, host.constant(0, "i32"), [])
        gathered = host.add(linalg.generic([extent], none, body, [linalg.identity(1)], 1)).result
        if self.waits:
            host.require(host.compare("eq", host.load(gathered), 0), message)


def _faults_by_range(host: Builder, count: Value, places: _Range, test: _Test) -> Value:
    def step(build: Builder, at: Value, faults: list[Value]) -> list[Value]:
        fault = build.select(test(build, at), build.constant(0, "i32"), build.constant(1, "i32"))
        return [build.binary("ori", faults[0], fault)]

    body = Block([Value("i32")])
    build = Builder(body.ops)
    start, end = places(build, build.loop_index(0))
    build.add(Op("linalg.yield", build.loop(start, end, 1, step, [build.constant(0, "i32")])))
    return host.add(linalg.generic([], tensors.empty(host, [count], "i32"), body)).result


def _rises(array: Value, build: Builder, at: Value) -> Value:
    return build.compare("ult", *_read_two(build, array, at))


def _load(build: Builder, array: Value, at: Value) -> Value:
    element = build.load(array, at)
    build.ops[-1].attributes[IN_BOUNDS] = None
    return element


def _read(build: Builder, array: Value, at: Value) -> Value:
    return build.cast("arith.index_castui", _load(build, array, at), "index")


def _read_two(build: Builder, array: Value, at: Value) -> tuple[Value, Value]:
    """The element before this place, and the one at it."""
    return _read(build, array, build.binary("subi", at, 1)), _read(build, array, at)
