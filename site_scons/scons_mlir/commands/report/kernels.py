"""Finds a build's kernels by what its files hold, as pipelines name their stages as they like."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scons_mlir.backends.gpu.marks import MEMBERS
from scons_mlir.backends.scheduling import SCHEDULE
from scons_mlir.backends.target import KernelReport
from scons_mlir.commands.report.steps import Step
from scons_mlir.ir.syntax import items, unquote

_SYMBOL = r'@(?:"(?:[^"\\\n]|\\.)*"|[\w$.-]+)'
_DEFINITION = re.compile(
    rf"^( *)(func\.func|llvm\.func|gpu\.func|gpu\.module) (?:\w+ )*({_SYMBOL}).*\{{$", re.M
)
_CALL = re.compile(rf"\bcall ({_SYMBOL})")
_SCHEDULE = re.compile(rf'{re.escape(SCHEDULE)} = ("(?:[^"\\]|\\.)*")')
_MEMBERS = re.compile(rf"{re.escape(MEMBERS)} = (\[.*?\])")
_LAUNCH = re.compile(
    rf"gpu\.launch_func .*?({_SYMBOL})::({_SYMBOL})"
    r".*?blocks in \((.*?)\) threads in \((.*?)\)(?: +dynamic_shared_memory_size (\S+))?"
)
_CONSTANT = re.compile(r"(%[\w.$-]+) = (?:arith\.constant |llvm\.mlir\.constant\()(\d+)")


@dataclass(frozen=True)
class _Function:
    name: str
    module: str | None
    text: str


def find_kernels(steps: Sequence[Step]) -> list[KernelReport]:
    texts = [step.mlir for step in steps]
    scheduled = _scheduled(texts)
    first_fused = next((n for n, text in enumerate(texts) if MEMBERS in text), 0)
    fused = _add_fused(scheduled, texts[first_fused])
    _add_calls_and_sources(scheduled, fused, texts[first_fused:])
    launched = _launched(next((t for t in texts if "gpu.launch_func" in t), ""), scheduled)
    merged = {name for whole, members in fused.items() for name in (whole, *members)}
    return [*(k for k in scheduled.values() if k.launch or k.name not in merged), *launched]


def _scheduled(texts: Sequence[str]) -> dict[str, KernelReport]:
    """The first text with schedules names the kernels; a later one may show a fall back."""
    kernels: dict[str, KernelReport] = {}
    for position, text in enumerate(text for text in texts if SCHEDULE in text):
        for function in _functions(text):
            schedule = _SCHEDULE.search(function.text.partition("\n")[0])
            if schedule and (position == 0 or function.name in kernels):
                kernel = kernels.setdefault(function.name, KernelReport(function.name))
                kernel.schedule = unquote(schedule[1])
    return kernels


def _add_fused(kernels: dict[str, KernelReport], text: str) -> dict[str, list[str]]:
    """A launch that holds several kernels is shown in their place. Returns the members of each."""
    fused = {}
    for function in _functions(text) if MEMBERS in text else ():
        if listed := _MEMBERS.search(function.text.partition("\n")[0]):
            members = fused[function.name] = list(map(unquote, items(listed[1])))
            schedules = (kernels[name].schedule or "" for name in members if name in kernels)
            schedule = " + ".join(dict.fromkeys(schedules))
            kernels[function.name] = KernelReport(function.name, schedule=schedule)
    return fused


def _add_calls_and_sources(
    kernels: dict[str, KernelReport], fused: dict[str, list[str]], texts: Sequence[str]
) -> None:
    """Both are in the first text that calls any kernel."""
    for text in texts if kernels else ():
        if not kernels.keys().isdisjoint(map(unquote, _CALL.findall(text))):
            for function in _functions(text):
                if function.name in kernels:
                    kernels[function.name].listings["MLIR"] = function.text
                for callee in map(unquote, _CALL.findall(function.text)):
                    if callee in kernels and function.name not in fused:
                        kernels[callee].uses[function.name] += 1
            for name, members in fused.items():
                parts = (
                    kernels[each] for each in dict.fromkeys([name, *members]) if each in kernels
                )
                kernels[name].listings["MLIR"] = "\n".join(
                    k.listings.get("MLIR", "") for k in parts
                )
            return


def _launched(text: str, scheduled: dict[str, KernelReport]) -> list[KernelReport]:
    """Adds launch shapes to the scheduled kernels, and returns the others that are launched."""
    functions = list(_functions(text))
    sources = {(function.module, function.name): function.text for function in functions}
    others: dict[tuple[str, str], KernelReport] = {}
    for function in functions:
        constants = dict(_CONSTANT.findall(function.text))
        for *symbols, grid, block, shared in _LAUNCH.findall(function.text):
            module, name = map(unquote, symbols)
            if not (kernel := scheduled.get(name)):
                # A scheduled kernel may be outlined as several, each launched once for each call.
                whole = scheduled.get(
                    function.name, KernelReport("", uses=Counter([function.name]))
                )
                kernel = others.setdefault(
                    (module, name), KernelReport(name, schedule=whole.schedule)
                )
                kernel.uses += whole.uses
            kernel.module = module
            kernel.launch = f"grid {_shape(grid, constants)}, block {_shape(block, constants)}"
            if constants.get(shared, shared) not in ("", "0"):
                kernel.launch += f", {_shape(shared, constants)} bytes shared"
            kernel.listings["GPU dialect"] = sources.get((module, name), "")
    return list(others.values())


def _shape(operands: str, constants: dict[str, str]) -> str:
    sizes = [constants.get(operand, "?") for operand in operands.split(", ")]
    return re.sub(r"(x1)+$", "", "x".join(sizes))


def _functions(text: str) -> Iterator[_Function]:
    """mlir-opt closes a definition at the indentation that opened it."""
    module, module_end = None, 0
    for found in _DEFINITION.finditer(text):
        indent, op, symbol = found.groups()
        end = text.find(f"\n{indent}}}", found.start()) + len(indent) + 2
        if op == "gpu.module":
            module, module_end = unquote(symbol), end
        else:
            body = text[found.start() + len(indent) : end].replace(f"\n{indent}", "\n")
            yield _Function(unquote(symbol), module if end < module_end else None, body)
