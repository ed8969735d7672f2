"""Sends a program's kernel calls through the profiler, and leaves the kernels as they are."""

import tempfile
from dataclasses import replace
from pathlib import Path

from scons_mlir.commands.check import tracing
from scons_mlir.engine.cxx import Compile
from scons_mlir.ir import Op
from scons_mlir.job import Job

HEADERS = [tracing.HEADER, Path(__file__).with_name("probe.h")]


def add_probes(job: Job) -> None:
    """Reads the kernels as MLIR, then the objects that may call them."""
    kernels, *callers = job.sources
    functions = job.read(kernels).functions()
    with tempfile.TemporaryDirectory() as name:
        source, probes, renames, program = (
            Path(name, file) for file in ("probes.cpp", "probes.o", "renames", "program.o")
        )
        by_name = {function.symbol: function for function in functions}
        texts = (_probe(function, by_name) for function in functions)
        source.write_text("".join([*map(Path.read_text, HEADERS), *texts]))
        Compile(["-O0"])(replace(job, sources=[source], output=probes))
        renames.write_text("".join(f"{f.symbol} probed_{f.symbol}\n" for f in functions))
        job.run("ld.lld", "--relocatable", *callers, "-o", program)
        job.run("llvm-objcopy", f"--redefine-syms={renames}", program)
        job.run("ld.lld", "--relocatable", probes, program, "-o", job.output)


def _probe(function: Op, kernels: dict[str, Op]) -> str:
    name, call = function.symbol, tracing.KernelCall(function, kernels)
    arguments = enumerate(function.body.arguments)
    indices = ", ".join(f"a{n}" for n, value in arguments if value.type == "index")
    return (
        f'extern "C" void {name}({call.parameters});\n'
        f'extern "C" void probed_{name}({call.parameters}) {{\n'
        f'  ((decltype(&{name}))enterKernel("{name}", (void *){name}))({call.arguments});\n'
        f'  if (leaveKernel("{name}", {{{indices}}})) {{\n{call.traces}  }}\n}}\n'
    )
