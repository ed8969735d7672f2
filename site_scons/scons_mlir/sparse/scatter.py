"""Loops that write where the matrix's coordinates say, which no linalg op can express.

They run at the first point of a generic whose loops are all reductions, and so on one thread. To
every stage, that op reads and writes all its output. Until the output is a buffer, opaque calls
stand for the loads and stores. They take an element's row-major number, which no reshaping changes.
"""

from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, generic, linalg
from scons_mlir.ir.syntax import quote
from scons_mlir.ir.types import is_memref

_CALL = "emitc.call_opaque"
_LOAD, _STORE = quote("scons_mlir.load_output"), quote("scons_mlir.store_output")


def on_one_thread(host: Builder, nest: Op, output: Value, start: Value) -> Value:
    """`nest` holds ops that read and write `output` in place."""
    sizes, element = host.sizes(start), Shaped.of(start.type).element
    last = host.binary("subi", host.product(sizes), 1)
    for block in [block for op in nest.walk() for block in op.blocks()]:
        build = Builder()
        for op in block.ops:
            if output in op.operands:
                at = op.operands.index(output)
                number = build.binary("minui", _number(build, op.operands[at + 1 :], sizes), last)
                op.name, op.operands = _CALL, [*op.operands[:at], number]
                op.properties = {"callee": _LOAD if op.results else _STORE}
            build.add(op)
        block.ops = build.ops

    old, first, new = (Value(element) for _ in range(3))
    build = Builder()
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
    build.add(Op("linalg.yield", [new]))
    op = generic.elementwise([], start, Block([old], build.ops))
    generic.set_iterators(op, ["reduction"] * len(sizes))
    return host.add(op).result


def resolve_output_accesses(module: Module) -> None:
    """After bufferization, or in kernels, whose outputs are buffers opened as tensors."""
    for op in [op for op in module.walk() if op.name == linalg.GENERIC]:
        if not any(map(_is_access, op.walk())):
            continue
        buffer = op.operands[-1]
        while not is_memref(buffer.type) and buffer.producer:
            buffer = buffer.producer.operands[0]
        for block in [block for inner in op.walk() for block in inner.blocks()]:
            build = Builder()
            for inner in block.ops:
                if _is_access(inner):
                    *stored, number = inner.operands
                    inner.name, inner.properties = f"memref.{'store' if stored else 'load'}", {}
                    inner.operands = [*stored, buffer, *_indices(build, number, buffer)]
                build.add(inner)
            block.ops = build.ops


def _is_access(op: Op) -> bool:
    return op.name == _CALL and op.properties["callee"] in (_LOAD, _STORE)


def _number(build: Builder, indices: list[Value], sizes: list[Value | int]) -> Value:
    number = build.constant(0)
    for index, size in zip(indices, sizes, strict=True):
        number = build.binary("addi", build.binary("muli", number, size), index)
    return number


def _indices(build: Builder, number: Value, buffer: Value) -> list[Value]:
    sizes, indices = build.sizes(buffer), []
    for size in reversed(sizes[1:]):
        indices.append(build.binary("remui", number, size))
        number = build.binary("divui", number, size)
    return [number, *reversed(indices)] if sizes else []
