"""A second way to compute a product whose loops would run on one thread, for a GPU.

It first groups the matrix's entries by the result's axis, as CSR or CSC would, and sorts them if
they are stored along the other. That costs a CPU more than the product. So the program holds both
ways, in the branches of an scf.if, until a stage that knows the device keeps one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Body, Builder, Module, Number, Op, Value, linalg, tensors
from scons_mlir.ir.rewriting import replace_ops
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.whole.kind import Calls
from scons_mlir.passes.whole.lines import repeat_while
from scons_mlir.passes.whole.sort import SORT
from scons_mlir.sparse.bounds import IN_BOUNDS
from scons_mlir.sparse.encoding import Encoding, is_sparse

_CALL, _REGROUPS = "emitc.call_opaque", quote("scons_mlir.regroups")


def regrouped(op: Op) -> Op | None:
    """The product, on a matrix with a dense level along its result. None if it has one."""
    generic = Generic(op)
    matrices = [(value, read) for value, read in generic.reads if is_sparse(value.type)]
    if len(matrices) != 1 or not generic.reductions or not matrices[0][1].is_permutation:
        return None
    ((matrix, read),) = matrices
    stored = Encoding.of(matrix.type)
    axes = int(stored.by_columns), int(not stored.by_columns)
    outer = next((n for n in axes if read.plain_loops[n] in generic.accesses[-1].plain_loops), None)
    if outer is None or (outer == axes[0] and "coordinates0" not in stored.parts):
        return None
    inner = Value(stored.parts["coordinates1"]).element if outer == axes[0] else "index"
    levels = f"(d0, d1) -> (d{outer} : dense, d{1 - outer} : compressed)"
    width = "" if inner == "index" else f", crdWidth = {inner[1:]}"
    encoding = f"#sparse_tensor.encoding<{{ map = {levels}{width} }}>"
    return op.clone({matrix: Value(f"tensor<{stored.shaped.shape}, {encoding}>")})


def either(build: Builder, regrouping: Body, scattering: Body) -> Value:
    """Each ends with its scf.yield."""
    regroups = build.make(_CALL, "i1", callee=_REGROUPS)
    result = Value(scattering.ops[-1].operands[0].type)
    return build.add(
        Op("scf.if", [regroups], [result], regions=[[regrouping.block], [scattering.block]])
    ).result


@dataclass(frozen=True)
class KeepOneWay:
    regroups: bool

    def __call__(self, module: Module) -> None:
        for function in module.functions():
            flags = {op for op in function.named(_CALL) if op.properties["callee"] == _REGROUPS}
            if not flags:
                continue
            new: dict[Op, list[Op]] = {flag: [] for flag in flags}
            results: dict[Value, Value] = {}
            for branch in function.named("scf.if"):
                if branch.operands[0].producer in flags:
                    *new[branch], end = list(branch.blocks())[not self.regroups].ops
                    results |= dict(zip(branch.results, end.operands, strict=True))
            replace_ops(function, new)
            function.substitute(results)


def regroup(
    calls: Calls, parts: Mapping[str, Value], stored: Encoding, by_columns: bool
) -> dict[str, Value]:
    """The parts of the same matrix as CSR or CSC."""
    host, entries = calls.build, _Entries(parts)
    lines = host.number(parts["columns" if by_columns else "rows"]) + 1
    made = {name: parts[name] for name in ("rows", "columns", "coordinates1", "values")}
    if by_columns == stored.by_columns:
        return made | {"positions1": _array(host, lines, "index", entries.start_of)}

    count = host.number(host.sizes(parts["values"])[0])
    keys = _array(host, count, "i64", lambda at: entries.inner(at).cast("index_cast", "i64"))
    (order,) = calls.call(
        SORT, [keys], [tensors.empty_like(host, keys)], axis=0, unsigned=True, descending=False
    )

    def start_of(line: Number) -> Number:
        end = line.build.number(count.value)
        return _search(line.like(0), end, lambda at: _index(keys, _index(order, at)).below(line))

    return made | {
        "positions1": _array(host, lines, "index", start_of),
        "coordinates1": _array(host, count, "index", lambda at: entries.outer(_index(order, at))),
        "values": _array(
            host, count, stored.shaped.element, lambda at: _load(parts["values"], _index(order, at))
        ),
    }


@dataclass(frozen=True)
class _Entries:
    """Finds entries in the arrays as they are stored. A line is a row, or a column by columns."""

    parts: Mapping[str, Value]

    def start_of(self, line: Number) -> Number:
        """Where its entries are, or would be. The first level is compressed."""
        lines = self.parts["coordinates0"]
        return self._entry(_search(*self._stored(line), lambda at: _index(lines, at).below(line)))

    def inner(self, entry: Number) -> Number:
        """The greatest unsigned number for an entry that no line has."""
        first, end = map(self._entry, self._stored(entry))
        is_used = ~entry.below(first) & entry.below(end)
        return is_used.choose(_index(self.parts["coordinates1"], entry), -1)

    def outer(self, entry: Number) -> Number:
        stored, starts = entry, self.parts.get("positions1")
        if starts:
            stored = _search(*self._stored(entry), lambda at: ~entry.below(_index(starts, at + 1)))
        if not (lines := self.parts.get("coordinates0")):
            return stored
        line, length = [entry.like(0).value], entry.build.sizes(lines)[0]
        with entry.build.each(stored, (stored + 1).at_most(length), carried=line) as at:
            line[0] = _index(lines, at).value
        return entry.like(line[0])

    def _stored(self, like: Number) -> tuple[Number, Number]:
        """The range of the first level."""
        if bounds := self.parts.get("positions0"):
            return _index(bounds, like.like(0)), _index(bounds, like.like(1))
        return like.like(0), like.build.number(like.build.sizes(self.parts["positions1"])[0]) - 1

    def _entry(self, stored: Number) -> Number:
        starts = self.parts.get("positions1")
        return _index(starts, stored) if starts else stored


def _search(low: Number, high: Number, is_before: Callable[[Number], Number]) -> Number:
    """The first place in that range that is not before what is sought, or else its end."""

    def halve(low: Number, high: Number) -> list[Number]:
        middle = low + (high - low) // 2
        goes_up = is_before(middle)
        return [goes_up.choose(middle + 1, low), goes_up.choose(high, middle)]

    return repeat_while(low.build, [low, high], Number.below, halve)[0]


def _array(host: Builder, length: Number, element: str, at: Callable[[Number], Number]) -> Value:
    body = Body(element)
    block = body.yielding(at(body.number(body.loop_index(0))))
    return host.add(linalg.generic([], tensors.empty(host, [length.held], element), block)).result


def _load(array: Value, at: Number) -> Number:
    element = at.build.load(array, at)
    at.build.ops[-1].attributes[IN_BOUNDS] = None
    return at.build.number(element)


def _index(array: Value, at: Number) -> Number:
    return _load(array, at).cast("index_castui", "index")
