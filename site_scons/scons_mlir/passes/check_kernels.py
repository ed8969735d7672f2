"""The part of a linalg op that computes a fault's code, as a reduction into the flag.

It has only the loops that the code depends on: an embedding's check reads each id once.
"""

from collections.abc import Mapping, Sequence

from scons_mlir.analysis.generic import Generic, as_map
from scons_mlir.ir import Block, Body, Builder, Op, Value, linalg, tensors
from scons_mlir.ir.affine import Affine
from scons_mlir.ir.linalg import Access
from scons_mlir.ir.rewriting import rewrite_ops

#: As unsigned, it is greater than every code.
NO_FAULT = -1
_DEEPEST = 16  # producers that are repeated in a check


def slice_out(
    host: Builder, generic: Generic, code: Value, flag: Value, users: Mapping[Value, Sequence[Op]]
) -> Value | None:
    """The flag's next value. None if the code depends on what the op accumulates."""
    ops, needed = _needed_for(generic, code)
    accumulators = generic.op.body.arguments[len(generic.inputs) :] if generic.reductions else []
    opaque = any(inner.name.startswith("emitc.") for op in ops for inner in op.walk())
    if opaque or needed.intersection(accumulators):
        return None
    part = _Part(users)
    code = part.compute(generic, code, linalg.identity(generic.loop_count).axes)

    extents = generic.extents(host)
    loops = part.indexed.union(*(access.loops for _, access in part.reads))
    sized = {loop for _, access in part.reads for loop in access.plain_loops}
    for loop in sorted(loops - sized):  # a loop takes its size from an operand
        part.read(tensors.empty(host, [extents[loop]], "i8"), Access.of_loops([loop]))
    dropped = [n for loop, n in extents.items() if loop not in loops and isinstance(n, Value)]
    if dropped:
        idle = host.compare("eq", host.product(dropped), 0)
        code = part.select(idle, part.constant(NO_FAULT, "i32"), code)

    check = part.reduce(code, flag, generic.loop_count)
    check.reorder_loops(sorted(loops))
    return host.add(check.op).result


def lowest_code(host: Builder, codes: Value, flag: Value) -> Value:
    part, rank = _Part({}), codes.shaped.rank
    return host.add(part.reduce(part.read(codes, linalg.identity(rank)), flag, rank).op).result


class _Part(Body):
    """The body of a check, as it grows."""

    def __init__(self, users: Mapping[Value, Sequence[Op]]) -> None:
        super().__init__()
        self.users = users
        #: For each operand and its map, the argument of the body.
        self.reads: dict[tuple[Value, Access], Value] = {}
        self.indexed: set[int] = set()

    def read(self, operand: Value, access: Access) -> Value:
        if not operand.is_shaped:
            return operand
        return self.reads.setdefault((operand, access), Value(operand.element))

    def reduce(self, code: Value, flag: Value, loops: int) -> Generic:
        self.arguments += self.reads.values()
        block = self.yielding(self.binary("minui", self.parameter("i32"), code))
        inputs, accesses = [value for value, _ in self.reads], [access for _, access in self.reads]
        return Generic(linalg.generic(inputs, flag, block, accesses, loops))

    def compute(
        self, generic: Generic, value: Value, at: Sequence[Affine], depth: int = 0
    ) -> Value:
        """A value of an op's body, where each of its loops is one of ours or a constant."""
        ops, needed = _needed_for(generic, value)
        values = {}
        for position, argument in enumerate(generic.op.body.arguments):
            if argument in needed:
                access = generic.accesses[position].substitute(at.__getitem__)
                values[argument] = self._element(generic.op.operands[position], access, depth)

        def index(build: Builder, op: Op) -> Value:
            where = at[linalg.index_loop(op) or 0]
            self.indexed |= where.loops
            loop = where.plain_loop
            return build.constant(where.at(())) if loop is None else build.loop_index(loop)

        copies = [op.clone(values) for op in ops]
        holder = Op("", regions=[[Block([], [*copies, Op("", [values.get(value, value)])])]])
        rewrite_ops(holder, index, "linalg.index")
        self.ops += holder.body.ops[:-1]
        return holder.body.ops[-1].operands[0]

    def _element(self, operand: Value, access: Access, depth: int) -> Value:
        """A second user would keep the operand's producer from being fused, so it is repeated."""
        producer, axes = as_map(operand.producer), access.axes
        is_simple = all(axis.plain_loop is not None or axis.value is not None for axis in axes)
        if not producer or not is_simple or len(self.users[operand]) > 1 or depth == _DEEPEST:
            return self.read(operand, access)
        following = producer.accesses[-1].plain_loops
        at = [axes[following.index(loop)] for loop in range(producer.loop_count)]
        return self.compute(producer, producer.op.body.ops[-1].operands[0], at, depth + 1)


def _needed_for(generic: Generic, value: Value) -> tuple[list[Op], set[Value]]:
    """The ops of the body that a value comes from, and all that they use."""
    ops, needed = [], {value}
    for op in reversed(generic.op.body.ops):
        if needed.intersection(op.results):
            ops.append(op)
            needed.update(op.captures())
    return ops[::-1], needed
