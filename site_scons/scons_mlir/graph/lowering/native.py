"""Rules for C++: the runtime that all models share, a user's main, and the link."""

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Defaults
import SCons.Environment
import SCons.Scanner.C
import SCons.Scanner.Prog

from scons_mlir.backends.target import Emulator, Native, PinnedDriver, Target
from scons_mlir.engine.cxx import COLD, RUNTIME, Compile, CopyLibrary, Link
from scons_mlir.engine.unicode_tables import write_tables
from scons_mlir.errors import UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.stage import Stage


def _part(name: str, stems: str, unit: str = "", flags: Sequence[str] = COLD) -> Native:
    sources = [RUNTIME / f"{stem}.cpp" for stem in stems.split()]
    return Native(name, sources, flags=flags, unit=unit, precompiled=True)


#: A program links a unit whole, so each has what is used together.
_CORE = [
    _part("core", "c_interface command_line device_defaults mapped_file timing turn"),
    _part("core", "array contiguous json memory memref", flags=()),
    _part("core", "matrix_market npy results sparse", unit="files", flags=()),
    _part(
        "core",
        "bus_errors checkpoint faults identity own_folder program replays touches weight_file",
        unit="program",
    ),
]
_LIBRARY = _part("library", "library/library")
_RUNNER = _part("runner", "runner/run runner/runner", unit="runner", flags=())
_MAIN = _part("runner", "runner/main")
_TEXT = Native(
    "text",
    sorted(RUNTIME.glob("text/*.cpp")),
    libraries=["libpcre2-8.a"],
    unit="text",
    precompiled=True,
)
_STANDALONE = Native("standalone", [RUNTIME / "standalone/standalone.cpp"])
#: No other is offered, as the linker would take it for any template that it happens to hold.
_STANDALONE_CORE = ("array", "device_defaults", "memory", "memref")
#: What upstream's lowerings and our public rewrites call.
_CALLED = ["mgpu*", "memrefCopy", "_mlir_memref_to_llvm_*", "*sconsMlirConstant"]
_OUR_FLAGS = ("-Wall", "-Werror", "-DNDEBUG")
_LINKED_AS_IS = (".o", ".a")


def link_executable(
    env: Any,
    path: Path,
    objects: Sequence[Any],
    main: Sequence[Any],
    device: Native,
    default_main: Native = _MAIN,
) -> list[Any]:
    """The executable, then the libraries that go beside it."""
    if main:
        required = [_compile_main(env, source, path.parent, n) for n, source in enumerate(main)]
        required.append(_unicode_tables(env))
    else:
        required = _objects(env, default_main)
    parts = [_RUNNER, *_CORE, device, *([_TEXT] if main else [])]
    flags = _link_flags(env) if main else []
    if not any(flag.startswith("-g") for flag in flags):
        flags.append("-Wl,--strip-debug")  # libstdc++ brings 11 MB of it
    stock = [
        add_rule(env, stage, path.with_name(name), []) for name, stage in device.copied.items()
    ]
    flags += device.link_flags
    required += [*objects, *stock]
    return [*_link(env, path, required, parts, flags, watch=bool(main)), *stock]


def link_library(
    env: Any, path: Path, objects: Sequence[Any], device: Native, extra: Sequence[str] = ()
) -> list[Any]:
    """The same for a library, which shows only what its first object defines."""
    from scons_mlir.commands.library.link import LinkShared, LinkStatic

    if device.copied:
        raise UserError("cuda_runtime= is for executables: that library ignores most errors")
    required = [*objects, *_objects(env, _LIBRARY)]
    if path.suffix == ".a":
        return _link(env, path, required, [*_CORE, device], [], kind=LinkStatic)
    flags = ["-shared", f"-Wl,-soname,{path.name}", "-Wl,-z,defs", "-Wl,--strip-debug"]
    flags += ["-Wl,-z,nodelete", *extra]  # threads and signal handlers may outlive a dlclose
    return _link(env, path, required, [*_CORE, device], flags, kind=LinkShared)


def link_standalone_runtime(env: Any, path: Path, device: Native) -> Any:
    """For a program that calls no entry through the runtime."""
    from scons_mlir.commands.library.link import LinkStatic

    core = (node for part in _CORE for node in _objects(env, part))
    called = [node for node in core if Path(node.name).stem in _STANDALONE_CORE]
    objects = [*_objects(env, _STANDALONE), *called, *_objects(env, device)]
    stage = Stage("link", function=LinkStatic(len(objects), exports=_CALLED))
    return add_rule(env, stage, path, objects)


def compile_ours(env: Any, source: Any) -> Any:
    """A generated source that includes no header of ours."""
    stage = Stage("compile", function=Compile(_OUR_FLAGS))
    return add_rule(env, stage, Path(source.abspath).with_suffix(".o"), [source])


def add_emulator(env: Any, folder: Path, target: Target) -> list[Any]:
    emulator = target.emulator
    assert emulator
    if isinstance(emulator, PinnedDriver):
        from scons_mlir.graph.lowering.driver import locate_driver

        nodes = [locate_driver(env, folder / "emulator", emulator)]
    else:
        nodes = _link_emulator(env, folder / "emulator", emulator)
    nodes[0].attributes.title = emulator.title
    return nodes


