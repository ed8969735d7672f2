"""What the host's code and a thread's have in common: values, views and control flow."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from scons_mlir.backends.kokkos.emitter import scalars
from scons_mlir.backends.kokkos.emitter.buffers import Buffer, declare_parts, view_of
from scons_mlir.backends.kokkos.emitter.expressions import Code, Names, Term, call, infix, prefix
from scons_mlir.ir import Block, Op, Value, users_in
from scons_mlir.ir.attributes import integers, parameters

#: On an scf.for whose iterations are independent.
SIMD = "scons_mlir.simd"

_LONGEST_INLINED = 64  # characters
_SCALAR_DIALECTS = ("arith.", "math.", "complex.", "index.", "builtin.")
#: These evaluate each operand once, where they stand.
_TAKE_EXPRESSIONS = ("memref.load", "memref.store", "scf.if", "scf.yield", "cf.assert")


class Function:
    """One C++ function as it grows."""

    def __init__(self, op: Op) -> None:
        self.op = op
        self.lines: list[str] = []
        self.names = Names()
        self.users = users_in(op)
        self.places = {
            inner: (block, position)
            for outer in op.walk()
            for block in outer.blocks()
            for position, inner in enumerate(block.ops)
        }
        self.terms: dict[Value, Term] = {}
        #: The values whose terms read memory when they are evaluated.
        self.reading: set[Value] = set()


class Statements:
    def __init__(self, function: Function, buffers: dict[Value, Buffer]) -> None:
        self.function = function
        self.buffers = buffers

    def line(self, text: str) -> None:
        self.function.lines.append(text)

    @contextlib.contextmanager
    def braces(self, head: str, tail: str = "") -> Iterator[None]:
        self.line(f"{head} {{")
        yield
        self.line(f"}}{tail}")

    def term(self, value: Value | int) -> Term:
        return value if isinstance(value, int) else self.function.terms[value]

    def terms(self, values: Sequence[Value]) -> list[Term]:
        return [self.term(value) for value in values]

    def name(self, value: Value, term: Term, stem: str = "v") -> None:
        name = self.function.names.numbered(stem)
        self.line(f"const {scalars.cxx_type(value.type)} {name} = {term};")
        self.function.terms[value] = Code(name)

    def write_ops(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self.write(op)

    def write(self, op: Op) -> None:
        match op.name:
            case "scf.for":
                self._for(op)
            case "scf.while":
                self._while(op)
            case "scf.if":
                self._branches(op, [self.term(op.operands[0])], op.regions)
            case "scf.index_switch":
                chosen, cases = self.term(op.operands[0]), integers(op.properties["cases"])
                tests = [infix(chosen, "==", case) for case in cases]
                self._branches(op, tests, [*op.regions[1:], op.regions[0]])
            case "scf.parallel":
                self._in_order(op)
            case "memref.alloca_scope" | "scf.execute_region" if len(op.regions[0]) == 1:
                self._branches(op, [], op.regions)
            case "memref.dim" if isinstance(axis := self.term(op.operands[1]), int):
                self.function.terms[op.result] = self.buffers[op.operands[0]].sizes[axis]
            case "memref.extract_strided_metadata":
                buffer = self.buffers[op.operands[0]]
                self.buffers[op.results[0]] = replace(buffer, offset=0, sizes=(), strides=())
                extents = [buffer.offset, *buffer.sizes, *buffer.strides]
                self.function.terms.update(zip(op.results[1:], extents, strict=True))
            case _ if any(value.is_memref for value in op.values):
                source = self.buffers.get(op.operands[0]) if op.operands else None
                if not source or not (view := view_of(op, source, self.term)):
                    raise scalars.no_translation(f"'{op.name}'")
                self.buffers[op.result] = view
            case _ if (constant := scalars.constant(op)) is not None:
                self.function.terms[op.result] = constant
            case _:
                found = scalars.expressions(op, self.terms(op.operands))
                for result, code in zip(op.results, found, strict=True):
                    self.define(op, result, code)

    def define(self, op: Op, value: Value, code: Code) -> None:
        """A value that is used once, and soon, is written where it is used."""
        reading = self.function.reading
        reads = op.name == "memref.load" or any(operand in reading for operand in op.operands)
        if code == scalars.TRUE:
            self.function.terms[value] = code
        elif len(code.text) <= _LONGEST_INLINED and self._can_inline(op, value, reads):
            self.function.terms[value] = code
            reading.update([value] * reads)
        elif self.function.users[value]:
            self.name(value, code)

    def _can_inline(self, op: Op, value: Value, reads: bool) -> bool:
        users, places = self.function.users[value], self.function.places
        if len(users) != 1 or op not in places or users[0] not in places:
            return False
        user, (block, start), (its_block, end) = users[0], places[op], places[users[0]]
        is_scalar = user.name.startswith(_SCALAR_DIALECTS) and len(user.results) == 1
        if block is not its_block or not (is_scalar or user.name in _TAKE_EXPRESSIONS):
            return False
        if user.name == "arith.select" and (value is not user.operands[0] or user.result.is_memref):
            return False  # work under a condition keeps a loop from being vectorised
        if op.name == "arith.mulf" and "contract" not in parameters(op.properties.get("fastmath")):
            return False  # compilers fuse a product with a sum in the same expression
        return not (reads and any(map(may_write, block.ops[start + 1 : end])))

    def bind(self, value: Value, names: Sequence[str]) -> None:
        """These variables hold it, in the order of `declare_parts`."""
        if value.is_memref:
            self.buffers[value] = Buffer.from_parts(value.type, list(map(Code, names)))
        else:
            self.function.terms[value] = Code(names[0])

    def declare(self, values: Sequence[Value], first: Sequence[Value] = ()) -> list[str]:
        """Variables for these values: one for a scalar, and several for a memref."""
        variables = []
        for value in values:
            parts = declare_parts(value.type, self.function.names.numbered("r"))
            self.bind(value, [name for _, name in parts])
            variables += parts
        starts = self.parts(first) if first else [Code("{}")] * len(variables)
        for (type, name), start in zip(variables, starts, strict=True):
            self.line(f"{type}{name} = {start};")
        return [name for _, name in variables]

    def parts(
        self, values: Sequence[Value], split: Callable[[Buffer, str], list[Term]] = Buffer.parts
    ) -> list[Term]:
        each = (split(self.buffers[v], v.type) if v.is_memref else [self.term(v)] for v in values)
        return [part for parts in each for part in parts]

    def counts(self, parallel: Op) -> list[Term]:
        """The number of iterations of each loop."""
        found: list[Term] = []
        for start, end, step in map(self.terms, bounds_of(parallel)):
            if isinstance(start, int) and isinstance(end, int) and isinstance(step, int):
                found.append(len(range(start, end, step)))
            else:
                is_plain = (start, step) == (0, 1)
                found.append(end if is_plain else call("iterations", start, end, step))
        return found

    def assign(self, variables: Sequence[str], values: Sequence[Value]) -> None:
        """All at once: a new value may be made of another variable's old one."""
        changes = {n: t for n, t in zip(variables, self.parts(values), strict=True) if str(t) != n}
        for position, (name, term) in enumerate(changes.items()):
            if any(earlier in str(term) for earlier in list(changes)[:position]):
                changes[name] = Code(self.function.names.numbered("next"))
                self.line(f"const auto {changes[name]} = {term};")
        for name, term in changes.items():
            self.line(f"{name} = {term};")

    def alias(self, values: Sequence[Value], others: Sequence[Value]) -> None:
        for value, other in zip(values, others, strict=True):
            if value.is_memref:
                self.buffers[value] = self.buffers[other]
            else:
                self.function.terms[value] = self.term(other)

    def loop(self, index: Value, *bounds: Value) -> contextlib.AbstractContextManager[None]:
        start, end, step = self.terms(bounds)
        name = self.function.names.numbered("k")
        self.function.terms[index] = Code(name)
        advance = f"++{name}" if step == 1 else f"{name} += {step}"
        type = scalars.cxx_type(index.type)
        return self.braces(f"for ({type} {name} = {start}; {name} < {end}; {advance})")

    def _yielding(self, block: Block, variables: Sequence[str]) -> None:
        self.write_ops(block.ops[:-1])
        self.assign(variables, block.ops[-1].operands)

    def _for(self, op: Op) -> None:
        index, *carried = op.body.arguments
        variables = self.declare(op.results, op.operands[3:])
        self.alias(carried, op.results)
        if SIMD in op.attributes:
            self.line("SCONS_MLIR_SIMD")
        with self.loop(index, *op.operands[:3]):
            self._yielding(op.body, variables)

    def _while(self, op: Op) -> None:
        (before,), (after,) = op.regions
        carried, results = self.declare(before.arguments, op.operands), self.declare(op.results)
        self.alias(after.arguments, op.results)
        condition, *forwarded = before.ops[-1].operands
        with self.braces("while (true)"):
            self.write_ops(before.ops[:-1])
            self.assign(results, forwarded)
            self.line(f"if ({prefix('!', self.term(condition))}) break;")
            self._yielding(after, carried)

    def _branches(self, op: Op, tests: Sequence[Term], regions: list[list[Block]]) -> None:
        variables = self.declare(op.results)
        for position, (block,) in enumerate(filter(None, regions)):
            test = f"if ({tests[position]})" if position < len(tests) else ""
            with self.braces("else " * (position > 0) + test):
                self._yielding(block, variables)

    def _in_order(self, op: Op) -> None:
        """An scf.parallel as plain loops."""
        variables = self.declare(op.results, op.operands[3 * len(op.body.arguments) :])
        with contextlib.ExitStack() as loops:
            for index, bounds in zip(op.body.arguments, bounds_of(op), strict=True):
                loops.enter_context(self.loop(index, *bounds))
            self.write_ops(op.body.ops[:-1])
            end = op.body.ops[-1]
            reductions = zip(variables, op.results, end.operands, end.blocks(), strict=True)
            for variable, *pair, block in reductions:
                self.alias(block.arguments, pair)
                self._yielding(block, [variable])


def bounds_of(parallel: Op) -> list[Sequence[Value]]:
    """The start, end and step of each loop."""
    rank = len(parallel.body.arguments)
    return [parallel.operands[loop : 3 * rank : rank] for loop in range(rank)]


def may_write(op: Op) -> bool:
    return bool(op.regions) or op.name in ("memref.store", "func.call")
