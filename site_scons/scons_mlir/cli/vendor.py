"""`scons-mlir toolchain vendor`: all that a machine without a network needs, in one folder."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import LIST_INTO, vendor_checkpoint
from scons_mlir.system import shipped
from scons_mlir.toolchain import Toolchain, Toolchains
from scons_mlir.toolchain.fetch import VENDORED, fetch_all
from scons_mlir.toolchain.offline import VENDOR, is_offline, mark_filled, require_fillable
from scons_mlir.toolchain.project import has_sconstruct
from scons_mlir.toolchain.python_packages import gather_wheels
from scons_mlir.toolchain.stored import Stored


def vendor(root: Path, options: argparse.Namespace) -> None:
    if is_offline():
        raise UserError(f"vendor needs the network. Unset {VENDOR} and SCONS_MLIR_OFFLINE.")
    for word in options.variables:
        if not re.match(r"\w+=", word):
            raise UserError(f"'{word}' is not a build's variable, such as model=llama")
    folder = options.folder.expanduser().absolute()
    require_fillable(folder)
    toolchains = Toolchains.for_project(root)
    names = options.only.split(",") if options.only else list(toolchains)
    needed = _with_helpers([toolchains[name] for name in names])
    checkpoints = [*_checkpoints(root, options.variables), *options.checkpoint]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for toolchain in needed:
            if isinstance(toolchain, Stored):
                doing = f"gathering toolchain {toolchain.label}"
                fetch_all(toolchain.parts, folder / VENDORED, doing, Path)
            else:
                _say(f"note: copy {toolchain.prefix}, the toolchain '{toolchain.name}', yourself")
        for name in checkpoints:
            _say(f"gathering checkpoint {name}")
            vendor_checkpoint(name, folder)
        _say("gathering Python packages")
        gather_wheels(root, folder / "python")
        mark_filled(folder)
    except OSError as error:
        raise UserError(f"cannot fill {folder}: {error}") from None
    print(f"On the other machine, build with {VENDOR}={shlex.quote(str(folder))}")


def _with_helpers(toolchains: Sequence[Toolchain]) -> list[Toolchain]:
    members = [member for toolchain in toolchains for member in toolchain.members]
    helpers = [helper for each in members if isinstance(each, Stored) for helper in each.helpers]
    return list(dict.fromkeys([*members, *helpers]))


def _checkpoints(root: Path, variables: Sequence[str]) -> list[str]:
    """Only the SConscripts know them, so SCons reads those of each model."""
    if not has_sconstruct(root):
        return []
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as listing:

        def read_scripts(*words: str) -> str:
            command = [sys.executable, "-m", "SCons", "-Q", "--help", *words]
            environment = os.environ | {LIST_INTO: listing.name}
            done = subprocess.run(
                command, cwd=root, env=environment, capture_output=True, text=True
            )
            if done.returncode:
                raise UserError(
                    f"cannot find the checkpoints, as `scons {shlex.join(['--help', *words])}` "
                    f"fails:\n{done.stderr.strip()}"
                )
            return done.stdout

        models = [word for word in variables if word.startswith("model=")]
        others = [word for word in variables if word not in models]
        for model in models or _own_models(root, read_scripts(*others)):
            read_scripts(model, *others)
        return sorted(set(listing.read().splitlines()))


def _own_models(root: Path, help_text: str) -> list[str]:
    """The help also lists the models that ship with scons-mlir, which a project may never use."""
    listed = re.search(r"^Models: (.+)", help_text, re.MULTILINE)
    ours = shipped.models_in(shipped.MODELS)
    return [
        f"model={name}"
        for name in (listed[1].split(", ") if listed else [])
        if name not in ours or any(root.glob(f"*/{name}/SConscript"))
    ]


def _say(message: str) -> None:
    print(message, file=sys.stderr)
