"""`scan(x, result)` combines each element with all those before it along `axis`.

Its body takes the total so far and the next element. A long line is cut into runs, which are
scanned apart. Their totals are then scanned in the same way, and carried into the runs that follow.
That also keeps the rounding error of a sum small.
"""

from scons_mlir.analysis.whole import Whole
from scons_mlir.ir import Builder, Value, tensors
from scons_mlir.passes.guards import require_shape
from scons_mlir.passes.whole.kind import Calls, Kind, Threads
from scons_mlir.passes.whole.lines import inline, load, replaced, share_lines, size_of

#: The length of a run, the lines that a thread takes, and how often an open length is cut.
_CUTS = {Threads.FEW: (2048, 256, 1), Threads.MANY: (32, 1, 3)}


def _divide(calls: Calls, scan: Whole, threads: Threads) -> list[Value]:
    build, axis = calls.build, scan.options["axis"]
    run, width, open_cuts = _CUTS[threads]

    def scanned(x: Value, result: Value, cuts: int) -> list[Value]:
        length = size_of(build, x, axis)
        if cuts == 0 if length.known is None else length.known <= 2 * run:
            return calls.call(RUNS, [x], [result], scan.body, axis=axis, run=0, width=width)
        options = {"axis": axis, "run": run, "width": width}
        (apart,) = calls.call(RUNS, [x], [result], scan.body, **options)
        ends = run - 1, ((length.at_least(1) - 1) // run).held, run
        bounds = replaced([(0, size, 1) for size in build.sizes(x)], axis, ends)
        totals = tensors.extract_slice(build, apart, bounds)
        carries = scanned(totals, tensors.empty_like(build, totals), cuts - 1)
        return calls.call(CARRY, carries, [apart], scan.body, **options)

    require_shape(build, build.sizes(*scan.inputs), build.sizes(*scan.outputs))
    return scanned(scan.inputs[0], scan.outputs[0], open_cuts)


def _scan_runs(build: Builder, scan: Whole) -> None:
    """A `run` of 0 is the whole line."""
    (x,), (result,), axis = scan.inputs, scan.outputs, scan.options["axis"]
    length = size_of(build, x, axis)
    run = scan.options["run"] or length
    runs = length.pieces_of(run) if scan.options["run"] else length.at_most(1)
    with share_lines(build, build.sizes(x), axis, runs, scan.options["width"]) as lines:
        first = lines.part * run
        end = length.at_most(first + run)
        with lines.across(first) as point:
            build.store(element := load(build, x, point), result, *point)
        # Several lines find their totals in the result, and a lone one keeps it in a register.
        kept = [element.value] if lines.end is None else []
        with build.each(first + 1, end, carried=kept) as position, lines.across(position) as point:
            earlier = kept[0] if kept else load(build, result, replaced(point, axis, position - 1))
            total = inline(build, scan.body, earlier, load(build, x, point))
            build.store(total, result, *point)
            kept[:] = [total.value] * len(kept)


def _carry(build: Builder, scan: Whole) -> None:
    (carries,), (result,) = scan.inputs, scan.outputs
    axis, run, width = (scan.options[name] for name in ("axis", "run", "width"))
    length, piece = size_of(build, result, axis), run if width > 1 else 1
    pieces = (length.at_least(run) - run).pieces_of(piece)
    with share_lines(build, build.sizes(result), axis, pieces, width) as lines:
        first = lines.part * piece + run
        with (
            build.each(first, length.at_most(first + piece)) as position,
            lines.across(position) as point,
        ):
            carry = load(build, carries, replaced(point, axis, first // run - 1))
            build.store(inline(build, scan.body, carry, load(build, result, point)), result, *point)


SCAN = Kind("scan", divide=_divide)
RUNS = Kind("scan_runs", _scan_runs)
CARRY = Kind("scan_carry", _carry, updates=True)
KINDS = [SCAN, RUNS, CARRY]
