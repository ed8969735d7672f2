"""The build graph. This is the only package that imports SCons."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from SCons.Script import Exit, SetOption

from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.console import open_closed_streams
from scons_mlir.graph.lowering import checkpoint, export, usage
from scons_mlir.graph.methods import library, linking, models, program, steps
from scons_mlir.graph.rules import running
from scons_mlir.system.declarations import checking_arguments
from scons_mlir.toolchain.mirror import without_password

_METHODS: dict[str, Callable[..., Any]] = {
    "MlirProgram": program.mlir_program,
    "MlirLibrary": library.mlir_library,
    "MlirModule": library.mlir_module,
    "MlirStage": steps.mlir_stage,
    "MlirOpt": steps.mlir_opt,
    "MlirTranslate": steps.mlir_translate,
    "MlirObject": steps.mlir_object,
    "MlirClang": linking.mlir_clang,
    "MlirRuntime": linking.mlir_runtime,
    "MlirCheckpoint": checkpoint.mlir_checkpoint,
    "MlirExport": export.mlir_export,
    "MlirVariable": variables.mlir_variable,
    "MlirModels": models.mlir_models,
}


def add_methods(env: Any) -> None:
    SetOption("num_jobs", len(os.sched_getaffinity(0)))  # -j still wins
    open_closed_streams()
    running.hear_signals()
    usage.add_usage(env)
    linking.add_runtime_to_programs(env)
    for name, method in _METHODS.items():
        env.AddMethod(_reporting_errors(checking_arguments(name)(method)), name)


def _reporting_errors(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def reporting(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except UserError as error:
            print(f"error: {without_password(str(error))}", file=sys.stderr)
            Exit(2)

    return reporting
