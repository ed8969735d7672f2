"""Turns a group of linalg ops on buffers into a kernel: memrefs outside, tensors inside.

Every kernel gets the one form that `Kernel` describes, so that a schedule can fuse and tile it.
"""

from collections.abc import Callable, Sequence

from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Op, Shaped, Value, generic, linalg
from scons_mlir.ir.builder import function
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.ir.types import is_memref
from scons_mlir.program.host import alignment
from scons_mlir.program.kernel import ALIGNMENT, ROLE, WIDEST_LOAD, free_order_combiner
from scons_mlir.program.merge_loops import merge_loops
from scons_mlir.program.partial import forget_kept_outputs


def lift(group: Sequence[Op], may_alias: Callable[[Value, Value], bool]) -> tuple[Op, list[Value]]:
    """The kernel's function, still without a name, and the values that its call passes."""
    if not linalg.outputs(group[-1]):
        raise UserError("a 'linalg.generic' must write through its outs(...), and one has none")
    ops = [op.clone() for op in group]
    for op in ops:
        op.attributes.clear()
        forget_kept_outputs(op)
    if not linalg.reduction_loops(ops[-1]):
        _read_in_place(ops[-1])
    reduction = next(filter(linalg.reduction_loops, ops), None)
    accumulator = None
    if reduction and len(linalg.outputs(reduction)) == 1 and _covers_parallel_loops(reduction):
        ops, accumulator = _with_private_accumulator(ops, reduction)
    elif _covers_parallel_loops(ops[0]):
        _order_loops(ops[0])
    ops[-1].attributes[ROLE] = quote("finish")

    views = _Views()
    if accumulator:
        # A start that reads the result's old values gets them through a parameter of their own, or
        # the kernel's bufferization would see a conflict and copy the whole buffer.
        result = ops[-1].operands[-1]
        ops[0].substitute({result: views.twin(result)})
    merge_loops(ops, views.retype)
    accumulator = accumulator and ops[0].operands[-1]

    written = list(dict.fromkeys(linalg.outputs(ops[-1])))
    captured = dict.fromkeys(v for op in ops for v in op.captures() if v is not accumulator)
    buffers = [value for value in captured if is_memref(value.type)]
    overlaps = any(may_alias(w, other) for w in written for other in buffers if other is not w)
    body = _Body(written, overlaps)
    for value in captured:
        body.capture(value)
    if accumulator:
        result = body.current[written[0]]
        type = Shaped.of(accumulator.type).tensor
        body.current[accumulator] = body.build.empty(type, body.build.open_sizes(result))
    for op in ops:
        body.add(op)
    return body.finish(), [views.original(value) for value in body.passed]


class _Views:
    """Stand-ins for the program's buffers. The call still passes the originals."""

    def __init__(self) -> None:
        self.sources: dict[Value, Value] = {}
        self.retyped: dict[tuple[Value, str], Value] = {}

    def twin(self, buffer: Value, type: str | None = None) -> Value:
        view = Op("memref.cast", [buffer], [Value(type or buffer.type)]).result
        self.sources[view] = buffer
        return view

    def retype(self, buffer: Value, type: str) -> Value:
        if (buffer, type) not in self.retyped:
            self.retyped[buffer, type] = self.twin(buffer, type)
        return self.retyped[buffer, type]

    def original(self, value: Value) -> Value:
        return self.original(self.sources[value]) if value in self.sources else value


def _covers_parallel_loops(op: Op) -> bool:
    outputs = linalg.accesses(op)[len(linalg.inputs(op)) :]
    return all(access.is_permutation_of(linalg.parallel_loops(op)) for access in outputs)


def _read_in_place(op: Op) -> None:
    """An input that is also the output is read as the output, or tiling would copy it whole."""
    for position in reversed(range(len(linalg.inputs(op)))):
        accesses = linalg.accesses(op)
        for output in range(len(linalg.inputs(op)), len(op.operands)):
            if (op.operands[output], accesses[output]) == (
                op.operands[position],
                accesses[position],
            ):
                generic.remove_input(op, position, op.body.arguments[output])
                break


def _order_loops(op: Op, axes: Sequence[int] | None = None) -> None:
    """Parallel loops follow the output's axes, or these of them, and reductions come last."""
    following = linalg.accesses(op)[-1].plain_loops
    parallel = [following[axis] for axis in axes or range(len(following))]
    reductions = linalg.reduction_loops(op)
    generic.reorder_loops(op, [loop for loop in parallel if loop is not None] + reductions)


