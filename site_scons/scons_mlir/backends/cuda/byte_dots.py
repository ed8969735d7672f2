"""dp4a, which adds the dot product of two words of four bytes to a sum."""

from scons_mlir.analysis.word_dots import WordDot
from scons_mlir.ir import Builder, Op, Value, rewrite
from scons_mlir.ir.rewriting import device_blocks

_BYTES = "vector<4xi8>"


def dp4a(build: Builder, words: list[Value], are_signed: tuple[bool, bool], sum: Value) -> Value:
    left, right = ("signed" if each else "unsigned" for each in are_signed)
    syntax = f"nvvm.dot.accumulate.4way $0 <{left}>, $1 <{right}>, $2 : {_BYTES}, {_BYTES}"
    return build.value("i32", syntax, *(build.cast("llvm.bitcast", w, _BYTES) for w in words), sum)


@rewrite("arith.addi", within=device_blocks)
def use_dp4a(build: Builder, op: Op) -> Value | None:
    """In the kernels that are not tiled."""
    for term, sum in (op.operands, op.operands[::-1]) if op.result.type == "i32" else ():
        if (dot := WordDot.of(term.producer)) and dot.format.terms == 4:
            return dp4a(build, dot.words, dot.format.signs, sum)
    return None
