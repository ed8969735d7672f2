"""A stand-in for libcuda.so.1 that interprets PTX. It knows nothing of how that was made."""

from dataclasses import replace
from pathlib import Path

from scons_mlir.engine.cxx import COLD, Native

_HERE = Path(__file__).parent

_HEADERS = sorted(_HERE.glob("*/*.h"))


def _sources(*folders: str) -> list[Path]:
    return [source for folder in folders for source in sorted((_HERE / folder).glob("*.cpp"))]


_INSTRUCTIONS = Native(
    "emulator",
    _sources("instructions", "machine"),
    needs=["cuda"],
    flags=[
        "-march=x86-64-v3",
        "-ffp-contract=off",  # PTX says where a multiply and an add are fused
        "-fno-math-errno",
        "-fno-strict-aliasing",  # a register is read as whatever type an instruction says
        "-fvisibility=hidden",
        "-Wno-pass-failed",  # not every instruction's lanes can run in vectors
    ],
    included=[_HERE / "basics.h", *_HEADERS],
    unit="instructions",
)
_DRIVER = replace(
    _INSTRUCTIONS,
    sources=_sources("driver", "ptx", "translation"),
    flags=[*_INSTRUCTIONS.flags, *COLD],
    needs=["cuda", "compression"],
    libraries=["liblz4.a", "libzstd.a"],
    unit="driver",
)


def parts_for(capability: int) -> list[Native]:
    """It poses as a GPU of this compute capability, such as 80."""
    flags = [f"-DCAPABILITY={capability}", "-fvisibility=hidden"]
    device = Native(
        f"emulator-{capability}", [_HERE / "start.cpp"], ["cuda"], flags=flags, included=_HEADERS
    )
    return [_INSTRUCTIONS, _DRIVER, device]