def _with_private_accumulator(ops: list[Op], reduction: Op) -> tuple[list[Op], Value]:
    """Start, reduction and finish, over an accumulator laid out like the result."""
    shared = reduction.operands[-1]
    start = ops[0] if ops[0] is not reduction else generic.copy(shared, shared)
    finish = ops[-1] if ops[-1] is not reduction else generic.copy(shared, shared)

    _order_loops(finish)
    position = finish.operands.index(shared)
    following = linalg.accesses(finish)[position].plain_loops
    axes = [following.index(loop) for loop in range(len(following))]
    sizes = Shaped.of(finish.operands[-1].type).sizes
    accumulator = Value(Shaped(sizes, Shaped.of(shared.type).element).memref)
    for op, place in ((start, -1), (reduction, -1), (finish, position)):
        if op is not finish:
            _order_loops(op, axes)
        accesses = list(linalg.accesses(op))
        accesses[place], op.operands[place] = generic.identity(len(sizes)), accumulator
        generic.set_accesses(op, accesses)

    start.attributes[ROLE], reduction.attributes[ROLE] = quote("start"), quote("reduce")
    _allow_reassociation(reduction)
    return [start, reduction, finish], accumulator


def _allow_reassociation(reduction: Op) -> None:
    combiner = free_order_combiner(reduction)
    if combiner and combiner.name in ("arith.addf", "arith.mulf"):
        combiner.properties["fastmath"] = "#arith.fastmath<reassoc,contract>"
        for term in combiner.operands:
            if (product := term.made_by("arith.mulf")) and product in reduction.body.ops:
                product.properties["fastmath"] = "#arith.fastmath<contract>"


class _Body:
    """The function as it grows. Its parameters follow the kernel ABI."""

    def __init__(self, written: list[Value], overlaps: bool) -> None:
        self.written = written
        self.overlaps = overlaps
        self.block = Block()
        self.build = Builder(self.block.ops)
        self.attributes: list[Attributes] = []
        self.passed: list[Value] = []
        self.buffers: dict[Value, Value] = {}
        #: For each value of the program, what stands for it at this point in the kernel.
        self.current: dict[Value, Value] = {}

    def capture(self, value: Value) -> None:
        if constant := value.made_by("arith.constant"):
            self.current[value] = self.build.add(constant.clone()).result
            return
        self.passed.append(value)
        if not is_memref(value.type):
            self.current[value] = self._parameter(value.type)
            return
        shaped = Shaped.of(value.type).at_offset(0)
        attributes: Attributes = {ALIGNMENT: str(alignment(value, WIDEST_LOAD))}
        if not self.overlaps:
            attributes["llvm.noalias"] = None
        if open_extents := (shaped.sizes + shaped.strides).count(None):
            base = self._parameter(f"memref<{shaped.element}>", attributes)
            extents = [self._parameter("index") for _ in range(open_extents)]
            buffer = self.build.reinterpret(base, shaped, extents)
        else:
            buffer = self._parameter(shaped.memref, attributes)
        self.buffers[value] = buffer
        writable = " writable" if value in self.written else ""
        self.current[value] = self.build.value(
            shaped.tensor,
            f"bufferization.to_tensor $0 restrict{writable} : {shaped.memref} to {shaped.tensor}",
            buffer,
        )

    def add(self, op: Op) -> None:
        destinations = linalg.outputs(op)
        for inner in op.walk():
            if inner.name == "memref.load":
                inner.name, inner.properties = "tensor.extract", {}
            elif inner.name == "memref.dim":
                inner.name = "tensor.dim"
            elif inner is not op and any(is_memref(value.type) for value in inner.operands):
                raise UserError(f"'{inner.name}' is not supported inside a linalg op")
        op.substitute(self.current)
        if generic.is_copy(op):  # as a generic, canonicalization would remove it
            op.name = "linalg.copy"
            op.properties = {"operandSegmentSizes": op.properties["operandSegmentSizes"]}
        op.results = [Value(value.type, op) for value in linalg.outputs(op)]
        self.current.update(zip(destinations, op.results, strict=True))
        self.build.add(op)

    def finish(self) -> Op:
        for value in self.written:
            tensor, buffer = self.current[value], self.buffers[value]
            self.build.op(
                "bufferization.materialize_in_destination $0 in writable $1"
                f" : ({tensor.type}, {buffer.type}) -> ()",
                tensor,
                buffer,
            )
        self.build.add(Op("func.return"))
        return function("kernel", self.block, self.attributes)

    def _parameter(self, type: str, attributes: Attributes | None = None) -> Value:
        self.block.arguments.append(Value(type))
        self.attributes.append(attributes or {})
        return self.block.arguments[-1]
