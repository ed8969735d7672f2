"""What schedules need to know of a processor. A wrong guess costs speed, never correctness."""

import re
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.ir.types import byte_width

# LLVM's names. Any other is taken to have AVX.
_WITH_AVX512 = re.compile(
    r"x86-64-v4|skylake.avx512|skx|kn[lm]|znver[4-9]|\w+rapids.*"
    r"|(cascade|cooper|cannon|ice|rocket|tiger)lake.*"
)
_WITH_BF16 = re.compile(r"znver[4-9]|cooperlake|\w+rapids.*")
_WITH_VNNI = re.compile(
    r"znver[4-9]|\w+rapids.*|(cascade|cooper|ice|rocket|tiger|alder|raptor|meteor|arrow|lunar)lake.*"
)
#: Their integer vectors are narrower than those of floats.
_NARROW_INTEGERS = re.compile(r"(sandy|ivy)bridge|corei7-avx|core-avx-i|bdver[1-3]|btver2|kn[lm]")
_WITHOUT_AVX = re.compile(
    r"x86-64(-v2)?|nocona|core2|penryn|nehalem|corei7|westmere|bonnell|atom|slm|silvermont"
    r"|goldmont.*|tremont|(k8|opteron|athlon).*|barcelona|amdfam10|btver1"
)


@dataclass(frozen=True)
class Machine:
    vector_bytes: int
    #: Whether it has AVX-512's dot products of bf16. Here a wrong yes would not compile.
    has_bf16: bool = False
    #: Whether a core reads memory fastest as one stream, prefetched into its first-level cache.
    likes_one_stream: bool = False
    #: Whether its widest vectors have dot products of i16. A wrong yes would not compile.
    has_integer_dots: bool = False
    #: Whether they have dot products of four bytes too. A wrong yes would not compile.
    has_vnni: bool = False

    @staticmethod
    def named(cpu: str) -> "Machine":
        if cpu == "native":
            flags = this_cpu().split()
            width = 64 if "avx512f" in flags else 32 if "avx" in flags else 16
            has_dots = {64: "avx512bw", 32: "avx2", 16: "sse2"}[width] in flags
            is_zen = "AuthenticAMD" in flags
            has_vnni = ("avx512_vnni" if width == 64 else "avx_vnni") in flags
            return Machine(
                width, "avx512_bf16" in flags, width == 64 and is_zen, has_dots, has_vnni
            )
        has_avx = not _WITHOUT_AVX.fullmatch(cpu)
        width = 64 if _WITH_AVX512.fullmatch(cpu) else 32 if has_avx else 16
        is_zen, has_dots = cpu.startswith("znver"), not _NARROW_INTEGERS.fullmatch(cpu)
        has_bf16, has_vnni = (bool(names.fullmatch(cpu)) for names in (_WITH_BF16, _WITH_VNNI))
        return Machine(width, has_bf16, width == 64 and is_zen, has_dots, has_vnni)

    @property
    def accumulators(self) -> int:
        """The vector registers that a tile may take. The rest hold what is loaded."""
        return 24 if self.vector_bytes == 64 else 12

    @property
    def tile_widths(self) -> tuple[int, ...]:
        """In vectors, the best first: those that need the fewest loads for each multiplication."""
        return (4, 3, 2) if self.vector_bytes == 64 else (2, 3)

    def lanes(self, element: str) -> int:
        """Narrow types are computed as 32-bit ones."""
        return self.vector_bytes // max(byte_width(element), 4)


def this_cpu() -> str:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return " ".join(re.findall(r"^(?:vendor_id|cpu family|model|flags)\s*: (.*)", first, re.M))
