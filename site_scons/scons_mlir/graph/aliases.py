"""What scons does beyond building: `run` and `test`."""

import contextlib
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import SCons.Action
from SCons.Script import COMMAND_LINE_TARGETS, GetLaunchDir

from scons_mlir.backends.target import PinnedDriver, Target
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import running
from scons_mlir.graph.rules.rule import say
from scons_mlir.system import processes

_RUNNING = {"run", "check"}
_NEED_A_PROGRAM = {*_RUNNING, "package", "report", "library", "module", "wheel", "bench", "tune"}
_one_at_a_time = threading.Lock()


def wants_emulator(target: Target, by_default: bool, *, will_run: bool = False) -> bool:
    choice = variables.choice("emulate", ["auto", "yes", "no"])
    if not target.emulator or choice == "no":
        return False
    if choice == "yes" or by_default:
        return True
    if isinstance(target.emulator, PinnedDriver):
        return target.emulator.is_needed()
    will_run |= bool(_RUNNING & {*COMMAND_LINE_TARGETS})
    return will_run and not _can_load(target.emulator.library)


def refuse_run(reason: str) -> None:
    for command in _NEED_A_PROGRAM & {*COMMAND_LINE_TARGETS}:
        raise UserError(f"nothing to {command}: {reason}")


def add_run(env: Any, executable: Any, emulator: Sequence[Any], default: list[str]) -> None:
    command = [executable.abspath, *(arguments() or default)]

    def run() -> int:
        announce_emulator(executable, emulator)
        return _call(command, environment_for(emulator), Path(GetLaunchDir()))

    step = always(env, f"run {executable.path}", [executable, *emulator], run, is_in_front=True)
    env.Alias("run", step)


def announce_emulator(executable: Any, emulator: Sequence[Any]) -> None:
    if emulator:
        title = emulator[0].attributes.title
        say(f"note: {executable.path} runs on {title}, not on a GPU", sys.stderr)


def environment_for(emulator: Sequence[Any]) -> dict[str, str]:
    if not emulator:
        return dict(os.environ)
    folders = [emulator[0].dir.abspath, os.environ.get("LD_LIBRARY_PATH")]
    return os.environ | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def add_test(env: Any) -> None:
    # As in a build, site_scons can be imported. PYTHONPATH would reach what the tests start too.
    script = "import os, sys, pytest; sys.path += [os.path.abspath('site_scons')]; "
    command = [sys.executable, "-c", f"{script}sys.exit(pytest.main())", *arguments()]
    always(
        env, "test", [], lambda: _call(command, dict(os.environ), project().root), is_in_front=True
    )


def always(
    env: Any, name: str, needs: Sequence[Any], work: Callable[[], int], is_in_front: bool = False
) -> Any:
    def action(target: Any, source: Any, env: Any) -> int:
        with _one_at_a_time, running.step(name, is_in_front):
            return work()

    announced = SCons.Action.Action(action, strfunction=lambda *_: name)
    announced.get_presig = lambda *_, **__: b""
    (alias,) = env.Alias(name.replace("$", "$$"), [], announced)
    env.Requires(alias, list(needs))
    return env.AlwaysBuild(alias)


def arguments() -> list[str]:
    try:
        return shlex.split(variables.given("args") or "")
    except ValueError as error:
        raise UserError(f"args= cannot be split into words: {str(error).lower()}") from None


def _call(command: Sequence[str], environment: dict[str, str], folder: Path) -> int:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    status = processes.run_in_front(command, env=environment, cwd=folder)
    if status == -signal.SIGINT:  # this process is about to hear of it too
        processes.stopped.wait(1)
    if status < 0 and not processes.stopped.is_set():
        say(f"error: {command[0]} died: {signal.strsignal(-status)}", sys.stderr)
    return abs(status)


def _can_load(library: str) -> bool:
    import ctypes

    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
