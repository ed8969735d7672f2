"""Turns a group of linalg ops on buffers into a kernel: memrefs outside, tensors inside.

Every kernel gets the one form that `Kernel` describes, so that a schedule can fuse and tile it.
"""

import functools
from collections.abc import Callable, Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import alignment
from scons_mlir.analysis.kernel import ALIGNMENT, ROLE, WIDEST_LOAD
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Op, Shaped, Value, linalg, tensors
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.passes.merge_loops import merge_loops
from scons_mlir.passes.partial import forget_kept_outputs


def lift(group: Sequence[Op], may_alias: Callable[[Value, Value], bool]) -> tuple[Op, list[Value]]:
    """The kernel's function, still without a name, and the values that its call passes."""
    if not Generic(group[-1]).outputs:
        raise UserError("a 'linalg.generic' must write through its outs(...), and one has none")
    generics = [Generic(op.clone()) for op in group]
    for generic in generics:
        generic.op.attributes.clear()
        forget_kept_outputs(generic)
    if not generics[-1].reductions:
        _read_in_place(generics[-1])
    reduction = next((generic for generic in generics if generic.reductions), None)
    accumulator = None
    if reduction and reduction.is_simple_reduction:
        generics, accumulator = _with_private_accumulator(generics, reduction)
    elif generics[0].is_independent:
        _order_loops(generics[0])
    ops = [generic.op for generic in generics]
    ops[-1].attributes[ROLE] = quote("finish")

    views = _Views()
    if accumulator:
        # A start that reads the result's old values gets them through a parameter of their own, or
        # the kernel's bufferization would see a conflict and copy the whole buffer.
        result = ops[-1].operands[-1]
        ops[0].substitute({result: views.twin(result)})
    merge_loops(generics, views.retype)
    accumulator = accumulator and ops[0].operands[-1]

    written = list(dict.fromkeys(generics[-1].outputs))
    captured = dict.fromkeys(v for op in ops for v in op.captures() if v is not accumulator)
    buffers = [value for value in captured if value.is_memref]
    overlaps = any(may_alias(w, other) for w in written for other in buffers if other is not w)
    body = _Body(written, overlaps)
    for value in captured:
        body.capture(value)
    if accumulator:
        result = body.current[written[0]]
        body.current[accumulator] = tensors.empty_like(body, result, accumulator.shaped.tensor)
    for generic in generics:
        body.compute(generic)
    return body.finish(), [views.original(value) for value in body.passed]


class _Views:
    """Stand-ins for the program's buffers. The call still passes the originals."""

    def __init__(self) -> None:
        self.sources: dict[Value, Value] = {}
        self.retype = functools.cache(self.twin)

    def twin(self, buffer: Value, type: str | None = None) -> Value:
        view = Op("memref.cast", [buffer], [Value(type or buffer.type)]).result
        self.sources[view] = buffer
        return view

    def original(self, value: Value) -> Value:
        return self.original(self.sources[value]) if value in self.sources else value


def _read_in_place(generic: Generic) -> None:
    """An input that is also the output is read as the output, or tiling would copy it whole."""
    for position in reversed(range(len(generic.inputs))):
        pairs = list(zip(generic.op.operands, generic.accesses, strict=True))
        if pairs[position] in pairs[len(generic.inputs) :]:
            output = pairs.index(pairs[position], len(generic.inputs))
            generic.remove_input(position, generic.op.body.arguments[output])


def _order_loops(generic: Generic, axes: Sequence[int] | None = None) -> None:
    """Parallel loops follow the output's axes, or these of them, and reductions come last."""
    following = generic.accesses[-1].plain_loops
    parallel = [following[axis] for axis in axes or range(len(following))]
    generic.reorder_loops([loop for loop in parallel if loop is not None] + generic.reductions)


def _with_private_accumulator(
    ops: list[Generic], reduction: Generic
) -> tuple[list[Generic], Value]:
    """Start, reduction and finish, over an accumulator laid out like the result."""
    (shared,) = reduction.outputs
    start, finish = (
        Generic(linalg.copy(shared, shared)) if end is reduction else end
        for end in (ops[0], ops[-1])
    )
    _order_loops(finish)
    position = finish.op.operands.index(shared)
    following = finish.accesses[position].plain_loops
    axes = [following.index(loop) for loop in range(len(following))]
    sizes = finish.outputs[-1].shaped.sizes
    accumulator = Value(Shaped(sizes, shared.element).memref)
    for generic, place in ((start, -1), (reduction, -1), (finish, position)):
        if generic is not finish:
            _order_loops(generic, axes)
        accesses = list(generic.accesses)
        accesses[place], generic.op.operands[place] = linalg.identity(len(sizes)), accumulator
        generic.accesses = tuple(accesses)

    start.op.attributes[ROLE], reduction.op.attributes[ROLE] = quote("start"), quote("reduce")
    _allow_reassociation(reduction)
    return [start, reduction, finish], accumulator


def _allow_reassociation(reduction: Generic) -> None:
    combiner = reduction.free_order_combiner
    if combiner and combiner.name in ("arith.addf", "arith.mulf"):
        combiner.properties["fastmath"] = "#arith.fastmath<reassoc,contract>"
        for term in combiner.operands:
            if (product := term.made_by("arith.mulf")) and product in reduction.op.body.ops:
                product.properties["fastmath"] = "#arith.fastmath<contract>"


class _Body(Body):
    """The function as it grows. Its parameters follow the kernel ABI."""

    def __init__(self, written: list[Value], overlaps: bool) -> None:
        super().__init__()
        self.written = written
        self.overlaps = overlaps
        self.passed: list[Value] = []
        self.buffers: dict[Value, Value] = {}
        #: For each value of the program, what stands for it at this point in the kernel.
        self.current: dict[Value, Value] = {}

    def capture(self, value: Value) -> None:
        if constant := value.made_by("arith.constant"):
            self.current[value] = self.add(constant.clone()).result
            return
        self.passed.append(value)
        if not value.is_memref:
            self.current[value] = self.parameter(value.type)
            return
        attributes: Attributes = {ALIGNMENT: str(alignment(value, WIDEST_LOAD))}
        if not self.overlaps:
            attributes["llvm.noalias"] = None
        self.buffers[value] = buffer = self.buffer(value.shaped, attributes)
        writable = " writable" if value in self.written else ""
        self.current[value] = self.to_tensor(buffer, f"restrict{writable}")

    def compute(self, generic: Generic) -> None:
        op, destinations = generic.op, generic.outputs
        for inner in op.walk():
            if inner.name == "memref.load":
                inner.name, inner.properties = "tensor.extract", {}
            elif inner.name == "memref.dim":
                inner.name = "tensor.dim"
            elif inner is not op and any(value.is_memref for value in inner.operands):
                raise UserError(f"'{inner.name}' is not supported inside a linalg op")
        op.substitute(self.current)
        if generic.is_copy:  # as a generic, canonicalization would remove it
            op.name = "linalg.copy"
            op.properties = {"operandSegmentSizes": op.properties["operandSegmentSizes"]}
        op.results = [Value(value.type, op) for value in generic.outputs]
        self.current.update(zip(destinations, op.results, strict=True))
        self.add(op)

    def finish(self) -> Op:
        for value in self.written:
            self.materialize(self.current[value], self.buffers[value])
        return self.function("kernel")
