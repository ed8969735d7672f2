"""Takes a model with sparse inputs to one on plain tensors."""

import functools
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import STATE, WEIGHT, described_arguments
from scons_mlir.errors import UserError
from scons_mlir.ir import (
    Body,
    Builder,
    Module,
    Number,
    Op,
    Value,
    linalg,
    rewrite,
    tensors,
    users_in,
)
from scons_mlir.ir.attributes import constant_integer, literal
from scons_mlir.ir.builder import function as make_function
from scons_mlir.ir.rewriting import host_blocks, replace_ops, rewrite_ops
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.job import Job
from scons_mlir.passes.regrouping import either, regroup, regrouped
from scons_mlir.passes.whole.kind import Calls
from scons_mlir.sparse.bounds import IN_BOUNDS, VALIDATED, bound_counter, dense_counters
from scons_mlir.sparse.encoding import ENCODING, SPARSE, Encoding, is_sparse
from scons_mlir.sparse.loops import as_generic
from scons_mlir.sparse.validation import require_valid

_TO_GENERIC = ["inline", "symbol-dce", "convert-elementwise-to-linalg"]
_TO_GENERIC += ["linalg-generalize-named-ops"]
# Its own parallel loops would not do: for CSC, their iterations add to the same elements.
_SPARSIFIER = ["sparse-reinterpret-map", "sparsification{parallelization-strategy=none}", "cse"]
_MISMATCH = "a sparse matrix's size does not fit the model or another input; check their shapes"
_ARRAYS = ("sparse_tensor.positions", "sparse_tensor.coordinates", "sparse_tensor.values")
_VIEWS = ("bufferization.to_buffer", "sparse_tensor.reinterpret_map")
_ACCUMULATING = ("arith.addf", "arith.addi", "arith.ori", "arith.xori", "sparse_tensor.reduce")
_SIZES = ("sparse_tensor.lvl", "tensor.dim", "memref.dim")


def sparsify(job: Job, text: bytes) -> bytes:
    """A model without a sparse tensor is returned as it is."""
    if ENCODING.encode() not in text:
        return text
    module = job.read(text, _TO_GENERIC)
    _expand_conversions(module)
    ops = [op for op in module.walk() if op.name == Generic.NAME and _reads_sparse(op)]
    others = {op: other for op in ops if (other := regrouped(op))}
    ops += others.values()
    alone = [_outline(op, f"op{number}") for number, op in enumerate(ops)]
    loops: dict[Op, Op] = {}
    if ops:
        written = job.read(Module.of(alone), _SPARSIFIER)
        loops = dict(zip(ops, written.functions(), strict=True))
    calls = Calls(module)
    for function in module.functions():
        _Entry(function, loops, others, calls).make_plain()
    _refuse_the_rest(module)
    return job.opt(module)


def _reads_sparse(op: Op) -> bool:
    return any(is_sparse(value.type) for value in op.operands)


@rewrite("sparse_tensor.convert", within=host_blocks)
def _expand_conversions(build: Builder, op: Op) -> Value | None:
    """To a dense tensor, it is a copy."""
    if is_sparse(op.result.type) or not _reads_sparse(op):
        return None
    (source,) = op.operands
    dense = tensors.empty_like(build, source, source.shaped.tensor)
    return build.cast("tensor.cast", build.add(linalg.copy(source, dense)).result, op.result.type)


def _read_by(op: Op) -> list[Value]:
    """Its operands, then what its body takes from outside."""
    return [*op.operands, *Op("", regions=op.regions).captures()]


def _only_adds_to_output(op: Op) -> bool:
    """Or ignores it. The sparsifier would take `out * a` for `out` wherever `a` is not stored."""
    users, value = users_in(op), op.body.arguments[-1]
    while users[value] not in ([], op.body.ops[-1:]):
        user, *others = users[value]
        subtracts = user.name in ("arith.subf", "arith.subi") and user.operands[0] is value
        if others or not (subtracts or user.name in _ACCUMULATING):
            return False
        value = user.result
    return True


def _takes_any_order(op: Op, loops: Op) -> bool:
    """Whether it only adds up multiples of one matrix's entries, as a product does."""
    entries = [a for a, v in zip(op.body.arguments, op.operands, strict=True) if is_sparse(v.type)]
    generic = Generic(op)
    is_plain = all(None not in access.plain_loops for access in generic.accesses)
    if len(entries) != 1 or not is_plain or not generic.reductions or any(loops.named("scf.while")):
        return False
    users, (term,), total = users_in(op), entries, op.body.arguments[-1]
    while len(users[term]) == 1 and (user := users[term][0]).operands.count(term) == 1:
        if user.name in ("arith.addf", "arith.addi"):
            is_last = op.body.ops[-1].operands == [user.result]
            return is_last and total in user.operands and users[total] == [user]
        if user.name not in ("arith.mulf", "arith.muli"):
            break
        term = user.result
    return False


