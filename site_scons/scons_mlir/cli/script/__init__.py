"""From a shell script of MLIR's tools to an SConstruct, without running it."""

import re
from pathlib import Path
from typing import NamedTuple

from scons_mlir.cli.script.commands import Skipped, read_commands, read_script
from scons_mlir.cli.script.releases import pick_releases
from scons_mlir.cli.script.sconstruct import write_sconstruct
from scons_mlir.cli.script.steps import Chain
from scons_mlir.cli.script.words import Unconvertible
from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains


class Conversion(NamedTuple):
    #: By their names in the project. The SConstruct is the last.
    files: dict[str, str]
    #: Both start with the script's name and a line number.
    notes: list[str]
    problems: list[str]
    has_program: bool


def convert(script: Path, root: Path) -> Conversion:
    """`root` is the project's folder."""
    try:
        text = read_script(script)
    except Unconvertible as reason:
        raise UserError(str(reason)) from None
    if re.fullmatch(r"(?i)(gnu)?makefile|.*\.mk", script.name):
        raise UserError(
            f"{script} is for make. `make -nB TARGET > build.sh` writes its commands as a script; "
            "give that to --from."
        )
    root, path = root.resolve(), script.resolve()
    # It may be meant to run from its own folder, or from this one.
    chains = [Chain(read_commands(text, path, start), root) for start in (path.parent, Path.cwd())]
    chain = min(chains, key=lambda each: len(each.missing))
    pick_releases(chain, Toolchains.for_project(root))

    def placed(remarks: list[Skipped]) -> list[str]:
        return [f"{script}:{line}: {why}" for line, why in sorted(set(remarks))]

    if not chain.steps:
        heading = f"{script} has no command of mlir-opt, mlir-translate, llc or clang to convert"
        raise UserError("\n".join([f"{heading}, so nothing was written.", *placed(chain.skipped)]))
    has_program = any(step.is_program for step in chain.steps)
    files = {**chain.texts, "SConstruct": write_sconstruct(chain, script.name)}
    return Conversion(files, placed(chain.notes), placed(chain.skipped), has_program)
