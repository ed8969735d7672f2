"""The emulator's two stages: from device code to host LLVM IR, and from that to an object."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir import ir
from scons_mlir.backends.cuda.emulator.catalog import write_catalog
from scons_mlir.backends.cuda.emulator.modules import read_modules
from scons_mlir.errors import UserError

if TYPE_CHECKING:
    from scons_mlir.job import Job

_HERE = Path(__file__).parent
_DEVICE_LIBRARY = _HERE / "device" / "library.cpp"
DEVICE_FILES = [_HERE / "abi.h", *sorted(_DEVICE_LIBRARY.parent.glob("*.[ch]*"))]

_TRIPLE = "x86_64-unknown-linux-gnu"
_CLANG = [
    "--no-default-config",
    f"--target={_TRIPLE}",
    "-march=x86-64-v3",  # AVX2, FMA and F16C, which cuInit checks for
    "-O2",
    "-fPIC",
    "-fno-math-errno",
    "-fstack-clash-protection",  # or a large frame steps over a fiber's guard page
]

_DECLARATION = re.compile(r"^declare (.*?) @([\w.$]+)\((.*)\).*$", re.MULTILINE)
_INTRINSIC = re.compile(r"@llvm\.(nvvm\.[\w.]+)(?=\()")
#: Kernels call these under another name, so that they do not reach the C library's.
_RENAMED = re.compile(r"@(vprintf|malloc|free)(?=\()")


def write_host_ir(job: Job) -> None:
    nvvm, binary = (ir.parse(job.opt(source, generic=True).decode()) for source in job.sources)
    modules = read_modules(nvvm, binary)
    declarations = {op.symbol: op for module in modules for op in module.declarations}
    nvvm.ops = [*declarations.values(), *(op for module in modules for op in module.definitions)]
    nvvm.root.attributes = {}
    text = job.run("mlir-translate", "--mlir-to-llvmir", stdin=str(nvvm).encode()).decode()
    if assembly := re.search(r'^  .*\bcall .* asm [a-z ]*"([^"]*)"', text, re.MULTILINE):
        raise UserError(f"the emulator cannot run inline PTX: {assembly[1]}")
    text = _RENAMED.sub(r"@device_\1", text)
    text = _INTRINSIC.sub(lambda name: "@" + name[1].replace(".", "_"), text)
    text = _DECLARATION.sub(_declare_plainly, text)
    job.output.write_text(f'target triple = "{_TRIPLE}"\n{text}\n{write_catalog(modules)}')


def compile_for_host(job: Job) -> None:
    library = job.run(
        "clang",
        *_CLANG,
        *("-std=c++20", "-nostdinc", "-fno-exceptions", "-fvisibility=hidden"),
        *("-S", "-emit-llvm", "-o", "-", _DEVICE_LIBRARY),
    )
    _check_all_defined(job.source.read_text(), library.decode())
    with tempfile.TemporaryDirectory() as folder:
        bitcode = Path(folder, "library.bc")
        job.run("opt", "-o", bitcode, stdin=library)
        job.run(
            "clang",
            *_CLANG,
            *("-Xclang", "-mlink-builtin-bitcode", "-Xclang", bitcode),
            *("-mllvm", "-trap-unreachable", "-c", "-o", job.output, "-x", "ir", "-"),
            stdin=job.source,
        )


def _declare_plainly(declaration: re.Match[str]) -> str:
    """Drops what LLVM knew of an intrinsic. C++ returns a struct through its first parameter."""
    result, name, parameters = declaration.groups()
    if not name.startswith("nvvm_"):
        return declaration[0]
    if not result.startswith("{"):
        return f"declare {result} @{name}({parameters})"
    arguments = ", ".join(f"{type} %a{n}" for n, type in enumerate(parameters.split(", ")))
    return (
        f"declare void @{name}_into(ptr, {parameters})\n"
        f"define internal {result} @{name}({arguments}) alwaysinline {{\n"
        f"  %place = alloca {result}\n"
        f"  call void @{name}_into(ptr %place, {arguments})\n"
        f"  %result = load {result}, ptr %place\n"
        f"  ret {result} %result\n"
        "}"
    )


def _check_all_defined(kernels: str, library: str) -> None:
    defined = set(re.findall(r"^define .*? @(\w+)\(", library, re.MULTILINE))
    missing = [
        f"llvm.{name.removesuffix('_into').replace('_', '.')}" if name.startswith("nvvm_") else name
        for _, name, _ in _DECLARATION.findall(kernels)
        if name not in defined and not name.startswith("llvm.")
    ]
    if missing:
        raise UserError(
            f"the emulator does not have {', '.join(missing)}, which a kernel calls.\n"
            "Run this model on a GPU, or write the kernel without it."
        )
