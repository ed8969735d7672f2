"""What the user reads when a stage fails."""

import contextlib
import shlex
import subprocess
import sys
import textwrap
import traceback
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.errors import NO_ROOM, UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.missing_passes import advise_on_missing_pass
from scons_mlir.job import ToolFailure, kept_after_failure
from scons_mlir.stage import Stage
from scons_mlir.system.files import replacing
from scons_mlir.system.shipped import PACKAGE, is_library_file

_WHAT_THEY_TAKE = (
    "A function= takes a Job, and a rewrite in passes= takes a Module. "
    "A pattern, which takes a Builder and an op, needs @rewrite."
)


def describe_failure(
    stage: Stage, target: Path, inputs: Sequence[Path], error: BaseException
) -> str | None:
    """None for a bug of ours, which deserves its traceback."""
    heading = f"error: stage '{stage.name}' failed" + (f" on {inputs[0]}" if inputs else "")
    if isinstance(error, ToolFailure):
        heading += f" (toolchain {error.toolchain.name}, {error.toolchain.description})"
        lines = [str(error), advise_on_missing_pass(error) or _leave_reproducer(error, target)]
    elif isinstance(error, UserError):
        lines = [str(error)]
    elif isinstance(error, OSError) and error.errno in NO_ROOM:
        _hush_full_disk()
        lines = [f"{error.strerror}. Make room for {project().short(target)} and build again."]
    elif places := _users_lines(error):
        lines = [*places, "".join(traceback.format_exception_only(error)).strip()]
    elif isinstance(error, OSError):
        lines = [str(error)]
    elif isinstance(error, TypeError) and _is_a_misfit(error):
        lines = [str(error), _WHAT_THEY_TAKE]
    elif cause := _users_doing(stage, error):
        lines = [cause, "".join(traceback.format_exception_only(error)).strip()]
    else:
        return None
    for path in inputs:
        rule = project().rules.get(project().root / path)
        if rule and rule.override:
            lines.append(f"{path} is a copy: make changes in {project().short(rule.override.copy)}")
    body = "\n".join(filter(None, lines))
    return f"{heading}\n{textwrap.indent(body, '  ')}"


def _hush_full_disk() -> None:
    """SCons will fail to save its own database too, and would follow our message with a trace."""
    report, no_room = sys.unraisablehook, NO_ROOM  # globals are gone by then

    def hook(ignored: "sys.UnraisableHookArgs") -> None:
        if getattr(ignored.exc_value, "errno", None) not in no_room:
            report(ignored)

    sys.unraisablehook = hook


def _users_lines(error: BaseException) -> list[str]:
    lines = []
    for frame in traceback.extract_tb(error.__traceback__):
        file = Path(frame.filename)
        if not file.is_relative_to(PACKAGE) and not is_library_file(frame.filename):
            lines.append(f"{project().short(file)}:{frame.lineno}: in {frame.name}: {frame.line}")
    return lines[-10:]


def _users_doing(stage: Stage, error: BaseException) -> str | None:
    """The stage's code may be at fault with no line of its own in the traceback."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if Path(frame.filename).is_relative_to(PACKAGE)]
    if stage.function and ours[-1].name == "perform":
        return "its function=, which is given a Job, raised:"
    is_printing = any(frame.filename.endswith("/ir/writer.py") for frame in ours)
    if is_printing and any(frame.name == "run_steps" for frame in ours):
        return "a rewrite in passes= left something in the module that is not a well-formed Op:"
    return None


def _is_a_misfit(error: TypeError) -> bool:
    """Whether the stage's function could not even be called."""
    return traceback.extract_tb(error.__traceback__)[-1].name in ("perform", "run_steps")


def _leave_reproducer(failure: ToolFailure, target: Path) -> str:
    """Runs the passes again, for MLIR to save the one that fails with the IR that it was given."""
    call = failure.call
    if failure.hit_limit or call.program.name != "mlir-opt":
        return ""
    # The pass that runs a script fails in another way without the pass that has loaded it.
    loads_script = any("transform-preload-library" in word for word in call.arguments)
    reproducer = kept_after_failure(project().short(target))[1]
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        reproducer.unlink(missing_ok=True)
        with replacing(reproducer) as partial:  # it fails too where no pass was reached
            local = {"--mlir-disable-threading", "--mlir-pass-pipeline-local-reproducer"}
            scope = [] if loads_script else sorted(local.difference(call.arguments))
            call.run(*scope, f"--mlir-pass-pipeline-crash-reproducer={partial}")
        plugins = [word for word in call.arguments if word.startswith(("--load-", "--allow-unreg"))]
        tool = failure.rerun[: failure.rerun.index(" -- ")]  # with the toolchains that it needs
        command = shlex.join(["mlir-opt", *plugins, "--run-reproducer", str(reproducer)])
        return f"{'reproducer' if loads_script else 'only the failing pass'}: {tool} -- {command}"
    return ""
