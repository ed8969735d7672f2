"""Lets the runtime call an object that the user's own stages made.

The entries' types come from the model, and the way to pass them from the chain's LLVM IR.
"""

import itertools
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from scons_mlir import ir
from scons_mlir.analysis.host import WEIGHT, argument_attributes, is_public
from scons_mlir.backends.reference import lowering
from scons_mlir.backends.reference.arguments import mark_arguments
from scons_mlir.backends.reference.wrappers import wrap_entries
from scons_mlir.errors import UserError
from scons_mlir.ir import Body, Builder, Module, Op, Shaped, Value
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import items
from scons_mlir.ir.types import is_memref, is_tensor, is_unranked
from scons_mlir.job import Job, ToolFailure
from scons_mlir.passes.pointers import POINTER, buffer_at, first_address, pack

_THEIRS = "chain."  # an entry may be called main
_CONTIGUOUS = "sconsMlirContiguous"
_MARK = "llvm.mlir.global external constant @sconsMlirOwnChain(1 : i8) : i8"
_DEFINITION = re.compile(r'^define ([^@\n]*) @"?([^"(\n]+)"?\((.*?)\)[^()\n]*\{$', re.M)
_BITCODE = b"BC\xc0\xde"
#: What LLVM calls the scalars whose names differ.
_SCALARS = {"index": "i64", "f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
#: The runtime's blocks stay visible to the device, and return to it when the next call starts.
_ALLOCATOR = {"malloc": "_mlir_memref_to_llvm_alloc", "free": "_mlir_memref_to_llvm_free"}


class _Convention(NamedTuple):
    bare_pointers: bool
    #: As after buffer-results-to-out-params.
    out_parameters: bool


@dataclass(frozen=True)
class Interface:
    """Its sources are the objects, then the LLVM IR of each, then files that may show the types."""

    objects: int
    weights: Sequence[int]
    #: The user's main calls the chain's own functions, and frees what they return.
    has_main: bool

    def __call__(self, job: Job) -> None:
        objects, code = (job.sources[n * self.objects :][: self.objects] for n in range(2))
        listed = job.run("llvm-nm", "--defined-only", "--extern-only", "-j", *objects)
        defined = set(listed.decode().split())
        module = Module.of([])
        try:
            if "sconsMlirCall" not in defined:
                entries = _entries(job, job.sources[2 * self.objects :], defined)
                module = self._callers(entries, "\n".join(_text(job, file) for file in code))
        except UserError as error:
            if not self.has_main:
                raise
            job.notes.append(f"only your main can call this model, and `check` cannot: {error}")
        self._link(job, objects, module, defined)

    def _callers(self, entries: list[Op], llvm_ir: str) -> Module:
        definitions = {name: (given, taken) for given, name, taken in _DEFINITION.findall(llvm_ir)}
        module = Module.of([declaration(_CONTIGUOUS, ["index"] * 3 + [POINTER], ["index"])])
        for entry in entries:
            convention = _convention(entry, definitions.get(entry.symbol))
            module.ops += _caller(entry, convention, self.weights)
        wrap_entries(module, self.weights)
        return module

    def _link(self, job: Job, objects: Sequence[Path], module: Module, defined: set[str]) -> None:
        called = [op.symbol for op in module.ops if op.symbol.startswith(_THEIRS)]
        names = {symbol.removeprefix(_THEIRS): symbol for symbol in called}
        twice = {op.symbol: f"{_THEIRS}{op.symbol}" for op in module.functions()}
        twice = {name: other for name, other in twice.items() if name in defined}
        Builder(module.ops).op(_MARK)
        llvm = job.opt(module, [*lowering.HOST, *lowering.FINISH])
        llvm = job.run("mlir-translate", *lowering.TRANSLATE.arguments, stdin=llvm)
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "ours.o"), Path(folder, "theirs.o")
            ours.write_bytes(job.run("llc", *lowering.LLC.arguments, stdin=llvm))
            job.run("ld.lld", "--relocatable", *objects, "-o", theirs)
            if self.has_main:
                _rename(job, ours, twice | {new: old for old, new in names.items()})
            else:
                undefined = job.run("llvm-nm", "--undefined-only", "-j", theirs).split()
                is_plain = not {b"aligned_alloc", b"realloc", b"calloc"} & {*undefined}
                _rename(job, theirs, twice | names | (_ALLOCATOR if is_plain else {}))
            job.run("ld.lld", "--relocatable", ours, theirs, "-o", job.output)


def _rename(job: Job, object: Path, names: dict[str, str]) -> None:
    job.run("llvm-objcopy", *(f"--redefine-sym={old}={new}" for old, new in names.items()), object)


def _text(job: Job, code: Path) -> str:
    content = code.read_bytes()
    if content.startswith(_BITCODE):
        content = job.run("opt", "-S", stdin=code)
    return content.decode(errors="replace")


def _entries(job: Job, files: Sequence[Path], defined: set[str]) -> list[Op]:
    options = ["--allow-unregistered-dialect", "--mlir-print-op-generic"]
    options += [
        "--mlir-elide-elementsattrs-if-larger=16",
        "--mlir-elide-resource-strings-if-larger=16",
    ]
    for file, toolchain in itertools.product(files, reversed(list(job.toolchains))):
        try:
            printed = job.run("mlir-opt", *options, stdin=file, toolchain=toolchain)
        except ToolFailure:
            continue
        module = ir.parse(printed.decode())
        mark_arguments(module)
        if entries := [f for f in module.functions() if is_public(f) and f.symbol in defined]:
            return entries
    raise UserError(
        "the model has no public func.func that the pipeline's object defines, so there is nothing "
        "to call. Keep the entry and its name through the stages, or give MlirProgram a main=."
    )


