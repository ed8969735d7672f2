"""The models that come with scons-mlir."""

from pathlib import Path

#: A link to this repository's own models. A wheel holds the files themselves.
MODELS = Path(__file__).with_name("shipped_models").resolve()


def models_in(folder: Path) -> dict[str, Path]:
    """Each one's SConscript, by its name."""
    return {script.parent.name: script for script in sorted(folder.glob("*/SConscript"))}
