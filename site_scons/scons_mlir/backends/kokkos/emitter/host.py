"""The code that runs on the host. It holds pointers to the device's memory and never follows one.

Each scf.parallel is a launch. So is what else touches memory, as a launch of one thread, unless the
host needs its results: only then does it wait for the device.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from scons_mlir.backends.kokkos.emitter.buffers import Buffer
from scons_mlir.backends.kokkos.emitter.expressions import (
    Code,
    braced,
    call,
    product,
    string,
    total,
)
from scons_mlir.backends.kokkos.emitter.scalars import TRUE, cxx_type, no_translation
from scons_mlir.backends.kokkos.emitter.statements import Function, Statements
from scons_mlir.backends.kokkos.emitter.threads import Team, Thread, can_share, combiner, reducer
from scons_mlir.ir import Op, Value

_MOST_LOOPS = 6  # of an MDRangePolicy
_BUFFER_OPS = ("alloc", "dealloc", "get_global", "view", "reshape")
_HOST_ONLY = ("func.call", *(f"memref.{name}" for name in _BUFFER_OPS))


@dataclass
class Symbols:
    """What the program's symbols are called in C++."""

    functions: Mapping[str, str]
    constants: Mapping[str, str]
    #: The functions that wait for the device.
    waiting: set[str] = field(default_factory=set)


class Host(Statements):
    def __init__(self, function: Op, symbols: Symbols) -> None:
        self.cells = _reduce_into_cells(function)
        super().__init__(Function(function), {})
        self.symbols, self._label = symbols, string(function.symbol)

    def write_ops(self, ops: Sequence[Op]) -> None:
        for is_for_host, run in itertools.groupby(ops, _is_for_host):
            if is_for_host:
                super().write_ops(list(run))
            else:
                self._write_run(list(run))

    def _write_run(self, ops: list[Op]) -> None:
        on_device: dict[Op, None] = {}
        for op in ops:
            if _touches_memory(op) or any(value.producer in on_device for value in op.captures()):
                on_device[op] = None
        inside = {inner for op in on_device for inner in op.walk()}
        read = {op for op in on_device for v in op.results if {*self.function.users[v]} - inside}
        needed = [op for op in on_device if op in read or op.name == "cf.assert"]
        if needed:
            cut = ops.index(needed[-1]) + 1
            for op in ops[:cut]:
                if op.results or not _touches_memory(op):
                    self.write(op)
                else:
                    self._launch_one([op])
            self._write_run(ops[cut:])
            return
        super().write_ops([op for op in ops if op not in on_device])
        if on_device:
            self._launch_one(list(on_device))

    def write(self, op: Op) -> None:
        match op.name:
            case "scf.parallel" if can_share(op):
                self._launch(op)
            case "func.call":
                self._call(op)
            case "memref.alloc" | "memref.alloca":
                name, element = self.function.names.numbered("buffer"), _element(op.result)
                made = Buffer.contiguous(Code(name), op.result.type, self.terms(op.operands))
                allocation = call(f"context.allocate<{element}>", braced(made.sizes))
                self.line(f"{element} *const {name} = {allocation};")
                self.buffers[op.result] = made
            case "memref.dealloc":
                self.line(f"context.release({self.buffers[op.operands[0]].base});")
            case "memref.view":
                arena, shift, *sizes = op.operands
                base = self.buffers[arena].base
                at = call(f"place<{_element(op.result)}>", base, self.term(shift))
                self.buffers[op.result] = Buffer.contiguous(at, op.result.type, self.terms(sizes))
            case "memref.get_global":
                base = Code(self.symbols.constants[op.string("name")])
                self.buffers[op.result] = Buffer.contiguous(base, op.result.type, [])
            case "memref.load":
                buffer, *indices = op.operands
                held = self.buffers[buffer]
                address = total(held.base, held.position(self.terms(indices)))
                self.name(op.result, call("context.wait_and_read", address))
                self.symbols.waiting.add(self.function.op.symbol)
            case "arith.select" if op.result.is_memref:
                variables = self.declare(op.results, op.operands[2:])
                with self.braces(f"if ({self.term(op.operands[0])})"):
                    self.assign(variables, op.operands[1:2])
            case "cf.assert":
                if (condition := self.term(op.operands[0])) != TRUE:
                    self.line(f"require({condition}, {string(op.string('msg'))});")
            case _:
                super().write(op)

    def _call(self, op: Op) -> None:
        callee = op.callee
        if op.results or callee not in self.symbols.functions:
            raise no_translation(f"a 'func.call' of @{callee}, which is no kernel")
        arguments = self.parts(op.operands, Buffer.for_call)
        self.line(f"{call(self.symbols.functions[callee], Code('context'), *arguments)};")
        if callee in self.symbols.waiting:
            self.symbols.waiting.add(self.function.op.symbol)

    def _views(self, ops: Sequence[Op]) -> dict[Value, Buffer]:
        """Declares a View of each buffer that these ops use."""
        views = {}
        for value in dict.fromkeys(value for op in ops for value in op.captures()):
            if buffer := self.buffers.get(value):
                stem = str(buffer.base).removesuffix("_data")
                names = self.function.names
                name = names.like(stem) if stem != str(buffer.base) else names.numbered("view")
                constant = "" if is_written(self.function, value) else "const "
                self.line(
                    f"const View<{constant}{_element(value)}> {name}({buffer.first}, "
                    f"size_t({buffer.span})); // {value.shaped.shape}"
                )
                views[value] = replace(buffer, base=Code(name), offset=0)
        return views

    def _launch_one(self, ops: Sequence[Op]) -> None:
        thread = Thread(self.function, self._views(ops))
        head = f"{self._label}, Range(context.space, 0, 1), KOKKOS_LAMBDA(Index)"
        with self.braces(f"Kokkos::parallel_for({head}", ");"):
            thread.write_ops(ops)

    def _launch(self, op: Op) -> None:
        views, sizes, names = self._views([op]), self.counts(op), self.function.names
        inner = [each for each in op.walk() if each is not op]
        has_loops = any(each.name in ("scf.for", "scf.while", "scf.parallel") for each in inner)
        has_teams = any(map(can_share, inner))
        if not op.results and any(can_share(each) and _is_ragged(each) for each in inner):
            self._launch_rows(op, views)
            return
        steps = [Code(names.numbered("i")) for _ in sizes] if not has_loops else []
        pattern = "Kokkos::parallel_reduce" if op.results else "Kokkos::parallel_for"
        if has_teams:
            policy = f"Teams(context.space, league({product(*sizes)}), Kokkos::AUTO)"
            parameters = ["const Teams::member_type &team"]
        elif 1 < len(steps) <= _MOST_LOOPS:
            pattern, policy = f"parallel_grid<{len(sizes)}>", f"context.space, {braced(sizes)}"
            parameters = [f"const Index {step}" for step in steps]
        else:  # beside a point's own loops, a division costs nothing, and threads get even shares
            policy = f"Range(context.space, 0, {product(*sizes)})"
            parameters, steps = ["const Index point"], []

        partial, tail = "", ");"
        if combining := combiner(op):
            type, cell = cxx_type(op.result.type), self.buffers[self.cells[op]].base
            partial = names.numbered("partial")
            parameters.append(f"{type} &{partial}")
            tail = f", {reducer(combining)}(Cell<{type}>({cell})));"
        head = f"{pattern}({self._label}, {policy}, KOKKOS_LAMBDA({', '.join(parameters)})"
        code = (Team if has_teams else Thread)(self.function, views)
        with self.braces(head, tail):
            if has_teams:
                self.line("const Index point = team.league_rank();")
            if steps:
                code.write_point(op, steps, partial)
            else:
                code.write_numbered_point(op, Code("point"), partial)

    def _launch_rows(self, op: Op, views: dict[Value, Buffer]) -> None:
        """Sparse rows are so short that on a CPU, a team's upkeep would cost more than each."""
        count = product(*self.counts(op))
        teams = f"league(iterations(0, {count}, rows_of_a_team))"
        policy = f"Teams(context.space, {teams}, Kokkos::AUTO)"
        head = f"{self._label}, {policy}, KOKKOS_LAMBDA(const Teams::member_type &team)"
        with self.braces(f"Kokkos::parallel_for({head}", ");"):
            self.line("const Index first = team.league_rank() * rows_of_a_team;")
            self.line(f"const Index end = minimum<Index>(first + rows_of_a_team, {count});")
            for branch, kind in (("if (team.team_size() == 1)", Thread), ("else", Team)):
                each_row = "for (Index point = first; point < end; ++point)"
                with self.braces(branch), self.braces(each_row):
                    kind(self.function, dict(views)).write_numbered_point(op, Code("point"))


