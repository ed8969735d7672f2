"""Version specifiers, and the version that a folder's tools say they have."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir.errors import UserError

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

#: The tools to ask, best first. `*-opt` is a project built on MLIR, such as buddy-opt.
_TELLING = ("mlir-opt", "mlir-translate", "llc", "mlir-tblgen", "*-opt", "ptxas")
_TOLD = re.compile(r"(?:LLVM version |release [\d.]+, V)(\d+\.\d+\.\d+)")
_PATIENCE = 60  # seconds


def parse_specifier(specifier: str) -> "SpecifierSet":
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(specifier)
    except InvalidSpecifier:
        raise UserError(
            f"'{specifier}' is not a version specifier. Write one like '==21.1.8' or '>=20,<22'."
        ) from None


def fits(version: str, specifier: str) -> bool:
    from packaging.version import InvalidVersion, Version

    try:
        return parse_specifier(specifier).contains(Version(version), prereleases=True)
    except InvalidVersion:  # conda allows more than Python does
        return False


def told_version(prefix: Path, environment: Mapping[str, str]) -> str | None:
    """None if no tool tells."""
    for tool in (tool for pattern in _TELLING for tool in sorted(prefix.glob(f"bin/{pattern}"))):
        try:
            done = subprocess.run(
                [tool, "--version"],
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PATIENCE,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UserError(f"its {tool.name} does not start: {error}") from None
        if found := _TOLD.search(done.stdout):
            return found[1]
        if done.returncode == 127:  # the loader's: a library is missing
            raise UserError(f"its {tool.name} does not start: {done.stderr.strip()}")
    return None
