"""Loops that write where the matrix's coordinates say, which no linalg op can express.

They run at the first point of a generic whose loops are all reductions, and so on one thread. To
every stage, that op reads and writes all its output. Until the output is a buffer, opaque calls
stand for the loads and stores. They take an element's row-major number, which no reshaping changes.
"""

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir import Block, Body, Builder, Number, Op, Value, linalg, rewrite
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import quote

_CALL = "emitc.call_opaque"
_LOAD, _STORE = quote("scons_mlir.load_output"), quote("scons_mlir.store_output")


def on_one_thread(host: Builder, nest: Op, output: Value, start: Value) -> Value:
    """`nest` holds ops that read and write `output` in place."""
    sizes, element = host.sizes(start), start.element
    last = host.binary("subi", host.product(sizes), 1)

    def hide(build: Builder, op: Op) -> None:
        if output in op.operands:
            at = op.operands.index(output)
            number = build.binary("minui", _number(build, op.operands[at + 1 :], sizes), last)
            op.name, op.operands = _CALL, [*op.operands[:at], number]
            op.properties = {"callee": _LOAD if op.results else _STORE}

    rewrite_ops(nest, hide)
    old, first, new = (Value(element) for _ in range(3))
    build = Body(old)
    zero = build.constant(0)
    here = _number(build, [build.loop_index(loop) for loop in range(len(sizes))], sizes)
    work = [
        Op(_CALL, [old, zero], [], {"callee": _STORE}),  # a lone element may get a new buffer
        *nest.body.ops,
        Op(_CALL, [zero], [first], {"callee": _LOAD}),
        Op("scf.yield", [first]),
    ]
    branches = [[Block([], work)], [Block([], [Op("scf.yield", [old])])]]
    build.add(Op("scf.if", [build.compare("eq", here, zero)], [new], regions=branches))
    op = linalg.generic([], start, build.yielding(new))
    Generic(op).set_reductions(range(len(sizes)))
    return host.add(op).result


@rewrite(Generic)
def resolve_output_accesses(_: Builder, generic: Generic) -> None:
    """After bufferization, or in kernels, whose outputs are buffers opened as tensors."""

    def resolve(build: Builder, op: Op) -> None:
        if op.properties["callee"] in (_LOAD, _STORE):
            (*stored, number), buffer = op.operands, generic.outputs[-1]
            while not buffer.is_memref and buffer.producer:
                buffer = buffer.producer.operands[0]
            indices = Number(build, number).digits(build.sizes(buffer))
            op.name, op.properties = f"memref.{'store' if stored else 'load'}", {}
            op.operands = [*stored, buffer, *(index.value for index in indices)]

    rewrite_ops(generic.op, resolve, _CALL)


def _number(build: Builder, indices: list[Value], sizes: list[Value | int]) -> Value:
    number = build.constant(0)
    for index, size in zip(indices, sizes, strict=True):
        number = build.binary("addi", build.binary("muli", number, size), index)
    return number
