"""What scons does beyond building: `run` and `test`."""

import contextlib
import importlib.util
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import SCons.Action
from SCons.Script import COMMAND_LINE_TARGETS

from scons_mlir.backends.target import PinnedDriver, Target
from scons_mlir.commands.machines.machine import OtherMachine
from scons_mlir.errors import UserError
from scons_mlir.graph import runner, variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import running
from scons_mlir.graph.rules.rule import say
from scons_mlir.graph.sample_input import input_for
from scons_mlir.system import processes

_RUNNING = {"run", "check"}
_NEED_A_PROGRAM = {*_RUNNING, "package", "report", "library", "module", "wheel", "bench", "tune"}
_one_at_a_time = threading.Lock()


def wants_emulator(
    target: Target, by_default: bool, *, will_run: bool = False, on_runner: bool = False
) -> bool:
    """`will_run` is for what runs even without `run` or `check`: here, unless `on_runner`."""
    choice = variables.choice("emulate", ["auto", "yes", "no"])
    if not target.emulator or choice == "no":
        return False
    if choice == "yes" or by_default:
        return True
    if isinstance(other := runner.machine(), OtherMachine) and (on_runner or not will_run):
        return runner.lacks_device(other, target.emulator)
    if isinstance(target.emulator, PinnedDriver):
        return target.emulator.is_needed()
    will_run |= bool(_RUNNING & {*COMMAND_LINE_TARGETS})
    return will_run and not _can_load(target.emulator.library)


def refuse_run(reason: str) -> None:
    for command in _NEED_A_PROGRAM & {*COMMAND_LINE_TARGETS}:
        raise UserError(f"nothing to {command}: {reason}")


def add_run(
    env: Any,
    executable: Any,
    emulator: Sequence[Any],
    default: list[str],
    sample_input: str | None = None,
) -> None:
    """`default` stands in for `args=`, and `sample_input` for a pipe or a redirection."""
    machine, program = runner.machine(), runner.program_at(executable.abspath, emulator)
    words = arguments() or default
    sample = None if "-" in words else sample_input  # that asks for standard input

    def run() -> int:
        announce_emulator(executable, emulator)
        try:
            with machine.command(program, words) as command, input_for(sample) as stdin:
                return _call(*command, program.folder, stdin)
        except (UserError, ConnectionError) as error:
            return report(error)

    step = always(env, f"run {executable.path}", [executable, *emulator], run, is_in_front=True)
    env.Alias("run", step)


def announce_emulator(executable: Any, emulator: Sequence[Any]) -> None:
    if emulator:
        title = emulator[0].attributes.title
        say(f"note: {executable.path} runs on {title}, not on a GPU", sys.stderr)


def report(error: object) -> int:
    """Returns the step's exit status."""
    if not processes.stopped.is_set():
        say(f"error: {error}", sys.stderr)
    return 1


def add_test(env: Any) -> None:
    # As in a build, site_scons can be imported. PYTHONPATH would reach what the tests start too.
    script = "import os, sys, pytest; sys.path += [os.path.abspath('site_scons')]; "
    command = [sys.executable, "-c", f"{script}sys.exit(pytest.main())", *arguments()]

    def test() -> int:
        if not importlib.util.find_spec("pytest"):
            raise UserError("pytest is not installed. In a checkout, `./sconsw test` installs it")
        return _call(command, dict(os.environ), project().root)

    always(env, "test", [], test, is_in_front=True)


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


def _call(
    command: Sequence[str],
    environment: dict[str, str],
    folder: Path,
    stdin: IO[bytes] | None = None,
) -> int:
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    status = processes.run_in_front(command, env=environment, cwd=folder, stdin=stdin)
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
