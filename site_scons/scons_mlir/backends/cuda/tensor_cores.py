"""mma.sync.m16n8, whose operands the PTX manual gives as matrices of 8 lines by 16 bytes.

A register holds four bytes of each: lane l has those of line l / 4, from byte 4 * (l % 4).
"""

import itertools
from collections.abc import Sequence

from scons_mlir.backends.cuda.code import Code
from scons_mlir.ir import Value


def load_matrices(code: Code, place: Value, along_k: bool = True) -> list[Value]:
    """Four of them. Each lane gives the address of one line."""
    given = f"{{layout = #nvvm.mma_layout<{'row' if along_k else 'col'}>, num = 4 : i32}}"
    type = struct_of(4, "i32")
    syntax = f"nvvm.ldmatrix $0 {given} : ({place.type}) -> {type}"
    return members(code, code.value(type, syntax, place), 4, "i32")


def round_to_tf32(code: Code, value: Value) -> Value:
    """mma.sync itself would cut the low bits off."""
    return code.value("i32", "nvvm.convert.float.to.tf32 $0 {rnd = #nvvm.fp_rnd_mode<rna>}", value)


def split(code: Code, wide: Value, narrow: str, count: int) -> list[Value]:
    """Each part is what the earlier ones have left over, rounded."""
    parts = [code.cast("arith.truncf", wide, narrow)]
    while len(parts) < count:
        wide = code.binary("subf", wide, code.cast("arith.extf", parts[-1], wide.type))
        parts.append(code.cast("arith.truncf", wide, narrow))
    return parts


def mma(
    code: Code,
    type: str,
    left: Sequence[Value],
    right: Sequence[Value],
    sums: Sequence[Value],
    byte_signs: tuple[bool, bool] | None = None,
) -> list[Value]:
    """Bytes are summed in i32, which wraps around."""
    types = ["s8" if each else "u8" for each in byte_signs] if byte_signs else [type, type]
    summed = "i32" if byte_signs else "f32"
    wraps = ", intOverflowBehavior = #nvvm.mma_int_overflow<wrapped>" if byte_signs else ""
    numbers = itertools.count()
    a, b, c = (", ".join(f"${next(numbers)}" for _ in part) for part in (left, right, sums))
    depth, results = len(right) * {"tf32": 4, "i8": 16}.get(type, 8), struct_of(4, summed)
    syntax = (
        f"nvvm.mma.sync A[{a}] B[{b}] C[{c}] {{shape = #nvvm.shape<m = 16, n = 8, k = {depth}>,"
        " layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,"
        f" multiplicandAPtxType = #nvvm.mma_type<{types[0]}>,"
        f" multiplicandBPtxType = #nvvm.mma_type<{types[1]}>{wraps}}}"
        f" : ({left[0].type}, {right[0].type}, {summed}) -> {results}"
    )
    return members(code, code.value(results, syntax, *left, *right, *sums), 4, summed)


def struct_of(count: int, type: str) -> str:
    return f"!llvm.struct<({', '.join([type] * count)})>"


def members(code: Code, struct: Value, count: int, type: str) -> list[Value]:
    syntaxes = (f"llvm.extractvalue $0[{n}] : {struct.type}" for n in range(count))
    return [code.value(type, syntax, struct) for syntax in syntaxes]
