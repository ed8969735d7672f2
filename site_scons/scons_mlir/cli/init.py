"""Make a working project: toolchain pins, and an SConstruct for a small model or your script."""

import argparse
import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from scons_mlir.errors import UserError, suggestion
from scons_mlir.system import shipped
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.lock import LOCK
from scons_mlir.toolchain.manifest import MANIFEST
from scons_mlir.toolchain.project import DEFAULT_PINS, FOLDER, SCONSTRUCTS, has_pins

_STARTER = Path(__file__).with_name("starter")
_IGNORED = ["/build/", ".sconsign*", "__pycache__/"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=Path(), type=Path, help="default: this one")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--model", help="start from a copy of this one of the shipped models")
    start.add_argument(
        "--from",
        dest="script",
        metavar="SCRIPT",
        type=Path,
        help="convert this shell script of mlir-opt, mlir-translate, llc and clang commands",
    )


def run(options: argparse.Namespace) -> None:
    root: Path = options.folder.expanduser()
    enter = f"cd {shlex.quote(str(root))}; " if root != Path() else ""
    if not options.script:
        _write_project(root, {**_model_files(options.model), "SConstruct": _STARTER / "SConstruct"})
        print(f"Next: {enter}scons run, or scons target=sm_80 run. `scons -h` lists the rest.")
        return
    from scons_mlir.cli.script import convert

    _refuse_to_overwrite(root, {})  # before any toolchain is downloaded
    converted = convert(options.script.expanduser(), root)
    _write_project(root, converted.files)
    for note in converted.notes:
        print(f"note: {note}", file=sys.stderr)
    if converted.problems:
        heading = f"{root / 'SConstruct'} is not finished. It has a comment for each of these:"
        advice = (
            "Finish it by hand. Or change the script, delete the SConstruct and run this again."
        )
        raise UserError("\n  ".join([heading, *converted.problems]) + f"\n{advice}")
    print(f"Next: {enter}scons{' run' * converted.has_program}. The outputs go to build/.")


def _write_project(root: Path, sources: Mapping[str, Path | str]) -> None:
    """Each is a file to copy, or text. The SConstruct is last, so it marks a whole project."""
    try:
        if not has_pins(root):
            pins = {f"{FOLDER}/{name}": DEFAULT_PINS / name for name in (MANIFEST, LOCK)}
            sources = {**pins, **sources}
        files = {
            name: source.encode() if isinstance(source, str) else source.read_bytes()
            for name, source in sources.items()
        }
        _refuse_to_overwrite(root, files)
        for name, content in files.items():
            with replacing(root / name) as partial:
                partial.write_bytes(content)
            print(f"wrote {root / name}")
        _ignore_build_files(root / ".gitignore")
    except OSError as error:
        raise UserError(f"cannot write {error.filename or root}: {error.strerror}") from None


def _model_files(name: str | None) -> dict[str, Path]:
    models = shipped.models_in(shipped.MODELS)
    if name and name.lower() not in models:
        raise UserError(f"unknown model '{name}'. {suggestion(name, models)}")
    folder = models[name.lower()].parent if name else _STARTER / "models/net"
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {
        f"models/{file.relative_to(folder.parent)}": file
        for file in files
        if file.parent.name != "__pycache__"
    }


def _refuse_to_overwrite(root: Path, files: dict[str, bytes]) -> None:
    for path in (root / name for name in SCONSTRUCTS):
        if path.exists():
            raise UserError(
                f"{path} is there already, so nothing was written. Name another folder, or add "
                "`env = Environment(tools=[scons_mlir.generate])` to that file."
            )
    for name, content in files.items():
        paths = [root / part for part in (Path(name), *Path(name).parents[:-1])]
        for path in (each for each in paths if os.path.lexists(each)):
            is_same = path.is_file() and path.read_bytes() == content
            if not (is_same if path == root / name else path.is_dir()):
                raise UserError(
                    f"{path} is in the way, so nothing was written. Name another folder."
                )


def _ignore_build_files(path: Path) -> None:
    before = path.read_bytes() if path.exists() else b""
    if missing := [line for line in _IGNORED if line.encode() not in before.splitlines()]:
        ends_line = not before or before.endswith(b"\n")
        with path.open("a") as file:
            print(*[] if ends_line else [""], *missing, sep="\n", file=file)
        print(f"{'added to' if before else 'wrote'} {path}")
