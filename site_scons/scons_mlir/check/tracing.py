"""Wraps each kernel of an object file so that it reports what it wrote."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scons_mlir import ir
from scons_mlir.backends.cuda.fused import TEMPORARY
from scons_mlir.cxx import Compile
from scons_mlir.ir import Op, Shaped, Value
from scons_mlir.ir.syntax import unquote
from scons_mlir.ir.types import complex_part
from scons_mlir.job import Job
from scons_mlir.program.host import argument_attributes

HEADER = Path(__file__).with_name("trace.h")
_FLOATS = {"f16": "_Float16", "bf16": "__bf16", "f32": "float", "f64": "double"}


def add_tracing(job: Job) -> None:
    """Reads the outputs of 'kernels' and of the stage that compiles them."""
    kernels, compiled = job.sources
    functions = ir.parse(job.opt(kernels, generic=True).decode()).functions()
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


def _written(kernel: Op) -> list[Value]:
    ends = (op for op in kernel.body.ops if op.name == "bufferization.materialize_in_destination")
    return [op.operands[1] for op in ends]


def _member_traces(launch: Op, names: dict[Value, str], kernels: dict[str, Op]) -> Iterator[str]:
    """A launch of several kernels reports, under their names, what the host can see of theirs."""
    given = zip(launch.body.arguments, argument_attributes(launch), strict=True)
    seen = {value: names[value] for value, attributes in given if TEMPORARY not in attributes}
    for call in (op for op in launch.body.ops if op.name == "func.call"):
        member = kernels[unquote(call.properties["callee"])]
        pairs = zip(member.body.arguments, call.operands, strict=True)
        own = {parameter: seen[value] for parameter, value in pairs if value in seen}
        for buffer in _written(member):
            with contextlib.suppress(KeyError):
                yield _trace(member.symbol, buffer, own)


def _trace(kernel: str, buffer: Value, names: dict[Value, str]) -> str:
    view = buffer.made_by("memref.reinterpret_cast")
    address, *open_extents = (names[value] for value in (view.operands if view else [buffer]))
    given = iter(open_extents)
    shaped = Shaped.of(buffer.type)
    sizes, strides = (
        ", ".join(next(given) if extent is None else str(extent) for extent in extents)
        for extents in (shaped.sizes, shaped.strides)
    )
    described = f'"{kernel}", "{shaped.element}", {shaped.width}'
    return f"  trace({described}, {address}, {{{sizes}}}, {{{strides}}});\n"


def _declare(value: Value, name: str) -> str:
    """Integers of any width travel in one register, and a complex number in two."""
    if element := complex_part(value.type):
        part = _FLOATS[element]
        return f"{part} {name.replace(', ', f', {part} ')}"
    return f"{_FLOATS.get(value.type, 'int64_t')} {name}"
