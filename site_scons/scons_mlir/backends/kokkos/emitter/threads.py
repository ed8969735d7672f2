"""The code inside a launch: that of one thread, and that which a team runs together."""

from collections.abc import Sequence
from dataclasses import replace

from scons_mlir.analysis.host import underlying
from scons_mlir.backends.kokkos.emitter import scalars
from scons_mlir.backends.kokkos.emitter.buffers import Buffer
from scons_mlir.backends.kokkos.emitter.expressions import Code, Term, infix, product, string, total
from scons_mlir.backends.kokkos.emitter.statements import Statements, bounds_of
from scons_mlir.ir import Op, Value

#: For the ops that Kokkos can reduce with. Any other reduction runs in order.
REDUCERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), "Kokkos::Sum"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "Kokkos::Prod"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), "Largest"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), "Smallest"),
}
_REDUCED_TYPES = ("f32", "f64", "i32", "i64", "index")


def can_reduce(combining: Op) -> bool:
    return combining.name in REDUCERS and combining.result.type in _REDUCED_TYPES


def reducer(combining: Op) -> str:
    return f"{REDUCERS[combining.name]}<{scalars.cxx_type(combining.result.type)}, Memory>"


def combiner(parallel: Op) -> Op | None:
    """The one op that an scf.parallel reduces with, if Kokkos has a reducer for it."""
    if len(parallel.results) != 1:
        return None
    block = parallel.body.ops[-1].body
    op, end = block.ops[0], block.ops[-1]
    is_simple = set(op.operands) == set(block.arguments) and end.operands == op.results
    return op if is_simple and can_reduce(op) else None


def can_share(op: Op) -> bool:
    """Whether it is a loop that several threads can run. They cannot fill one's private array."""
    if op.name != "scf.parallel" or (op.results and not combiner(op)):
        return False
    outside = {underlying(value) for value in op.captures()}
    written = (underlying(o.operands[1]) for o in op.named("memref.store"))
    return not any(buffer in outside and buffer.made_by("memref.alloca") for buffer in written)


class Thread(Statements):
    def write(self, op: Op) -> None:
        match op.name:
            case "memref.alloca" if not op.operands:
                name, shaped = self.function.names.numbered("tile"), op.result.shaped
                count = max(shaped.static_elements, 1)
                self.line(f"{scalars.cxx_type(shaped.element)} {name}[{count}];")
                array = Buffer.contiguous(Code(name), op.result.type, [])
                self.buffers[op.result] = replace(array, is_private=True)
            case "memref.load":
                self.define(op, op.result, self._element(*op.operands))
            case "memref.store":
                self.line(f"{self._element(*op.operands[1:])} = {self.term(op.operands[0])};")
            case "cf.assert":
                with self.braces(f"if (!({self.term(op.operands[0])}))"):
                    self.line(f"Kokkos::abort({string(op.string('msg'))});")
            case _ if op.regions and any(value.is_memref for value in op.results):
                raise scalars.no_translation(f"an '{op.name}' that yields a memref in a kernel")
            case _:
                super().write(op)

    def write_point(self, parallel: Op, steps: Sequence[Term], partial: str = "") -> None:
        """One iteration, given how many steps each loop has taken."""
        loops = zip(parallel.body.arguments, bounds_of(parallel), steps, strict=True)
        for index, bounds, taken in loops:
            start, _, step = self.terms(bounds)
            position = total(start, product(step, taken))
            if str(position).isidentifier():
                self.function.terms[index] = position
            else:
                self.name(index, position, "i")
        self.write_ops(parallel.body.ops[:-1])
        if combining := combiner(parallel):
            (term,) = self.terms(parallel.body.ops[-1].operands)
            self.fold(combining, partial, term)

    def write_numbered_point(self, parallel: Op, number: Code, partial: str = "") -> None:
        """The same, given its number among all. Neighbours differ in the last loop."""
        sizes = self.counts(parallel)
        steps = []
        for loop, size in enumerate(sizes):
            later = product(*sizes[loop + 1 :])
            taken = number if later == 1 else infix(number, "/", later)
            steps.append(infix(taken, "%", size) if loop else taken)
        self.write_point(parallel, steps, partial)

    def fold(self, combining: Op, variable: str, term: Term) -> None:
        if combining.name == "arith.addf":
            self.line(f"accumulate({variable}, {term});")
        else:
            (combined,) = scalars.expressions(combining, [Code(variable), term])
            self.line(f"{variable} = {combined};")

    def _element(self, buffer: Value, *indices: Value) -> Code:
        return self.buffers[buffer].element(self.terms(indices))


class Team(Thread):
    """Every thread computes the same values, so all take the same branches and reach each barrier.

    One of them stores. The loops that they share are the second level of parallelism.
    """

    #: The op after which a team has nothing more to do.
    last: Op | None = None

    def write(self, op: Op) -> None:
        is_store = op.name == "memref.store" and not self.buffers[op.operands[1]].is_private
        if not is_store and not can_share(op):
            super().write(op)
            return
        # No thread may write before all have read, or read before all have written.
        writes = op.named("memref.store")
        if writes:
            self.line("team.team_barrier();")
        (self._store if is_store else self._share)(op)
        if writes and op is not self.last:
            self.line("team.team_barrier();")

    def write_point(self, parallel: Op, steps: Sequence[Term], partial: str = "") -> None:
        self.last = None if parallel.results else parallel.body.ops[-2]
        super().write_point(parallel, steps, partial)

    def fold(self, combining: Op, variable: str, term: Term) -> None:
        with self.braces("Kokkos::single(Kokkos::PerTeam(team), [&]()", ");"):
            super().fold(combining, variable, term)

    def _store(self, op: Op) -> None:
        with self.braces("Kokkos::single(Kokkos::PerTeam(team), [&]()", ");"):
            Thread.write(self, op)

    def _share(self, op: Op) -> None:
        lane, names = Thread(self.function, self.buffers), self.function.names
        number = names.numbered("j")
        lanes = f"Kokkos::TeamVectorRange(team, Index({product(*self.counts(op))}))"
        if not (combining := combiner(op)):
            with self.braces(f"Kokkos::parallel_for({lanes}, [&](const Index {number})", ");"):
                lane.write_numbered_point(op, Code(number))
            return
        type, result = scalars.cxx_type(op.result.type), names.numbered("total")
        partial = names.numbered("partial")
        self.line(f"{type} {result};")
        head = f"Kokkos::parallel_reduce({lanes}, [&](const Index {number}, {type} &{partial})"
        with self.braces(head, f", {reducer(combining)}({result}));"):
            lane.write_numbered_point(op, Code(number), partial)
        (combined,) = scalars.expressions(combining, [self.term(op.operands[-1]), Code(result)])
        self.name(op.result, combined)
