"""For targets whose kernels run on the CPU: its device, its threads and its compiler."""

from dataclasses import dataclass
from pathlib import Path

from scons_mlir.engine.cxx import Native
from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.job import Job
from scons_mlir.kernels.machine import this_cpu
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

DEVICE = Native("host", [_HERE / "device.cpp", _HERE / "team.cpp"])

#: In team.cpp, and the type of the function that it calls.
_SHARE, _PART = "sconsMlirShare", "(index, index, index) -> ()"


def declare_sharing() -> Op:
    return declaration(_SHARE, [_PART, "index", "index", "index"])


def share(build: Builder, part: str, address: Value, count: Value, on_demand: bool = False) -> None:
    """Has the threads call `part` with the address and a range. `count` is at least 2."""
    function = build.value(_PART, f"func.constant @{part} : {_PART}")
    build.call(_SHARE, function, address, count, build.constant(int(on_demand)))


@dataclass(frozen=True)
class _Compile:
    cpu: str
    #: What `native` means on this machine, so that the cache tells machines apart.
    features: str

    def __call__(self, job: Job) -> None:
        flags = [
            "--no-default-config",
            "-O3",
            f"-march={self.cpu}",
            "-fPIC",
            "-mprefer-vector-width=512",
            "-Wno-override-module",
        ]
        compiled = job.run("clang", *flags, "-x", "ir", "-c", "-", "-o", "-", stdin=job.source)
        job.output.write_bytes(compiled)


def compile_for(cpu: str) -> Stage:
    """From LLVM IR, for a processor by LLVM's name, or `native`."""
    return Stage(
        "kernel-llc", function=_Compile(cpu, this_cpu() if cpu == "native" else ""), suffix=".o"
    )
