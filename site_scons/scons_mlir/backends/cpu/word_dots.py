"""x86's instructions for the dot products of words. None of them saturates here."""

from collections.abc import Iterable

from scons_mlir.analysis.word_dots import WordFormat
from scons_mlir.ir import Builder, Value

# By the number of words in a vector.
_PMADDWD = {
    4: "llvm.x86.sse2.pmadd.wd",
    8: "llvm.x86.avx2.pmadd.wd",
    16: "llvm.x86.avx512.pmaddw.d.512",
}
_PMADDUBSW = {8: "llvm.x86.avx2.pmadd.ub.sw", 16: "llvm.x86.avx512.pmaddubs.w.512"}
_VPDPBUSD = {lanes: f"llvm.x86.avx512.vpdpbusd.{32 * lanes}" for lanes in _PMADDWD}

LANES = tuple(_PMADDWD)
INTRINSICS = (*_PMADDWD.values(), *_PMADDUBSW.values(), *_VPDPBUSD.values())


def add_dots(
    build: Builder, sums: Value, words: Iterable[Value], format: WordFormat, has_vnni: bool = False
) -> Value:
    """All are vectors of i32."""
    lanes = sums.shaped.sizes[0] or 0
    halves, bytes = f"vector<{2 * lanes}xi16>", f"vector<{4 * lanes}xi8>"

    def viewed(type: str) -> list[Value]:
        return [build.make("vector.bitcast", type, each) for each in words]

    def each_half(number: int) -> Value:
        return build.constant(f"dense<{number}>", halves)

    def byte_of_halves(value: Value, is_signed: bool, is_low: bool) -> Value:
        value = build.binary("shli", value, each_half(8)) if is_low else value
        return build.binary("shrsi" if is_signed else "shrui", value, each_half(8))

    signs = format.signs
    if format.terms == 2:
        pairs = [viewed(halves)]
    elif has_vnni and signs == (False, True):
        return build.call(_VPDPBUSD[lanes], sums, *words, types=[sums.type]).result
    elif format.fits_i16 and signs == (False, True) and lanes in _PMADDUBSW:
        twos = build.call(_PMADDUBSW[lanes], *viewed(bytes), types=[halves]).result
        pairs = [[twos, each_half(1)]]
    else:
        both = [*zip(viewed(halves), signs, strict=True)]
        pairs = [[byte_of_halves(*each, is_low) for each in both] for is_low in (True, False)]
    for pair in pairs:
        dots = build.call(_PMADDWD[lanes], *pair, types=[sums.type]).result
        sums = _opaque(build, build.binary("addi", sums, dots))
    return sums


def _opaque(build: Builder, vector: Value) -> Value:
    """Or LLVM would add a step's products up last, and spill them meanwhile."""
    syntax = f'llvm.inline_asm "", "=v,0" $0 : ({vector.type}) -> {vector.type}'
    return build.value(vector.type, syntax, vector)
