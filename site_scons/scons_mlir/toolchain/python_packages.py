"""Gathering the wheels that install scons-mlir, and the project itself, without an index."""

import json
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from scons_mlir.errors import UserError
from scons_mlir.system.files import replacing

#: The extra that `sconsw test` installs.
_EXTRA = "test"
#: hatchling asks for it only once an editable install, as that of `sconsw`, has begun.
_FOR_EDITABLE_INSTALLS = "editables"


def gather_wheels(root: Path, folder: Path) -> None:
    """They are for this Python's minor version, as pip's always are."""
    ours = metadata.distribution("scons-mlir")
    wanted = [
        str(requirement)
        for requirement in map(Requirement, [*(ours.requires or []), *_project_needs(root)])
        if requirement.name != ours.name
    ]
    if source := _editable_source(ours):
        wanted.append(source)
    else:
        _pack_installed(ours, folder)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", f"--wheel-dir={folder}", *wanted]
    if subprocess.run(command, stdout=sys.stderr).returncode:
        raise UserError("pip could not gather the Python packages; it says why above")


def _project_needs(root: Path) -> list[str]:
    file = root / "pyproject.toml"
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
        project = settings.get("project", {})
        needs = [
            *project.get("dependencies", []),
            *project.get("optional-dependencies", {}).get(_EXTRA, []),
            *settings.get("build-system", {}).get("requires", []),
            _FOR_EDITABLE_INSTALLS,
        ]
        return [str(Requirement(need)) for need in needs]
    except FileNotFoundError:
        return []
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise UserError(f"cannot read the dependencies in {file}: {error}") from None


def _editable_source(installed: metadata.Distribution) -> str | None:
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    return origin["url"] if origin.get("dir_info", {}).get("editable") else None


def _pack_installed(installed: metadata.Distribution, folder: Path) -> None:
    """The wheel or the repository that it came from may be gone, or have moved on."""
    added_by_pip = ("INSTALLER", "REQUESTED", "direct_url.json", "RECORD")
    stem = f"scons_mlir-{installed.version}"
    files = [
        file
        for file in installed.files or []
        if file.parts[0] != ".." and file.suffix != ".pyc" and file.name not in added_by_pip
    ]
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{f},{f.hash.mode}={f.hash.value},{f.size}\n" for f in files if f.hash]
    with (
        replacing(folder / f"{stem}-py3-none-any.whl") as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as wheel,
    ):
        for file in files:
            wheel.write(file.locate(), str(file))
        wheel.writestr(record, "".join([*lines, f"{record},,\n"]))
