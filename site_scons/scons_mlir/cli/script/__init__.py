"""From a shell script of MLIR's tools to an SConstruct, without running it."""

from pathlib import Path
from typing import NamedTuple

from scons_mlir.cli.script.commands import Skipped, read_commands
from scons_mlir.cli.script.releases import pick_releases
from scons_mlir.cli.script.sconstruct import write_sconstruct
from scons_mlir.cli.script.steps import Chain
from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains


class Conversion(NamedTuple):
    sconstruct: str
    #: Both start with the script's name and a line number.
    notes: list[str]
    problems: list[str]
    has_program: bool


def convert(script: Path, root: Path) -> Conversion:
    """`root` is the project's folder."""
    try:
        text = script.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise UserError(f"cannot read {script}: {error.strerror}") from None
    if "\0" in text:
        raise UserError(f"{script} is not a shell script. Give --from a text file of commands.")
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
    sconstruct = write_sconstruct(chain, script.name)
    return Conversion(sconstruct, placed(chain.notes), placed(chain.skipped), has_program)
