"""Writes the function of one launch: what it computes for the host, and then its calls."""

from collections.abc import Callable, Hashable

from scons_mlir.analysis.host import alignment
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD
from scons_mlir.backends.gpu.launches.calls import Call, buffer_of, written_by
from scons_mlir.backends.gpu.launches.runs import Chain, Run
from scons_mlir.backends.gpu.launches.scalars import DeviceScalars
from scons_mlir.backends.gpu.marks import CHAIN, MEMBERS, REPEATED, TEMPORARY
from scons_mlir.backends.gpu.rows import BLOCK, Member, Rows
from scons_mlir.ir import Body, Builder, Op, Value
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.passes.pointers import buffer_from, contiguous_view, first_pointer

#: A chain with at most this many rows, of at least this much work each, gets large blocks.
_FEW_ROWS, _LONG_ROW, _LARGE_BLOCK = 64, 4096, 512


class LaunchFunction(Body):
    """Its parameters follow the kernel ABI, and `operands` are what the program passes."""

    def __init__(
        self, run: Run, scalars: DeviceScalars, name_member: Callable[[Op, Member], str]
    ) -> None:
        super().__init__()
        self.scalars = scalars
        calls = [*run.repeated, *run.calls]
        self.written = written_by(calls)
        stored = (use.buffer for call in run.repeated for use in call.uses.values() if use.writes)
        self.temporaries = list(dict.fromkeys(stored))
        self.operands: list[Value] = []
        self._passed: dict[Hashable, list[Value]] = {}
        self._copies: dict[Value, Value] = {}

        threads = max(map(_threads, run.chains))
        tiled = (call.footprint.kernel for call in calls if call.footprint.is_tiled)
        results = sum(kernel.count(kernel.parallel) for kernel in tiled)
        made = []
        for call in calls:
            chain = next((chain for chain in run.chains if call in chain.calls), None)
            member = Member(
                chain.rows if chain else Rows(), threads, results if len(calls) > 1 else 0
            )
            made.append(self._call(call, name_member(call.footprint.function, member)))
            mark = {CHAIN: str(run.chains.index(chain))} if chain else {REPEATED: None}
            made[-1].attributes.update(mark)
        self.ops += made
        self.made = self.function("launch")
        self.made.properties["sym_visibility"] = quote("private")
        self.made.attributes[MEMBERS] = f"[{', '.join(quote(op.callee) for op in made)}]"

    def _call(self, call: Call, callee: str) -> Op:
        given = call.footprint.described
        operands = []
        for value, parameters in zip(call.op.operands, call.parameters, strict=True):
            if not value.is_memref:
                operands.append(self._copy(value))
            elif value.producer in self.scalars.moved:
                operands += self._flatten(self._copy(value), parameters[0].type)
            else:
                types = [parameter.type for parameter in parameters]
                operands += self._pass(value, types, given[parameters[0]][ALIGNMENT])
        return Builder().call(callee, *operands)

    def _pass(self, value: Value, types: list[str], aligned: str | None = None) -> list[Value]:
        """The parameters that one operand of the program's call fills."""
        if (value, *types) not in self._passed:
            first = self.parameter(types[0], self._describe(value, aligned))
            self._passed[value, *types] = [first, *map(self.parameter, types[1:])]
            self.operands.append(value)
        return self._passed[value, *types]

    def _describe(self, value: Value, aligned: str | None) -> Attributes:
        if not value.is_memref:
            return {}
        attributes: Attributes = {ALIGNMENT: aligned or str(alignment(value, WIDEST_LOAD))}
        buffer = buffer_of(value, self.scalars.arguments)
        is_reserved = value in self.scalars.reserved.values()
        if buffer is not None and not is_reserved and self.written.isdisjoint({buffer, None}):
            attributes["llvm.noalias"] = None  # what is written passes between threads
        if buffer in self.temporaries:
            attributes[TEMPORARY] = str(self.temporaries.index(buffer))
        return attributes

    def _copy(self, wanted: Value) -> Value:
        """What stands for a value of the program here: its computation again, or a parameter."""
        stack = [wanted]
        while stack:
            op = stack[-1].producer
            needed = op.operands if op and self._repeats(op, stack[-1]) else []
            if stack[-1] in self._copies:
                stack.pop()
            elif missing := [value for value in needed if value not in self._copies]:
                stack.append(missing[0])
            else:
                self._make(stack.pop())
        return self._copies[wanted]

    def _repeats(self, op: Op, value: Value) -> bool:
        return op in self.scalars.moved or op.name == "arith.constant" or _is_view(value)

    def _make(self, value: Value) -> None:
        op = value.producer
        if op in self.scalars.reserved and op:
            sizes = [self._copies[size] for size in op.operands]
            base = self.strided_metadata(self._whole(self.scalars.reserved[op]))[0]
            self._copies[value] = contiguous_view(self, base, value.type, sizes)
        elif op and self._repeats(op, value):
            self.add(op.clone(self._copies))
        elif value.is_memref:
            self._copies[value] = self._whole(value)
        else:
            (self._copies[value],) = self._pass(value, [value.type])

    def _whole(self, buffer: Value) -> Value:
        shaped = buffer.shaped
        if not shaped.open_extents:
            return self._pass(buffer, [buffer.type])[0]
        types = [f"memref<{shaped.element}>"] + ["index"] * shaped.open_extents
        base, *extents = self._pass(buffer, types)
        return self.reinterpret(base, shaped, extents)

    def _flatten(self, view: Value, type: str) -> list[Value]:
        extents = self.open_extents(view)
        return [buffer_from(self, first_pointer(self, view), type), *extents]


def _is_view(value: Value) -> bool:
    op = value.producer
    return bool(op and value.is_memref and op.operands and op.operands[0].is_memref)


def _threads(chain: Chain) -> int:
    is_few = chain.rows and chain.rows.typical <= _FEW_ROWS
    return _LARGE_BLOCK if is_few and chain.row_work >= _LONG_ROW else BLOCK
