"""PTX, registers and spills, read from the GPU binaries that are linked."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.backends.target import KernelReport
from scons_mlir.ir import attributes
from scons_mlir.job import Call, Job

ENTRY_NAME = re.compile(r"^(?:\.\w+ +)?\.entry ([\w$]+)\(", re.M)
_BEFORE_FUNCTION = re.compile(r"^(?=(?:\.\w+ +)?\.(?:entry|func)\b)", re.M)
_ENTRY = re.compile(r"(?:\.\w+ +)?\.entry ([\w$]+)\(.*\n\}", re.S)
_INDENTED = re.compile(r"^(?=[a-z@]|\.(?:reg|param))", re.M)
_HEADER = re.compile(r"^\.version .*\s+\.target (\w+)", re.M)
_USAGE = re.compile(r"Function (\S+):\s+REG:(\d+) STACK:(\d+) SHARED:(\d+)")


def add_ptx(job: Job, kernels: Sequence[KernelReport], files: Sequence[Path]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    binaries = next(filter(None, (_binaries(job, file) for file in files)), dict[str, bytes]())
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        dumped = pool.map(lambda binary: _dump(job, binary), binaries.values())
        dumps = dict(zip(binaries, dumped, strict=True))
    owners = {name: module for module, dump in dumps.items() for name in ENTRY_NAME.findall(dump)}
    by_module: dict[str | None, list[KernelReport]] = defaultdict(list)
    for kernel in kernels:  # a module that was merged or divided has no binary of its name
        owner = owners.get(kernel.name) or next(iter(binaries), None)
        by_module[kernel.module if kernel.module in binaries else owner].append(kernel)
    for module, dump in dumps.items():
        _describe(job, by_module[module], dump)


def _binaries(job: Job, path: Path) -> dict[str, bytes]:
    has_any = path.suffix == ".mlir" and b"gpu.binary " in path.read_bytes()
    binaries = job.read(path).root.named("gpu.binary") if has_any else []
    return {op.symbol: attributes.binary_code(op) for op in binaries}


def _dump(job: Job, binary: bytes) -> str:
    if b"\0" not in binary.rstrip(b"\0"):  # it is PTX already
        return binary.decode(errors="replace")
    if "cuda" not in job.toolchains:
        return ""
    with tempfile.NamedTemporaryFile(suffix=".fatbin") as file:
        Path(file.name).write_bytes(binary)
        return job.run("cuobjdump", "-res-usage", "-ptx", file.name, toolchain="cuda").decode()


def _describe(job: Job, kernels: Sequence[KernelReport], dump: str) -> None:
    from scons_mlir.backends.cuda.device_module import merged_name, ptx_name

    matches = map(_ENTRY.match, _BEFORE_FUNCTION.split(dump))
    entries = {found[1]: found[0] for found in matches if found}
    usages = {name: tuple(map(int, numbers)) for name, *numbers in _USAGE.findall(dump)}
    for kernel in kernels:
        merged = merged_name(kernel.module or "", kernel.name)
        name = kernel.entry = merged if merged in entries else ptx_name(kernel.name)
        kernel.listings["PTX"] = _INDENTED.sub("  ", entries.get(name, ""))
        if name in usages:
            kernel.registers, stack, shared = usages[name]
            kernel.resources = f"{shared} bytes of static shared memory, {stack} bytes of stack"
            kernel.spills = _spills(job, name, dump) if stack else 0


def _spills(job: Job, name: str, dump: str) -> int | None:
    """A binary shows only the stack, which local arrays use too. ptxas tells them apart."""
    header = _HEADER.search(dump)
    if not header:
        return None
    cuda = job.toolchains["cuda"]
    arguments = ["-v", f"-arch={header[1]}", f"--entry={name}", "-o", os.devnull, "-"]
    ptx = dump[header.start() :].encode()
    said = Call(cuda.tool("ptxas"), arguments, cuda.environment(), ptx).run().stderr.decode()
    stores = re.findall(r"(\d+) bytes spill stores", said)
    return sum(map(int, stores)) if stores else None
