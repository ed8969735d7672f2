"""The command line of mlir-opt. Every stage is signed with this file."""

from collections.abc import Sequence

from scons_mlir.stage import Transform


def opt_arguments(passes: Sequence[str | Transform], generic: bool) -> list[str]:
    arguments = ["--mlir-print-op-on-diagnostic=false"]
    if passes:
        arguments.append(f"--pass-pipeline=builtin.module({','.join(map(_spell, passes))})")
    if generic:
        arguments.append("--mlir-print-op-generic")
    return arguments


def _spell(step: str | Transform) -> str:
    if isinstance(step, str):
        return step
    return (
        f'transform-preload-library{{transform-library-paths="{step.path}"}},transform-interpreter'
    )
