"""Copy a stage's output beside the model's SConscript, to edit it by hand."""

import argparse
import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from scons_mlir.engine import overrides
from scons_mlir.engine.history import History, Stamp
from scons_mlir.errors import UserError, suggestion
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.project import find_root

_SET_ASIDE = re.compile(r"\.edited(-\d+)?(?=\.\w+$)")


class _Output(NamedTuple):
    stage: str
    #: What the user may call it. Single steps of one tool differ only in their files.
    names: set[str]
    file: Path
    copy: Path
    stamp: Stamp
    model: str


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "output", metavar="STAGE|FILE", help="a stage that was built, or any step's output"
    )
    parser.add_argument(
        "--keep", action="store_true", help="declare the copy right for the input as last built"
    )


def run(options: argparse.Namespace) -> None:
    given = Path(options.output).resolve()
    history = History(find_root(Path.cwd()))
    output = _find(history, options.output, given)
    copy = os.path.relpath(output.copy)
    if options.keep != output.copy.exists():
        raise UserError(
            f"there is no {copy} to keep. Run this without --keep to make it."
            if options.keep
            else f"{copy} is already there. Edit it, or to start again, delete it and build."
        )
    try:
        if options.keep:
            overrides.write_origin(output.copy, _origin(output, output.stamp))
            print(f"{copy} now stands for the input of '{output.stage}' as last built")
            return
        if _SET_ASIDE.search(given.name):  # the stage has run since, perhaps on another input
            aside = output.file.with_name(given.name)
            _copy(given, output, history.stamp_of_aside(aside))
        else:
            _copy(output.file, output, output.stamp)
    except OSError as error:
        raise UserError(f"cannot make {copy}: {error.strerror}: {error.filename}") from None
    print(f"Edit {copy}. Builds use it in place of '{output.stage}' until you delete it.")


def _origin(output: _Output, stamp: Stamp | None) -> overrides.Origin:
    """A step that took its output from a copy has that copy as its last source."""
    if not stamp:
        return overrides.Origin(None, output.model)
    inputs = stamp.sources[:-1] if "override" in stamp.stage else stamp.sources
    return overrides.Origin(inputs, output.model)


def _copy(source: Path, output: _Output, stamp: Stamp | None) -> None:
    with replacing(output.copy) as partial:
        shutil.copy(source, partial)
        overrides.write_origin(output.copy, _origin(output, stamp))


def _find(history: History, word: str, given: Path) -> _Output:
    built = {}
    for listing in history.listings():
        for stage, name in listing.files.items():
            file = history.root / name
            if file.is_file() and (stamp := history.stamp(file)):
                copy = history.root / (listing.copy or listing.overrides)
                if not listing.copy:
                    copy = overrides.copy_of(Path(name).relative_to("build"), copy)
                names = {stage, file.stem, file.name} if listing.copy else {stage}
                built[file] = _Output(stage, names, file, copy, stamp, listing.model)
    if not built:
        raise UserError("no stage has been built here. Build first; until=STAGE is enough.")
    original = given.with_name(_SET_ASIDE.sub("", given.name)) if given.name else given
    found = [
        output
        for output in built.values()
        if word in output.names or original in (output.file.resolve(), output.copy.resolve())
    ]
    if len(found) > 1:
        files = "".join(f"\n  {os.path.relpath(output.file)}" for output in found)
        raise UserError(f"'{word}' has several outputs. Name one:{files}")
    if not found:
        files_too = [os.path.relpath(file) for file in built] if "/" in word else []
        known = files_too or sorted({name for output in built.values() for name in output.names})
        raise UserError(f"'{word}' is not a stage that has been built. {suggestion(word, known)}")
    return found[0]