def _outline(op: Op, name: str) -> Op:
    """A function of that op alone, whose parameters are `_read_by(op)`."""
    if len(op.results) != 1 or is_sparse(op.results[0].type):
        raise UserError(
            "a linalg op on a sparse matrix must have one result, which is a dense tensor. "
            "Give its outs(...) a type without an encoding."
        )
    if not _only_adds_to_output(op):
        raise UserError(
            "a linalg op on a sparse matrix may only add to its outs(...), as the sparsifier skips "
            "the matrix's zeros. Pass that tensor in ins(...), or use sparse_tensor.reduce."
        )
    outer = _read_by(op)
    body = Body(*(value.type for value in outer))
    inner = dict(zip(outer, body.arguments, strict=True))
    for value in outer[len(op.operands) :]:
        if constant := value.made_by("arith.constant"):  # the sparsifier reasons about zeros
            inner[value] = body.add(constant.clone()).result
    copy = op.clone(inner)
    copy.operands = body.arguments[: len(op.operands)]
    body.ops += [copy, Op("func.return", [copy.result])]
    return body.function(name)


@dataclass(frozen=True)
class _Matrix:
    encoding: Encoding
    parts: dict[str, Value]

    def size(self, axis: int) -> Value:
        return self.parts[("rows", "columns")[axis]]

    @property
    def has_dense_level(self) -> bool:
        return "coordinates0" not in self.parts

    def check(self, build: Builder, needs_order: bool) -> None:
        for axis, size in enumerate(self.encoding.shaped.sizes):
            fits = build.compare("sge" if size is None else "eq", self.size(axis), size or 0)
            build.require(fits, _MISMATCH)
        lengths = {name: build.open_sizes(part)[0] for name, part in list(self.parts.items())[2:]}
        outer = lengths.get("coordinates0") or self.size(self.encoding.by_columns)
        wanted: dict[str, Value | int] = {"positions0": 2, "coordinates1": lengths["values"]}
        if "positions1" in lengths:
            wanted["positions1"] = build.binary("addi", outer, 1)
        else:
            wanted["coordinates0"] = lengths["values"]
        for name in (name for name in wanted if name in lengths):
            fits = build.compare("eq", lengths[name], wanted[name])
            build.require(fits, f"a sparse matrix's {name} has the wrong length")
        by_columns = self.encoding.by_columns
        sizes = [self.size(by_columns), self.size(not by_columns)]
        require_valid(build, self.parts, sizes, needs_order)


