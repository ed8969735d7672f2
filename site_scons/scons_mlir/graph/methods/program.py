"""MlirProgram: a model, through a pipeline, to an executable for each target."""

from collections.abc import Sequence
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.graph import aliases
from scons_mlir.graph.commands.build_record import add_record
from scons_mlir.graph.commands.package import add_package, is_packaged, objects_to_link
from scons_mlir.graph.commands.report import add_report
from scons_mlir.graph.lowering.built import Built
from scons_mlir.graph.lowering.lowered import lower
from scons_mlir.graph.lowering.native import link_executable
from scons_mlir.graph.lowering.pairing import PROGRAM_PAIR, link_paired
from scons_mlir.graph.methods import library
from scons_mlir.graph.rules.rule import file_node
from scons_mlir.system.declarations import DeclarationError, passing_options_to


@passing_options_to(lower)
def mlir_program(
    env: Any,
    name: str,
    source: Any,
    *,
    main: Any = (),
    weights: Sequence[int] = (),
    sample_input: str | None = None,
    **options: Any,
) -> list[Any]:
    """Returns the executables."""
    if not isinstance(sample_input, str | None):
        raise DeclarationError(f"sample_input= must be a string, not {sample_input!r}")
    mains = [file_node(env, item) for item in env.Flatten([main])]
    executables = []
    for model in lower(env, name, source, weights, bool(mains), **options):
        build, checkpoint = model.layout, model.checkpoint
        path, device = build.folder / name, build.target.device
        objects = [
            *objects_to_link(env, build, is_packaged(name, build)),
            *model.identity_objects(),
        ]
        executable, *beside = link_executable(env, path, objects, mains, device)
        if checkpoint:
            beside.append(link_paired(env, model.identity, checkpoint, PROGRAM_PAIR))
        emulator = build.emulator() if aliases.wants_emulator(build.target, model.emulate) else []
        env.Requires(executable, [*beside, *emulator])
        aliases.add_run(env, executable, emulator, [] if mains else ["--random"], sample_input)
        built = Built(name, build, executable, beside, checkpoint)
        add_package(
            env, built, add_record(env, built), library.files_to_package(env, model, bool(mains))
        )
        add_report(env, built, sample_input)
        library.add_commands(env, model, executable)
        if "check" in COMMAND_LINE_TARGETS:
            from scons_mlir.graph.commands.check import add_check  # it imports NumPy

            add_check(env, built, emulator, model.for_model)
        if {"bench", "tune"} & {*COMMAND_LINE_TARGETS}:
            from scons_mlir.graph.commands.workbench import add_workbench

            add_workbench(env, built)
        executables.append(executable)
    return executables
