"""The watched form of each kernel, which calls watch.cpp before it touches memory.

It is made after LLVM has optimised the kernel for the GPU. Only then have neighbouring loads been
merged and repeated ones dropped, so only then do the counts describe what a GPU would do.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scons_mlir.backends.cuda.emulator.flow import order_blocks
from scons_mlir.backends.cuda.emulator.layout import WIDEST_ACCESS, size_of
from scons_mlir.ir.syntax import split

if TYPE_CHECKING:
    from scons_mlir.job import Job

#: What gpu-module-to-binary runs, then the passes of the NVPTX back end that change accesses.
_PASSES = (
    "default<O3>,function(infer-address-spaces,separate-const-offset-from-gep,slsr,gvn,"
    "nary-reassociate,early-cse,scalarize-masked-mem-intrin,load-store-vectorizer,dce)"
)
_LOAD, _STORE, _ATOMIC = range(3)  # abi.h's `Access`

_NAME = r'(?:[\w.$-]+|"[^"]*")'
_LIBDEVICE = re.compile(r"^declare .* @__nv_\w+\(.*\)$", re.MULTILINE)
_FUNCTION = re.compile(r"^(define [^\n]*) \{\n(.*?)^\}$", re.MULTILINE | re.DOTALL)
_ANNOTATIONS = re.compile(r" #\d+|, ![\w.]+ !\d+|^  .*@llvm\.experimental\.noalias.*\n", re.M)
_ADDRESS_SPACES = re.compile(r'(c"[^"]*")| addrspace\(\d+\)|(addrspacecast)')
#: How kernels.py names shared variables: by offset and size.
_SHARED = re.compile(r"@\w+\.shared\.(\d+)\.(\d+)")
_VALUE = re.compile(rf"[%@]{_NAME}")
_DERIVATION = re.compile(rf"  (%{_NAME}) = (?:getelementptr|bitcast|freeze|phi|select) (.*)")
_INSTRUCTION = re.compile(rf"  (?:%{_NAME} = )?(load|store|atomicrmw|cmpxchg) (.*)")
_CALL = re.compile(r"call .*?@llvm\.(nvvm\.ldmatrix|nvvm\.cp\.async\.c[ag]|mem[cms])([\w.]*)\(")
_POINTER = re.compile(rf"(?:getelementptr|bitcast|inttoptr) .*\)|[%@]{_NAME}|null|undef|poison")
_TYPE = re.compile(r"(?:atomic |volatile )*(?:<(\d+) x (\w+)>|(\w+)|([\[{<%].*?)(?: %|$))")
_FLOATS = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}


@dataclass(frozen=True)
class _Access:
    kind: int
    pointer: str
    #: An integer operand, with its type.
    bytes: str
    width: int
    lanes: int = 32


#: Stands at the top of a loop, where the lanes wait for each other.
_TURN = _Access(_LOAD, "null", "i64 0", 1)


def watch_accesses(job: Job, text: str, capability: int) -> str:
    """From LLVM IR for the GPU to LLVM IR that can be appended to the host's."""
    # On a GPU these are inlined arithmetic, which holds no optimisation back.
    text = _LIBDEVICE.sub(r"\g<0> memory(none) nounwind willreturn speculatable", text)
    target = ["-mtriple=nvptx64-nvidia-cuda", f"-mcpu=sm_{capability}"]
    text = job.run("opt", *target, f"-passes={_PASSES}", "-S", stdin=text.encode()).decode()
    text = without_address_spaces(text)
    sites: list[str] = []
    functions = [_watch(header, body, sites) for header, body in _FUNCTION.findall(text)]
    kept = [
        _ANNOTATIONS.sub("", line) if line.startswith("declare") else line
        for line in text.splitlines()
        if line.startswith(("@", "%", "declare")) and not _SHARED.match(line)
    ]
    return "\n".join(
        [
            "@watchedShared = external hidden global i8",
            "declare hidden void @watchAccess(ptr, ptr, i64)",
            *kept,
            *sites,
            _SHARED.sub(r"getelementptr (i8, ptr @watchedShared, i64 \1)", "\n".join(functions)),
        ]
    )


