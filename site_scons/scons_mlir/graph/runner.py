"""`runner=`: the machine that programs run on."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS, GetLaunchDir, GetOption

from scons_mlir.backends.target import Emulator, PinnedDriver
from scons_mlir.commands.machines.machine import Machine, OtherMachine, Program
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.project import project

_COMMANDS = {"run", "check", "bench", "tune"}


@functools.cache
def machine() -> Machine:
    text = (variables.given("runner") or "").strip()
    if not text or not _COMMANDS & {*COMMAND_LINE_TARGETS}:
        return Machine()
    if text.startswith("ssh://"):
        from scons_mlir.commands.machines.ssh import OverSsh

        return OverSsh(text, project().root, project().digests)
    from scons_mlir.commands.machines.prefix import Prefixed

    return Prefixed(text, Path(GetLaunchDir()), project().build)


def program_at(path: Path | str, emulator: Sequence[Any] = ()) -> Program:
    stand_in = Path(emulator[0].abspath) if emulator else None
    return Program(Path(path), Path(GetLaunchDir()), stand_in)


def lacks_device(other: OtherMachine, emulator: Emulator | PinnedDriver) -> bool:
    if any(map(GetOption, ("clean", "help", "no_exec", "question"))):
        return False  # nothing will run, so there is no need to log in or to queue
    files = emulator.device_files if isinstance(emulator, PinnedDriver) else ()
    try:
        return not _has_device(other, emulator.library, *files)
    except ConnectionError as error:
        raise UserError(error) from None


@functools.cache
def _has_device(other: OtherMachine, library: str, *device_files: str) -> bool:
    return other.has_device(library, device_files)
