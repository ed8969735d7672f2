"""The stages that write C++, and the one that compiles it for the runtime."""

import dataclasses
import json
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir import ir
from scons_mlir.backends.host import features_of
from scons_mlir.backends.kokkos.emitter.expressions import Names, string
from scons_mlir.backends.kokkos.emitter.program import Item, Program, write_program
from scons_mlir.engine.cxx import Compile, identifier
from scons_mlir.errors import UserError
from scons_mlir.ir.types import bit_width, is_unsigned, signless
from scons_mlir.job import Job
from scons_mlir.passes.constants import SYMBOL

HERE = Path(__file__).parent
TEMPLATES = HERE / "templates"
SUPPORT = HERE / "support"
FOR_KERNELS = [SUPPORT / name for name in ("execution.h", "numbers.h", "exponentials.h")]

#: To the ops that the emitter knows.
TO_EMITTED = [
    "convert-complex-to-standard",
    "affine-expand-index-ops",
    "lower-affine",
    "canonicalize",
]

_PREAMBLE = """\
// Not every model uses each helper and each parameter.
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif
#ifdef __NVCC_DIAG_PRAGMA_SUPPORT__
#pragma nv_diag_suppress 177
#endif

"""
_MOST_AXES = 8  # of a View
_BYTES_IN_A_LINE = 4096
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
    char32_t class compl concept const consteval constexpr constinit const_cast continue co_await
    co_return co_yield decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires return
    short signed sizeof static static_assert static_cast struct switch template this thread_local
    throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while
    xor xor_eq"""
#: What the code in the model's namespace means something else by, and common macros.
_TAKEN = """
    Block Checkpoint Context Data ExecutionSpace Kokkos Layout Model Pool Space Stored View any_size
    bit_cast data std assert errno linux unix"""


def emit(job: Job) -> None:
    """From the kernels and the plan, to the whole program."""
    kernels = job.read(job.source)
    code, waiting = write_program(_read_plan(job, job.sources[1]), kernels)
    if waiting:
        names = ", ".join(f"@{name}" for name in waiting)
        job.notes.append(f"the host needs a tensor's element in {names}, and fences to read it")
    parts = [*(path.read_text() for path in FOR_KERNELS), _formatted(job, _hidden(code))]
    job.output.write_text(_PREAMBLE + "\n".join(parts))


@dataclass(frozen=True)
class CompileForRuntime:
    """From the program and the plan, to an object that has the device and Kokkos in it."""

    #: What `native` means on this machine, so that the cache tells machines apart.
    features: str

    def __call__(self, job: Job) -> None:
        program = Program(_read_plan(job, job.sources[1]))
        flags = ["-O3", "-march=native", "-fopenmp", "-fno-math-errno", "-DNDEBUG"]
        flags += ["-std=c++17", f"-iquote{job.source.parent}", f"-iquote{HERE}"]
        library = _core_library(job)
        with tempfile.TemporaryDirectory(dir=job.output.parent, prefix=job.output.name) as folder:
            source, compiled = Path(folder, "binding.cpp"), Path(folder, "binding.o")
            values = {"emitted": job.source.name, "features": features_of(job, "native")}
            source.write_text(_render("binding.cpp", program=program, **values))
            Compile(flags)(dataclasses.replace(job, sources=[source], output=compiled))
            own = _with_own_inline_functions(job, compiled)
            job.run("ld.lld", "--relocatable", own, library, "-o", job.output)


def _with_own_inline_functions(job: Job, compiled: Path) -> Path:
    """Or the runtime could get this CPU's std::string, and use it before checking the CPU."""
    own, names = compiled.with_name("own.o"), compiled.with_name("names")
    job.run("ld.lld", "--relocatable", "--force-group-allocation", compiled, "-o", own)
    listing = job.run("llvm-nm", "--defined-only", "--portability", own).decode()
    names.write_text("\n".join(re.findall(r"^(\S+) W ", listing, re.MULTILINE)))
    job.run("llvm-objcopy", f"--localize-symbols={names}", own)
    return own


