"""The machine code of kernels that run on the CPU."""

import re
from collections import defaultdict
from collections.abc import Sequence

from scons_mlir.backends.target import KernelReport
from scons_mlir.commands.report.steps import Step
from scons_mlir.job import Job

_FUNCTION = re.compile(r"^[0-9a-f]+ <(?!L\d+>)(.+)>:$", re.M)
_RELOCATED = re.compile(r"(?: *<.*>)?\n\t\t[0-9a-f]+: +R_\w+\t(.*?)(?:-0x4)?$", re.M)
_OBJDUMP = ["-dr", "--no-show-raw-insn", "--symbolize-operands", "-M", "intel"]


def disassemble(job: Job, steps: Sequence[Step]) -> dict[str, str]:
    """The code of each function in the stages' object files, by name."""
    functions = {}
    for step in steps:
        if step.path.suffix == ".o" and step.path.stat().st_size:
            dump = job.run("llvm-objdump", *_OBJDUMP, "-", stdin=step.path, toolchain="new")
            _, *parts = _FUNCTION.split(dump.decode(errors="replace"))
            for name, code in zip(parts[::2], parts[1::2], strict=True):
                functions[name] = f"{name}:{_tidy(code)}"
    return functions


def add_assembly(kernels: Sequence[KernelReport], functions: dict[str, str]) -> None:
    """A kernel's helpers, such as its range of points, are named `<kernel>.<something>`."""
    names = {kernel.name for kernel in kernels}
    parts = defaultdict(list)
    for name, code in functions.items():
        parts[name if name in names else name.partition(".")[0]].append(code)
    for kernel in kernels:
        if not (code := "\n\n".join(parts[kernel.name])):
            continue
        kernel.listings["Assembly"] = code
        kernel.launch = "several threads" if "sconsMlirShare" in code else "one thread"
        vectors = re.findall(r"\b([xyz])mm(\d+)\b", code)
        kernel.registers = len({number for _, number in vectors})
        if vectors:
            bits = {"x": 128, "y": 256, "z": 512}[max(width for width, _ in vectors)]
            kernel.resources = f"vector registers of up to {bits} bits"


def _tidy(code: str) -> str:
    """Without addresses, and with the symbols that the linker will fill in."""
    code = code.partition("\nDisassembly of section")[0]
    code = _RELOCATED.sub(r" <\1>", code)
    code = re.sub(r"^ *[0-9a-f]+: *\t", "  ", code, flags=re.M)
    return re.sub(r" +<", " <", code).replace("\t <", "\t<").expandtabs(16).rstrip()