class _Entry:
    def __init__(
        self, function: Op, loops: dict[Op, Op], regrouped: dict[Op, Op], calls: Calls
    ) -> None:
        self.function, self.regrouped, self.calls = function, regrouped, calls
        #: For each op on a sparse matrix, the function that the sparsifier made of it.
        self.loops = loops
        self.matrices: dict[Value, _Matrix] = {}
        #: Those that some op would read wrongly if their entries were unsorted or repeated.
        self.in_order: set[Value] = set()

    def make_plain(self) -> None:
        function, body, checks = self.function, self.function.body, Builder()
        arguments: list[Value] = []
        attributes: list[Attributes] = []
        for value, given in described_arguments(function).items():
            if not is_sparse(value.type):
                arguments.append(value)
                attributes.append(given)
                continue
            if given.keys() & {WEIGHT, STATE}:
                raise UserError("a weight or state cannot be sparse. Pass it as an input.")
            encoding = Encoding.of(value.type)
            parts = {name: Value(type) for name, type in encoding.parts.items()}
            self.matrices[value] = matrix = _Matrix(encoding, parts)
            arguments += parts.values()
            attributes += [{SPARSE: quote(encoding.description)}, *({} for _ in list(parts)[1:])]
        if not self.matrices:
            return
        rewrite_ops(function, self._rewrite, within=host_blocks)
        for value, matrix in self.matrices.items():
            matrix.check(checks, value in self.in_order)
        body.arguments, body.ops = arguments, [*checks.ops, *body.ops]
        made = make_function(function.symbol, body, attributes)
        results = function.signature[1]
        if any(map(is_sparse, results)) or any(is_sparse(v.type) for v in body.ops[-1].operands):
            raise UserError(f"@{function.symbol} returns a sparse tensor. Return a dense one.")
        function.properties |= made.properties

    def _rewrite(self, build: Builder, op: Op) -> Value | None:
        sparse = [value for value in op.operands if is_sparse(value.type)]
        if sparse and all(value in self.matrices for value in sparse):
            matrix = self.matrices[sparse[0]]
            if op.name == "tensor.dim":
                is_rows = build.compare("eq", op.operands[1], 0)
                rows, columns = map(build.index, self._sizes(build, sparse[0]))
                return build.select(is_rows, rows, columns)
            if op.name == "sparse_tensor.number_of_entries":
                return build.open_sizes(matrix.parts["values"])[0]
            if op in self.loops:
                if not (matrix.has_dense_level and _takes_any_order(op, self.loops[op])):
                    self.in_order.update(sparse)
                self._require_equal_sizes(build, op)
                if op in self.regrouped:
                    return self._both_ways(build, op, matrix)
                return self._inline(build, op, self.loops[op])
        return None

    def _both_ways(self, build: Builder, op: Op, matrix: _Matrix) -> Value:
        other, regrouping, scattering = self.regrouped[op], Body(), Body()
        position = next(n for n, value in enumerate(op.operands) if is_sparse(value.type))
        stand_in = other.operands[position]
        now = op.clone({op.operands[position]: stand_in})  # earlier results have been replaced
        encoding = Encoding.of(stand_in.type)
        parts = regroup(
            self.calls.at(regrouping), matrix.parts, matrix.encoding, encoding.by_columns
        )
        self.matrices[stand_in] = _Matrix(encoding, parts)
        regrouping.yielding(self._inline(regrouping, now, self.loops[other]), by="scf.yield")
        del self.matrices[stand_in]
        scattering.yielding(self._inline(scattering, op, self.loops[op]), by="scf.yield")
        return either(build, regrouping, scattering)

    def _sizes(self, build: Builder, value: Value) -> list[Value | int]:
        if matrix := self.matrices.get(value):
            sizes = matrix.encoding.shaped.sizes
            return [matrix.size(axis) if n is None else n for axis, n in enumerate(sizes)]
        return build.sizes(value)

    def _require_equal_sizes(self, build: Builder, op: Op) -> None:
        extents: dict[int, Value] = {}
        for value, access in Generic(op).shaped:
            sizes = self._sizes(build, value)
            for loop, size in zip(access.plain_loops, map(build.index, sizes), strict=True):
                if loop is not None and extents.setdefault(loop, size) is not size:
                    build.require(build.compare("eq", extents[loop], size), _MISMATCH)

    def _inline(self, host: Builder, op: Op, loops: Op) -> Value:
        """Its buffers become the tensors that they view, and the host works out their sizes."""
        output, start = loops.body.arguments[len(op.operands) - 1], op.operands[-1]
        outer = dict(zip(loops.body.arguments, _read_by(op), strict=True))
        outer[output] = output
        by_levels: set[Value] = set()
        moved: dict[Op, list[Op]] = {}
        for inner in loops.walk():
            source = outer.get(inner.operands[0]) if inner.operands else None
            if inner.name == "arith.constant":
                outer[inner.result] = host.add(inner.clone()).result
            elif inner.name == "linalg.fill" and outer.get(inner.operands[1]) is output and source:
                start = host.add(linalg.fill(source, start)).result
            elif source and inner.name in _VIEWS:
                outer[inner.result] = source
                by_levels.add(inner.result)
            elif source in self.matrices and inner.name in _ARRAYS:
                part = inner.name.partition(".")[2] + literal(inner.properties.get("level"))
                outer[inner.result] = self.matrices[source].parts[part]
            elif source and inner.name in _SIZES and (axis := _axis(inner, outer)) is not None:
                is_level = inner.name == "sparse_tensor.lvl" or inner.operands[0] in by_levels
                if source in self.matrices and is_level:
                    axis ^= self.matrices[source].encoding.by_columns
                sizes = self._sizes(host, start if source is output else source)
                outer[inner.result] = host.index(sizes[axis])
            elif inner.name not in ("bufferization.to_tensor", "func.return"):
                continue
            moved[inner] = []
        replace_ops(loops, moved)
        loops.substitute(outer)
        is_plain = all(None not in access.plain_loops for access in Generic(op).accesses)
        matrices = self.matrices.values()
        checked = [m.parts["positions1"] for m in matrices if m.has_dense_level]
        for loop, counter in dense_counters(loops):
            every = (n for value, _ in Generic(op).shaped for n in self._sizes(host, value))
            longest = functools.reduce(Number.at_least, every, host.number(0))
            bound_counter(loop, counter, longest.value)
            checked = []  # it may still pass the end of a shorter axis
        for inner in loops.walk():
            if inner.name == "memref.load":
                inner.name, inner.properties = "tensor.extract", {}
                if is_plain or any(inner.operands[0] in m.parts.values() for m in matrices):
                    inner.attributes[VALIDATED] = None
                if is_plain and inner.operands[0] in checked:
                    inner.attributes[IN_BOUNDS] = None
            inner.attributes.pop('"Emitted from"', None)
            if inner.name in ("scf.for", "scf.while"):
                inner.attributes[SPARSE] = None
            if any(is_sparse(value.type) or value.is_memref for value in inner.values):
                raise UserError(
                    f"the sparsifier has no plain loops for a linalg op of @{self.function.symbol} "
                    f"(it leaves '{inner.name}'). Give its sparse operands the same order, by rows "
                    "or by columns, or make one dense with sparse_tensor.convert."
                )
        return as_generic(host, loops.body.ops, output, start)


def _axis(query: Op, outer: dict[Value, Value]) -> int | None:
    return constant_integer(outer.get(query.operands[1], query.operands[1]))


def _refuse_the_rest(module: Module) -> None:
    for op in module.walk():
        if any(is_sparse(value.type) for value in op.values):
            raise UserError(
                f"'{op.name}' is not supported on a sparse tensor. Only an entry's inputs can be "
                "sparse: read them with linalg ops that have dense results."
            )