def _is_ragged(loop: Op) -> bool:
    """Whether only run time knows where it starts."""
    return not loop.operands[0].made_by("arith.constant")


def is_written(function: Function, buffer: Value) -> bool:
    """Whether anything but a load may use it, or a view of it."""
    for user in function.users[buffer]:
        views = [result for result in user.results if result.is_memref]
        if user.regions or not (views or user.name in ("memref.load", "memref.dim")):
            return True
        if user.name == "arith.select" or any(is_written(function, view) for view in views):
            return True
    return False


def _reduce_into_cells(function: Op) -> dict[Op, Value]:
    """A reduction leaves its result on the device, and an added load takes it from there."""
    cells = {}
    blocks = list(function.blocks())
    for block in blocks:  # it grows
        for op in list(block.ops):
            if not can_share(op):
                blocks += op.blocks()
            elif combining := combiner(op):
                type = op.result.type
                cell = cells[op] = Op("memref.alloc", [], [Value(f"memref<{type}>")]).result
                load = Op("memref.load", [cell], [Value(type)])
                whole = Op(combining.name, [op.operands[-1], load.result], [Value(type)])
                function.substitute({op.result: whole.result})
                at = block.ops.index(op)
                block.ops[at : at + 1] = [cell.producer or op, op, load, whole]
                block.ops.insert(-1, Op("memref.dealloc", [cell]))
    return cells


def _is_for_host(op: Op) -> bool:
    chooses_buffers = op.regions or op.name == "arith.select"
    if chooses_buffers and any(value.is_memref for value in op.results):
        return True
    return any(inner.name in _HOST_ONLY or can_share(inner) for inner in op.walk())


def _touches_memory(op: Op) -> bool:
    return bool(op.named("memref.load", "memref.store", "memref.alloca"))


def _element(buffer: Value) -> str:
    return cxx_type(buffer.element)
