"""For targets whose kernels run on the CPU: its device, its threads and its compiler."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.engine.cxx import Native
from scons_mlir.engine.per_kernel import LLVM_UNIT, attempt
from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.units import llvm
from scons_mlir.job import Job
from scons_mlir.job.releases import is_later
from scons_mlir.job.units import Units
from scons_mlir.kernels.machine import this_cpu
from scons_mlir.stage import Stage

_HERE = Path(__file__).parent

DEVICE = Native("host", [_HERE / "device.cpp", _HERE / "team.cpp"], precompiled=True)

FEATURES_HEADER = _HERE / "cpu_features.h"
FEATURES = "sconsMlirCpuFeatures"
#: A loop that could fill a vector stays a loop. Otherwise LLVM unrolls it, and vectorises the loop
#: around it with gathers and scatters.
_UNROLLING = "-unroll-full-max-count=15"
#: In team.cpp, and the type of the function that it calls.
_SHARE, _PART = "sconsMlirShare", "(index, index, index) -> ()"


def declare_sharing() -> Op:
    return declaration(_SHARE, [_PART, "index", "index", "index"])


def share(build: Builder, part: str, address: Value, count: Value, on_demand: bool = False) -> None:
    """Has the threads call `part` with the address and a range. `count` is at least 2."""
    function = build.value(_PART, f"func.constant @{part} : {_PART}")
    build.call(_SHARE, function, address, count, build.constant(int(on_demand)))


def features_of(job: Job, cpu: str) -> str:
    """What code for this processor may use, as cpu_features.h takes it."""
    flags = ["--no-default-config", f"-march={cpu}", "-S", "-emit-llvm", "-o", "-"]
    probe = job.run("clang", *flags, "-x", "c", "-", stdin=b"void f() {}")
    (listed,) = re.findall(r'"target-features"="(.*?)"', probe.decode())
    return " ".join(name[1:] for name in listed.split(",") if name.startswith("+"))


@dataclass(frozen=True)
class CompileKernels:
    """The object also names the features that it may use, which device.cpp looks for."""

    cpu: str
    #: What `native` means on this machine, so that the cache tells machines apart.
    features: str = ""

    def __call__(self, job: Job) -> None:
        job.output.write_bytes(attempt(job, self._by_unit) or self.compile(job, job.source))

    def _by_unit(self, job: Job, units: Units) -> bytes:
        names = features_of(job, self.cpu)
        texts = llvm.divide(job.source.read_bytes().decode(), LLVM_UNIT)
        made = units.map(lambda text: self._object(job, text.encode(), names), texts)
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, f"{number}.o") for number in range(len(made))]
            for path, code in zip(paths, made, strict=True):
                path.write_bytes(code)
            return job.run("ld.lld", "-r", *paths, "-o", "-")

    def compile(self, job: Job, source: Path) -> bytes:
        return self._object(job, source.read_bytes(), features_of(job, self.cpu))

    def _object(self, job: Job, text: bytes, names: str) -> bytes:
        flags = ["--no-default-config", f"-march={self.cpu}", "-o", "-"]
        # Weak, as a program may have several such objects.
        needs = f'\n@{FEATURES} = weak constant [{len(names) + 1} x i8] c"{names}\\00"\n'
        flags += ["-O3", "-fPIC", "-mprefer-vector-width=512", "-Wno-override-module"]
        flags += ["-mllvm", _UNROLLING]
        text += needs.encode()
        if is_later(job.toolchains["new"].version):  # the pinned clang cannot read its IR
            machine = ["-O3", "-mtriple=x86_64-unknown-linux-gnu", f"-mcpu={self.cpu}"]
            optimised = job.run("opt", *machine, _UNROLLING, stdin=text)
            return job.run(
                "llc", *machine, "-relocation-model=pic", "-filetype=obj", stdin=optimised
            )
        return job.run("clang", *flags, "-x", "ir", "-c", "-", stdin=text)


def compile_for(cpu: str) -> Stage:
    """From LLVM IR, for a processor by LLVM's name, or `native`."""
    return Stage(
        "kernel-llc",
        function=CompileKernels(cpu, this_cpu() if cpu == "native" else ""),
        suffix=".o",
        per_kernel=True,
    )