@dataclass(frozen=True)
class WriteHeader:
    """From the plan."""

    name: str

    def __call__(self, job: Job) -> None:
        described = _describe(self.name, Program(_read_plan(job, job.source)), job)
        job.output.write_text(_formatted(job, _render("model.hpp", **described)))


@dataclass(frozen=True)
class WriteSource:
    """From the program, the plan, the object that has the large constants, and any identity."""

    name: str

    def __call__(self, job: Job) -> None:
        emitted, plan, constants, *others = job.sources
        identity = json.loads(others[0].read_bytes()) if others else {}
        described = _describe(self.name, Program(_read_plan(job, plan)), job)
        listing = job.run("llvm-nm", "--portability", constants).decode()
        offsets = {s: int(at, 16) for s, at in re.findall(rf"({SYMBOL}\d+) \w (\w+)", listing)}
        support = ["arguments.h", *["checkpoint.h"] * described["weights"]]
        parts = [
            f'// Written by scons-mlir.\n#include "{described["name"]}.hpp"\n',
            emitted.read_text(encoding="utf-8"),
            *((SUPPORT / name).read_text() for name in support),
            _formatted(job, _render("model.cpp", offsets=offsets, identity=identity, **described)),
        ]
        with job.output.open("w", encoding="utf-8") as file:
            file.write("\n".join(parts))
            if offsets:
                data = job.run("llvm-objcopy", "--output-target=binary", constants, "-")
                file.write(
                    f"\nconst char scons_mlir::{described['namespace']}::large_constants[] ="
                )
                for start in range(0, len(data), _BYTES_IN_A_LINE):
                    file.write("\n" + string(data[start : start + _BYTES_IN_A_LINE]))
                file.write(";\n")


def _describe(name: str, program: Program, job: Job) -> dict[str, Any]:
    def fresh() -> Names:
        names = Names()
        names.taken |= {*_KEYWORDS.split(), *_TAKEN.split()}
        return names

    methods, names = [], fresh()
    for entry in (entry for entry in program.entries if not entry.is_setup):
        if all(item.shaped.rank <= _MOST_AXES for item in entry.inputs + entry.outputs):
            methods.append((entry, names.like(identifier(entry.op.symbol))))
        else:
            job.notes.append(
                f"Model lacks @{entry.op.symbol}: a View has at most {_MOST_AXES} axes"
            )
    return {
        "name": identifier(name),
        "namespace": fresh().like(identifier(name)),
        "program": program,
        "methods": methods,
        "weights": any(item.role == "weight" for item in program.stored),
        "lasting": program.used_by_entries(),
    }


def _read_plan(job: Job, plan: Path) -> ir.Module:
    return job.read(plan, TO_EMITTED)


def _core_library(job: Job) -> Path:
    prefix = job.toolchains["kokkos"].install()
    for library in sorted(prefix.glob("lib*/**/libkokkoscore.a")):
        return library
    raise UserError(
        f"{prefix} has no libkokkoscore.a. Install Kokkos with BUILD_SHARED_LIBS=OFF, or build the "
        "model's source and header in your own CMake project."
    )


def _hidden(code: str) -> str:
    return f"namespace {{\n\n{code}\n}} // namespace\n"


def _formatted(job: Job, code: str) -> str:
    style = "--style={BasedOnStyle: LLVM, ColumnLimit: 100, BreakStringLiterals: false}"
    return job.run("clang-format", style, stdin=code.encode()).decode()


def _render(template: str, /, **values: Any) -> str:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"cxx": string, "public_type": _public_type, "stored_type": _stored_type}
    templates.filters["json_text"] = lambda v: v if isinstance(v, str) else json.dumps(v)
    return templates.get_template(f"{template}.jinja").render(**values)


def _public_type(item: Item) -> str:
    return {"Index": "int64_t", "Half": "uint16_t", "BFloat16": "uint16_t"}.get(
        item.type, item.type
    )


def _stored_type(item: Item) -> str:
    """As a safetensors file has it."""
    element = item.shaped.element
    named = {"i1": "BOOL", "index": "I64", "complex<f32>": "C64"}
    plain = f"U{bit_width(element)}" if is_unsigned(element) else signless(element).upper()
    dtype = named.get(element, plain)
    return "x".join([*map(str, item.shaped.sizes), dtype])
