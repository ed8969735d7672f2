"""Wraps each kernel of an object file so that it reports what it wrote."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from scons_mlir.analysis.buffers import Buffer, buffers_of
from scons_mlir.analysis.host import described_arguments
from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.analysis.whole import KIND
from scons_mlir.backends.gpu.marks import TEMPORARY
from scons_mlir.backends.scheduling import Choose
from scons_mlir.engine.cxx import Compile
from scons_mlir.ir import Op, Value
from scons_mlir.ir.types import complex_part
from scons_mlir.job import Job

HEADER = Path(__file__).with_name("trace.h")
_FLOATS = {"f16": "_Float16", "bf16": "__bf16", "f32": "float", "f64": "double"}


class ChoosePlain(Choose):
    """A kernel that a script over the model has made has no plain form. It is never traced."""

    def unscheduled(self, kernels: Sequence[Op]) -> list[Op]:
        for kernel in (kernel for kernel in kernels if SCRIPTED in kernel.attributes):
            del kernel.body.ops[:-1]
        return super().unscheduled(kernels)


def add_tracing(job: Job) -> None:
    """Reads the outputs of 'kernels' and of the stage that compiles them."""
    kernels, compiled = job.sources
    functions = job.read(kernels).functions()
    with tempfile.TemporaryDirectory() as name:
        source, wrappers, renames, renamed = (
            Path(name, file) for file in ("wrappers.cpp", "wrappers.o", "renames", "renamed.o")
        )
        by_name = {function.symbol: function for function in functions}
        source.write_text(HEADER.read_text() + "".join(_wrapper(f, by_name) for f in functions))
        Compile(["-O0"])(replace(job, sources=[source], output=wrappers))
        renames.write_text("".join(f"{f.symbol} untraced_{f.symbol}\n" for f in functions))
        job.run("llvm-objcopy", f"--redefine-syms={renames}", compiled, renamed)
        job.run("ld.lld", "--relocatable", wrappers, renamed, "-o", job.output)


def _wrapper(function: Op, kernels: dict[str, Op]) -> str:
    call = KernelCall(function, kernels)
    return (
        f'extern "C" void untraced_{function.symbol}({call.parameters});\n'
        f'extern "C" void {function.symbol}({call.parameters}) {{\n'
        f"  untraced_{function.symbol}({call.arguments});\n{call.traces}}}\n"
    )


class KernelCall:
    """A kernel's ABI in C++, with its parameters named a0, a1, …."""

    def __init__(self, function: Op, kernels: dict[str, Op]) -> None:
        names = {
            value: f"a{n}, b{n}" if complex_part(value.type) else f"a{n}"
            for n, value in enumerate(function.body.arguments)
        }
        self.parameters = ", ".join(_declare(value, name) for value, name in names.items())
        self.arguments = ", ".join(names.values())
        #: Statements that report what it wrote.
        self.traces = "".join(_trace(function.symbol, one, names) for one in _written(function))
        self.traces += "".join(_member_traces(function, names, kernels))


def _written(kernel: Op) -> list[Buffer]:
    """A kernel that is written whole may leave parts of its outputs unset."""
    buffers = () if KIND in kernel.attributes else buffers_of(kernel).values()
    return [buffer for buffer in buffers if buffer.is_written]


def _member_traces(launch: Op, names: dict[Value, str], kernels: dict[str, Op]) -> Iterator[str]:
    """A launch of several kernels reports, under their names, what the host can see of theirs."""
    given = described_arguments(launch).items()
    seen = {value: names[value] for value, attributes in given if TEMPORARY not in attributes}
    for call in launch.named("func.call"):
        member = kernels[call.callee]
        pairs = zip(member.body.arguments, call.operands, strict=True)
        own = {parameter: seen[value] for parameter, value in pairs if value in seen}
        for buffer in _written(member):
            with contextlib.suppress(KeyError):
                yield _trace(member.symbol, buffer, own)


def _trace(kernel: str, buffer: Buffer, names: dict[Value, str]) -> str:
    address, shaped = names[buffer.parameter], buffer.shaped
    sizes, strides = (
        ", ".join(names[n] if isinstance(n, Value) else str(n) for n in extents)
        for extents in (buffer.sizes, buffer.strides)
    )
    described = f'"{kernel}", "{shaped.element}", {shaped.width}'
    return f"  trace({described}, {address}, {{{sizes}}}, {{{strides}}});\n"


def _declare(value: Value, name: str) -> str:
    """Integers of any width travel in one register, and a complex number in two."""
    if element := complex_part(value.type):
        part = _FLOATS[element]
        return f"{part} {name.replace(', ', f', {part} ')}"
    return f"{_FLOATS.get(value.type, 'int64_t')} {name}"
