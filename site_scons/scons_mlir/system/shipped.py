"""The files that come with scons-mlir."""

from pathlib import Path

PACKAGE = Path(__file__).parents[1]
#: A link to this repository's own models. A wheel holds the files themselves.
MODELS = (PACKAGE / "shipped_models").resolve()


def models_in(folder: Path) -> dict[str, Path]:
    """Each one's SConscript, by its name."""
    return {script.parent.name: script for script in sorted(folder.glob("*/SConscript"))}