def without_address_spaces(text: str) -> str:
    return _ADDRESS_SPACES.sub(lambda found: found[1] or ("bitcast" if found[2] else ""), text)


def _watch(header: str, body: str, sites: list[str]) -> str:
    """The function and, for a kernel, its entry. Appends a constant to `sites` for each site."""
    blocks = _read_blocks(_ANNOTATIONS.sub("", body))
    start = re.search(rf"@({_NAME})\(", header)
    assert start
    parameters, end = split(header, start.end() - 1)
    is_kernel = " ptx_kernel " in header
    origins = _trace_pointers(blocks, parameters if is_kernel else [])

    def call(access: _Access, is_in_loop: bool) -> str:
        numbers = [len(sites), access.kind, access.width, access.lanes, int(is_in_loop)]
        numbers += _origin(access.pointer, origins)
        name, size = f"site.{len(sites)}", access.bytes
        listed = ", ".join(f"i32 {number}" for number in numbers)
        sites.append(f"@{name} = private constant [{len(numbers)} x i32] [{listed}]")
        widening = ""
        if not size.startswith("i64"):
            widening, size = f"  %{name} = zext {size} to i64\n", f"i64 %{name}"
        return f"{widening}  call void @watchAccess(ptr @{name}, ptr {access.pointer}, {size})\n"

    successors = {
        label: re.findall(rf"label %({_NAME})", "".join(lines)) for label, lines in blocks.items()
    }
    order = order_blocks(successors)
    watched_loops: set[str] = set()
    for label, following in itertools.pairwise([*order, None]):
        assert label is not None
        lines, loops = blocks[label], order[label]
        for number, line in enumerate(lines):
            if calls := "".join(call(access, bool(loops)) for access in _accesses(line)):
                lines[number] = calls + line
                watched_loops.update(loops)
        for loop in reversed(loops):  # a turn ranks after all that is within its loop
            if loop in watched_loops and (following is None or loop not in order[following]):
                top = sum(" = phi " in line for line in blocks[loop])
                blocks[loop].insert(top, call(_TURN, True))

    header = re.sub(r"^define (internal )?(ptx_kernel )?", "define internal ", header[:end])
    text = "".join(f"{label}:\n" * bool(label) + "".join(lines) for label, lines in blocks.items())
    function = f"{header} noinline optnone {{\n{text}}}\n"  # it is optimised already
    return function + _entry(start[1], parameters) if is_kernel else function


def _read_blocks(body: str) -> dict[str, list[str]]:
    """The lines of each block, by its label. The first may have none."""
    parts = ["", *re.split(rf"^({_NAME}):.*\n", body, flags=re.MULTILINE)]
    return {
        label: text.splitlines(keepends=True)
        for label, text in zip(parts[::2], parts[1::2], strict=True)
        if text
    }


def _entry(name: str, parameters: list[str]) -> str:
    """abi.h's `Entry`."""
    types = [re.findall(r"^[<\[{].*[>\]}]|^\S+", parameter)[0] for parameter in parameters]
    loads = "".join(
        f"  %slot{n} = getelementptr ptr, ptr %all, i64 {n}\n"
        f"  %place{n} = load ptr, ptr %slot{n}\n"
        f"  %value{n} = load {type}, ptr %place{n}, align 1\n"
        for n, type in enumerate(types)
    )
    arguments = ", ".join(f"{type} %value{n}" for n, type in enumerate(types))
    entry = name.strip('"') + ".entry"
    return (
        f'define internal void @"{entry}"(ptr %all) noinline optnone {{\n'
        f"{loads}  call void @{name}({arguments})\n  ret void\n}}\n"
    )


