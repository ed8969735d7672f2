"""The files that come with scons-mlir, and with the Python that runs it."""

import functools
import sys
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
#: A link to this repository's own models. A wheel holds the files themselves.
MODELS = (PACKAGE / "shipped_models").resolve()
_INSIDE = f"{PACKAGE}/"
_PYTHONS_OWN = [
    f"{p}/{lib}/python" for p in (sys.prefix, sys.base_prefix) for lib in ("lib", "lib64")
]


def is_ours(path: Path) -> bool:
    """Whether it is in this package. `is_relative_to` takes twenty times as long."""
    return str(path).startswith(_INSIDE)


def models_in(folder: Path) -> dict[str, Path]:
    """Each one's SConscript, by its name."""
    return {script.parent.name: script for script in sorted(folder.glob("*/SConscript"))}


@functools.cache
def site_folders() -> tuple[str, ...]:
    return tuple(path for path in sys.path if path.endswith(("site-packages", "dist-packages")))


def is_library_file(file: str) -> bool:
    """Whether it belongs to Python or to an installed package."""
    return file.startswith(("<", *_PYTHONS_OWN, *site_folders()))
