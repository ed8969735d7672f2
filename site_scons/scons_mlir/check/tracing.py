"""Wraps each kernel of an object file so that it reports what it wrote."""

import tempfile
from dataclasses import replace
from pathlib import Path

from scons_mlir import ir
from scons_mlir.cxx import Compile
from scons_mlir.ir import Op, Shaped, Value
from scons_mlir.job import Job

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
        source.write_text(HEADER.read_text() + "".join(map(_wrapper, functions)))
        Compile(["-O0"])(replace(job, sources=[source], output=wrappers))
        renames.write_text("".join(f"{f.symbol} untraced_{f.symbol}\n" for f in functions))
        job.run("llvm-objcopy", f"--redefine-syms={renames}", compiled, renamed)
        job.run("ld.lld", "--relocatable", wrappers, renamed, "-o", job.output)


def _wrapper(function: Op) -> str:
    call = KernelCall(function)
    return (
        f'extern "C" void untraced_{function.symbol}({call.parameters});\n'
        f'extern "C" void {function.symbol}({call.parameters}) {{\n'
        f"  untraced_{function.symbol}({call.arguments});\n{call.traces}}}\n"
    )


class KernelCall:
    """A kernel's ABI in C++, with its parameters named a0, a1, …."""

    def __init__(self, function: Op) -> None:
        names = {
            value: f"a{n}, b{n}" if value.type.startswith("complex") else f"a{n}"
            for n, value in enumerate(function.body.arguments)
        }
        self.parameters = ", ".join(_declare(value, name) for value, name in names.items())
        self.arguments = ", ".join(names.values())
        #: Statements that report what it wrote.
        self.traces = "".join(
            _trace(function.symbol, op.operands[1], names)
            for op in function.body.ops
            if op.name == "bufferization.materialize_in_destination"
        )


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
    if value.type.startswith("complex"):
        part = _FLOATS[value.type[len("complex<") : -1]]
        return f"{part} {name.replace(', ', f', {part} ')}"
    return f"{_FLOATS.get(value.type, 'int64_t')} {name}"