def _trace_pointers(blocks: Mapping[str, list[str]], parameters: list[str]) -> dict[str, set[str]]:
    """For each pointer, what it may be derived from: a parameter's position, a global, or ''."""
    origins = {text.split()[-1]: {str(position)} for position, text in enumerate(parameters)}
    derived = {}
    for line in itertools.chain(*blocks.values()):
        if (step := _DERIVATION.match(line)) and "ptr" in step[2]:
            derived[step[1]], origins[step[1]] = _pointer_operands(line), set()
    is_growing = True
    while is_growing:
        is_growing = False
        for value, operands in derived.items():
            found = _origins_of(operands, origins)
            is_growing |= found != origins[value]
            origins[value] = found
    return origins


def _pointer_operands(line: str) -> list[str]:
    pattern = rf"\[ ([%@]{_NAME})" if " = phi " in line else rf"ptr ([%@]{_NAME})"
    return re.findall(pattern, line) + re.findall(rf"@{_NAME}", line)


def _origins_of(values: list[str], origins: Mapping[str, set[str]]) -> set[str]:
    return {
        origin
        for value in values
        for origin in origins.get(value, [value if value.startswith("@") else ""])
    }


def _origin(pointer: str, origins: Mapping[str, set[str]]) -> list[int]:
    """The last three fields of abi.h's `Site`."""
    found = _origins_of(_VALUE.findall(pointer), origins)
    only = found.pop() if len(found) == 1 else ""
    if shared := _SHARED.fullmatch(only):
        return [-1, int(shared[1]), int(shared[2])]
    return [int(only) if only.isdigit() else -1, -1, 0]


def _accesses(line: str) -> Iterator[_Access]:
    if instruction := _INSTRUCTION.match(line):
        name, (first, second, *rest) = instruction[1], split(f"({instruction[2]})")[0]
        kind = {"load": _LOAD, "store": _STORE}.get(name, _ATOMIC)
        value, pointer = (second, first) if kind == _ATOMIC else (first, second)
        alignment = int(rest[-1].removeprefix("align "))
        size, widest = _measure(value)
        yield _Access(kind, _pointer(pointer), size, min(alignment, widest, WIDEST_ACCESS))
    elif call := _CALL.search(line):
        operands, variant = split(line, call.end() - 1)[0], call[2].split(".")
        first = _pointer(operands[0])
        if call[1] == "nvvm.ldmatrix":
            yield _Access(_LOAD, first, "i64 16", 16, lanes=8 * int(variant[4][1:]))
        elif call[1].startswith("nvvm"):
            size = f"i64 {variant[3]}"
            read = f"i32 {operands[2].split()[-1]}" if operands[2:] else size
            yield _Access(_LOAD, _pointer(operands[1]), read, int(variant[3]))
            yield _Access(_STORE, first, size, int(variant[3]))
        else:
            size = "{0[0]} {0[1]}".format(re.findall(r"^(\w+).* (\S+)$", operands[2])[0])
            if call[1] != "mems":
                yield _Access(_LOAD, _pointer(operands[1]), size, _alignment(operands[1]))
            yield _Access(_STORE, first, size, _alignment(operands[0]))


def _pointer(operand: str) -> str:
    return str(_POINTER.findall(operand[operand.index("ptr ") :])[0])


def _alignment(operand: str) -> int:
    given = re.search(r"\balign (\d+)", operand)
    return min(int(given[1]), WIDEST_ACCESS) if given else 1


def _measure(operand: str) -> tuple[str, int]:
    """The bytes of a value's type, and the largest power of two within them."""
    count, element, scalar, aggregate = _TYPE.findall(operand)[0]
    if aggregate:
        return f"i64 ptrtoint (ptr getelementptr ({aggregate}, ptr null, i64 1) to i64)", 8
    name = element or scalar
    size = int(count or 1) * size_of(_FLOATS.get(name, name))
    if count and name in ("i1", "i2", "i4"):
        size = size_of(f"vector<{count}x{name}>")
    return f"i64 {size}", 1 << size.bit_length() - 1
