"""The emulator's two stages: from device code to host LLVM IR, and from that to an object."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir import ir
from scons_mlir.backends.cuda.emulator.catalog import capability_of, write_catalog
from scons_mlir.backends.cuda.emulator.modules import read_modules
from scons_mlir.backends.cuda.emulator.watched import watch_accesses, without_address_spaces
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
_INTRINSIC = re.compile(r"@llvm\.(nvvm\.[\w.]+?)(?:\.p\d)?(?=\()")
#: Kernels call these under another name, so that they do not reach the C library's.
_RENAMED = re.compile(r"@(vprintf|malloc|free)(?=\()")


def write_host_ir(job: Job) -> None:
    nvvm, binary = (ir.parse(job.opt(source, generic=True).decode()) for source in job.sources)
    modules = read_modules(nvvm, binary)
    nvvm.root.attributes = {}

    def translate(ops: Iterable[ir.Op]) -> str:
        nvvm.ops = list({op.symbol: op for op in ops}.values())
        return job.run("mlir-translate", "--mlir-to-llvmir", stdin=str(nvvm).encode()).decode()

    text = translate(op for each in modules for op in (*each.declarations, *each.definitions))
    if assembly := re.search(r'^  .*\bcall .* asm [a-z ]*"([^"]*)"', text, re.MULTILINE):
        raise UserError(f"the emulator cannot run inline PTX: {assembly[1]}")
    on_gpu = translate(op for module in modules for op in module.for_watching)
    text = without_address_spaces(text) + watch_accesses(job, on_gpu, capability_of(modules))
    text = _RENAMED.sub(r"@device_\1", text)
    text = _INTRINSIC.sub(lambda name: "@" + name[1].replace(".", "_"), text)
    declarations = {found[2]: _declare_plainly(found) for found in _DECLARATION.finditer(text)}
    text = _DECLARATION.sub(lambda found: declarations.pop(found[2], ""), text)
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
    parameters = parameters.replace(" immarg", "")
    if not result.startswith("{"):
        return f"declare {result} @{name}({parameters})"
    values = [f"{type} %a{n}" for n, type in enumerate(parameters.split(", "))]
    arguments = passed = ", ".join(values)
    packing = ""
    if name.startswith("nvvm_mma_"):  # C++ would pass a pair of halves in another way
        parameters, passed = "ptr", "ptr %packed"
        packing = f"  %packed = alloca [{len(values)} x i32]\n" + "".join(
            f"  %at{n} = getelementptr i32, ptr %packed, i64 {n}\n  store {value}, ptr %at{n}\n"
            for n, value in enumerate(values)
        )
    return (
        f"declare void @{name}_into(ptr, {parameters})\n"
        f"define internal {result} @{name}({arguments}) alwaysinline {{\n"
        f"  %place = alloca {result}\n{packing}"
        f"  call void @{name}_into(ptr %place, {passed})\n"
        f"  %result = load {result}, ptr %place\n"
        f"  ret {result} %result\n"
        "}"
    )


def _check_all_defined(kernels: str, library: str) -> None:
    defined = set(re.findall(r"^define .*? @(\w+)\(", library, re.MULTILINE))
    missing = [
        f"llvm.{name.removesuffix('_into').replace('_', '.')}" if name.startswith("nvvm_") else name
        for _, name, _ in _DECLARATION.findall(kernels)
        if name not in defined and not name.startswith("llvm.") and name != "watchAccess"
    ]
    if missing:
        raise UserError(
            f"the emulator does not have {', '.join(missing)}, which a kernel calls.\n"
            "Run this model on a GPU, or write the kernel without it."
        )
