"""Programs of single steps: MlirClang, and our runtime for those and for env.Program."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Scanner.C

from scons_mlir import backends
from scons_mlir.backends.target import Target
from scons_mlir.engine.cxx import CopyLibrary
from scons_mlir.errors import UserError
from scons_mlir.graph import aliases
from scons_mlir.graph.lowering.native import add_emulator, link_standalone_runtime
from scons_mlir.graph.lowering.pipelines import runner_utilities
from scons_mlir.graph.methods.steps import add_step, gpu_of, words_in
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.stage import Stage

_STOCK_RUNTIME = "mlir_cuda_runtime"


def mlir_runtime(env: Any, target: str) -> list[Any]:
    """A static library with what upstream's lowerings call, to list after a program's objects."""
    found = backends.find_target(target)
    if not found.host_device:
        raise UserError(f"MlirRuntime takes cpu or an NVIDIA target, not {found.name}")
    path = _folder(found) / "libscons_mlir.a"
    library = link_standalone_runtime(env, path, found.host_device)
    library.attributes.runtime_of = found
    return [library]


def mlir_clang(
    env: Any, target: Any, source: Any, arguments: str | Sequence[str] = (), tool: str = "clang"
) -> list[Any]:
    """One run of the pinned clang or clang++, which compiles or links."""
    from scons_mlir.engine.clang import Clang

    sources = [file_node(env, item) for item in env.Flatten([source])]
    clang = Clang(tool, words_in(env, arguments), [node.name for node in sources])
    beside = []
    if clang.links:
        if not _runtime_in(sources):
            gpu = gpu_of(sources) or ("sm_80" if clang.names_library(_STOCK_RUNTIME) else None)
            sources += mlir_runtime(env, gpu) if gpu else []
        if clang.names_library("mlir_runner_utils", "mlir_c_runner_utils", "mlir_float16_utils"):
            beside += runner_utilities()
        beside += ["libomp.so"] if clang.uses_openmp else []
        clang = dataclasses.replace(clang, libraries=beside)
    stage = Stage("clang", function=clang)
    scanner = SCons.Scanner.C.CScanner()  # so that generated headers are made first
    (node,) = add_step(env, target, sources, stage, watch=True, source_scanner=scanner)
    for name in beside:
        path = Path(node.abspath).with_name(name)
        env.Requires(node, add_rule(env, Stage("copy", function=CopyLibrary(name)), path, []))
    if clang.links and "-shared" not in clang.arguments:
        _add_run(env, node, _runtime_in(sources))
    return [node]


def add_runtime_to_programs(env: Any) -> None:
    env.AppendUnique(PROGEMITTER=[_with_runtime])


def _with_runtime(target: list[Any], source: list[Any], env: Any) -> tuple[list[Any], list[Any]]:
    """SCons calls it for each env.Program."""
    if (gpu := gpu_of(source)) and not _runtime_in(source):
        linked = " ".join([*map(str, source), env.subst("$LIBS $LINKFLAGS")])
        source = source if _STOCK_RUNTIME in linked else [*source, *mlir_runtime(env, gpu)]
    if runtime := _runtime_in(source):
        _add_run(env, target[0], runtime)
    return target, source


def _runtime_in(sources: Sequence[Any]) -> Target | None:
    return next(filter(None, (getattr(n.attributes, "runtime_of", None) for n in sources)), None)


def _add_run(env: Any, program: Any, target: Target | None) -> None:
    emulator = []
    if target and aliases.wants_emulator(target, by_default=False):
        emulator = add_emulator(env, _folder(target), target)
        env.Requires(program, emulator)
    aliases.add_run(env, program, emulator, [])


def _folder(target: Target) -> Path:
    return project().build / "runtime" / target.name
