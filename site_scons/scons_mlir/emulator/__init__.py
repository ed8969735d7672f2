"""A stand-in for libcuda.so.1 that interprets PTX. It knows nothing of how that was made."""

from pathlib import Path

from scons_mlir.engine.cxx import Native

_HERE = Path(__file__).parent

_INCLUDED = sorted([*_HERE.glob("*/*.h"), *_HERE.glob("*/*.cpp")])

_DRIVER = Native(
    "emulator",
    [_HERE / f"{part}.cpp" for part in ("instructions", "translation", "driver", "machine", "ptx")],
    needs=["cuda", "compression"],
    libraries=["liblz4.a", "libzstd.a"],
    flags=[
        "-march=x86-64-v3",
        "-ffp-contract=off",  # PTX says where a multiply and an add are fused
        "-fno-math-errno",
        "-fno-strict-aliasing",  # a register is read as whatever type an instruction says
        "-fvisibility=hidden",
        "-Wno-pass-failed",  # not every instruction's lanes can run in vectors
    ],
    included=_INCLUDED,
)


def parts_for(capability: int) -> list[Native]:
    """It poses as a GPU of this compute capability, such as 80."""
    flags = [f"-DCAPABILITY={capability}", "-fvisibility=hidden"]
    device = Native(
        f"emulator-{capability}", [_HERE / "start.cpp"], ["cuda"], flags=flags, included=_INCLUDED
    )
    return [_DRIVER, device]