def _unicode_tables(env: Any) -> Any:
    """The linker drops them from a program that has no tokenizer."""
    stage = Stage("tables", function=write_tables, toolchain=None)
    return compile_ours(env, add_rule(env, stage, project().build / "runtime/text/unicode.cpp", []))


def _link_emulator(env: Any, folder: Path, emulator: Emulator) -> list[Any]:
    objects = [node for part in emulator.parts for node in _objects(env, part)]
    # With a soname, one that is loaded by its path would pass for the driver in all the process.
    flags = ["-shared", "-Wl,--exclude-libs,ALL", "-Wl,-z,defs", "-Wl,-Bsymbolic"]
    libraries = [name for part in emulator.parts for name in part.libraries]
    needs = sorted({name for part in emulator.parts for name in part.needs})
    link = Link(len(objects), libraries, [*flags, "-Wl,--strip-debug"])
    return [
        add_rule(env, Stage("link", function=link, needs=needs), folder / emulator.library, objects)
    ]


def _link(
    env: Any,
    path: Path,
    required: Sequence[Any],
    parts: Sequence[Native],
    flags: Sequence[str],
    kind: type[Link] = Link,
    watch: bool = False,
) -> list[Any]:
    optional = [node for part in parts for node in _objects(env, part)]
    libraries = [name for part in parts for name in part.libraries]
    named = [project().root / flag for flag in flags if (project().root / flag).is_file()]
    stage = Stage("link", function=kind(len(required), libraries, flags), files=named)
    if folders := _values(flags, "-L"):  # these may come from LINKFLAGS, which SCons does not scan
        env = env.Clone(LIBPATH=_nodes(env, folders))
        env.Append(LIBS=_values(flags, "-l"))
    scanner = SCons.Scanner.Prog.ProgramScanner()
    linked = add_rule(env, stage, path, [*required, *optional], watch=watch, target_scanner=scanner)
    beside = [
        add_rule(env, Stage("copy", function=CopyLibrary(name)), path.with_name(name), [])
        for name in libraries
        if ".so" in name
    ]
    return [linked, *beside]


def _objects(env: Any, part: Native) -> list[Any]:
    headers = _headers(*sorted({source.parent for source in part.sources}))
    compile = Compile((*_OUR_FLAGS, *part.flags), part.precompiled)
    stage = Stage("compile", function=compile, needs=part.needs, files=[*headers, *part.included])
    folder = project().build / "runtime" / part.name
    if all(source.is_relative_to(RUNTIME) for source in part.sources):
        env = _without_scanners()  # they include only those headers
    if part.unit:
        return [add_rule(env, stage, folder / f"{part.unit}.o", part.sources)]
    return [add_rule(env, stage, folder / f"{source.stem}.o", [source]) for source in part.sources]


@functools.cache
def _without_scanners() -> Any:
    return SCons.Environment.Environment(tools=[], SCANNERS=[])


def _headers(*folders: Path) -> list[Path]:
    """The runtime's public ones, and those in these folders."""
    return [h for folder in (RUNTIME / "include/scons_mlir", *folders) for h in _headers_in(folder)]


@functools.cache
def _headers_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.h"))


def _compile_main(env: Any, source: Any, folder: Path, position: int) -> Any:
    if source.suffix in _LINKED_AS_IS:
        return source
    flags = [f"-I{path}" for path in _folders(env, "CPPPATH")]
    flags += [f"-D{define}" for define in SCons.Defaults.processDefines(env.get("CPPDEFINES", []))]
    flags += _words(
        env, "$CPPFLAGS $CCFLAGS " + ("$CFLAGS" if source.suffix == ".c" else "$CXXFLAGS")
    )
    function = Compile(flags, name=source.name)
    forced = [project().root / name for name in _values(flags, "-include", "-imacros")]
    files = [*_headers(), *filter(Path.exists, forced)]
    stage = Stage("compile", function=function, files=files)
    env = env.Clone(CPPPATH=_nodes(env, _values(flags, "-I", "-isystem", "-iquote", "-idirafter")))
    target = folder / "main" / f"{position}-{Path(source.name).stem}.o"
    scanner = SCons.Scanner.C.CScanner()  # so that generated headers are made first
    return add_rule(env, stage, target, [source], watch=True, source_scanner=scanner)


def _link_flags(env: Any) -> list[str]:
    flags = [*_words(env, "$LINKFLAGS"), *(f"-L{path}" for path in _folders(env, "LIBPATH"))]
    for library in env.Flatten([env.get("LIBS", [])]):
        flags.append(f"-l{env.subst(library)}" if isinstance(library, str) else library.path)
    return flags


def _values(flags: Sequence[str], *options: str) -> list[str]:
    """What follows these options, in the same word or in the next."""
    return [
        flag.removeprefix(option) or following
        for flag, following in itertools.pairwise([*flags, ""])
        for option in options
        if flag.startswith(option)
    ]


def _nodes(env: Any, folders: Sequence[str]) -> list[Any]:
    """Tools run in the project's root, so that is where a flag's path starts."""
    return [env.fs.Dir(str(project().root / folder)) for folder in folders]


def _folders(env: Any, variable: str) -> list[str]:
    folders = (env.Dir(folder).srcnode() for folder in env.Flatten([env.get(variable, [])]))
    return [project().name_of(Path(folder.abspath)) for folder in folders]


def _words(env: Any, text: str) -> list[str]:
    return [str(word) for line in env.subst_list(text) for word in line]