def _as_buffer(type: str) -> str:
    if is_unranked(type):
        raise UserError(
            f"an entry takes or returns {type}, which no file can hold. Give it a rank."
        )
    return f"memref<{Shaped.of(type).shape}>" if is_tensor(type) or is_memref(type) else type


def _as_input(type: str) -> str:
    """Code for a fixed layout ignores the strides that it is given."""
    plain = _as_buffer(type)
    if is_memref(type):
        theirs, ours = ((*each.strides, each.offset) for each in map(Shaped.of, (type, plain)))
        if any(one not in (None, other) for one, other in zip(theirs, ours, strict=True)):
            raise UserError(
                f"an entry takes {type}, but the runner's buffers are contiguous. Remove the "
                "layout, or give MlirProgram a main=."
            )
    return plain


def _convention(entry: Op, definition: tuple[str, str] | None) -> _Convention:
    """Upstream's default, unless the compiled function's type fits another."""
    if not definition:
        return _Convention(False, False)
    inputs, outputs = ([*map(_as_buffer, types)] for types in entry.signature)
    given, taken = definition[0], items(f"[{definition[1]}]")
    for out, bare in itertools.product((False, True), repeat=2):
        filled = [type for type in outputs if out and is_memref(type)]
        returned = [_result(type, bare) for type in outputs if type not in filled]
        result = rf"\{{ {', '.join(returned)} \}}" if len(returned) > 1 else "".join(returned)
        wanted = [f"{part}( .*)?" for type in inputs + filled for part in _parts(type, bare)]
        fits = len(wanted) == len(taken) and all(map(re.fullmatch, wanted, taken))
        if fits and re.fullmatch(rf"([^{{]* )?{result or 'void'}", given):
            return _Convention(bare, out)
    raise UserError(
        f"the stages have changed what @{entry.symbol} takes or returns, so the runner cannot call "
        "it. Leave out passes that do so, such as drop-equivalent-buffer-results, keep 64-bit "
        "indices, or give MlirProgram a main=."
    )


def _parts(type: str, bare: bool) -> list[str]:
    """Patterns of the LLVM parameters that it becomes."""
    if is_memref(type):
        return ["ptr"] if bare else ["ptr", "ptr", *["i64"] * (1 + 2 * Shaped.of(type).rank)]
    if integer := re.fullmatch(r"[su]?(i\d+)", type):
        return [integer[1]]
    return [_SCALARS.get(type, ".+")]


def _result(type: str, bare: bool) -> str:
    """A pattern of the LLVM type that it is returned as."""
    if bare or not is_memref(type):
        return _parts(type, bare)[0]
    rank = Shaped.of(type).rank
    return r"\{ ptr[^,]*, ptr[^,]*, i64" + rf", \[{rank} x i64\]" * (2 * bool(rank)) + r" \}"


def _caller(entry: Op, convention: _Convention, weights: Sequence[int]) -> list[Op]:
    """A function on contiguous memrefs, and a declaration of the chain's, which it calls."""
    inputs, outputs = entry.signature
    body = Body(*map(_as_input, inputs))
    passed = list(body.arguments)
    for position, given in enumerate(argument_attributes(entry)):
        if is_tensor(inputs[position]) and WEIGHT not in given and position not in weights:
            passed[position] = _copy(body, passed[position])  # bufferization may overwrite it
    types = list(map(_as_buffer, outputs))
    filled = {}
    if convention.out_parameters:
        filled = {n: body.allocate(type) for n, type in enumerate(types) if is_memref(type)}
    returned = [
        type if convention.bare_pointers else _with_any_layout(type)
        for position, type in enumerate(types)
        if position not in filled
    ]
    passed += filled.values()
    theirs = declaration(_THEIRS + entry.symbol, [value.type for value in passed], returned)
    if convention.bare_pointers:
        theirs.attributes["llvm.bareptr"] = None
    values = iter(body.call(theirs.symbol, *passed, types=returned).results)
    results = [filled.get(n) or _contiguous(body, next(values), t) for n, t in enumerate(types)]
    body.add(Op("func.return", results))
    caller = body.function(entry.symbol, argument_attributes(entry))
    caller.properties |= {key: text for key, text in entry.properties.items() if key == "res_attrs"}
    return [theirs, caller]


def _copy(build: Builder, buffer: Value) -> Value:
    copy = build.allocate(buffer.type, sizes=build.open_sizes(buffer))
    build.add(Op("memref.copy", [buffer, copy]))
    return copy


def _with_any_layout(type: str) -> str:
    if not is_memref(type):
        return type
    strides = ", ".join("?" * Shaped.of(type).rank)
    return f"{type[:-1]}, strided<[{strides}], offset: ?>>"


def _contiguous(build: Builder, result: Value, type: str) -> Value:
    if result.type == type:
        return result
    _, _, *extents = build.strided_metadata(result)
    numbers = map(build.constant, (result.shaped.width, result.shaped.rank))
    operands = first_address(build, result), *numbers, pack(build, [*map(build.as_i64, extents)])
    address = build.call(_CONTIGUOUS, *operands, types=["index"]).result
    return buffer_at(build, address, type, build.open_sizes(result))
