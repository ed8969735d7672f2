"""MlirCheckpoint: a checkpoint as a file that stages can read, and as a link for executables."""

from pathlib import Path
from typing import Any

from scons_mlir.checkpoint import Describe, LinkFolder, Locate, read_location
from scons_mlir.errors import UserError
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rule import add_rule
from scons_mlir.stage import Stage


def mlir_checkpoint(env: Any, model: str, name: str) -> list[Any]:
    """`name` is a folder, or a hub name with an optional @revision.

    Returns build/<model>/checkpoint.json, which has its small files and its tensors' types and
    shapes, but no weight and no path: new weights of the same shape change no later stage.
    """
    folder = variables.as_path(name)
    is_local = folder.is_dir()
    if not is_local and (name.startswith(("/", ".", "~")) or folder.exists()):
        raise UserError(f"checkpoint={name} is not a folder. Give the folder that has config.json.")
    build = project().build / model
    locate = Stage("locate", function=Locate(str(folder) if is_local else name), toolchain=None)
    location = add_rule(env, locate, build / "checkpoint.location", [], cached=False)
    if not is_local and not _is_still_there(Path(location.abspath)):
        env.AlwaysBuild(location)
    describe = Stage("checkpoint", function=Describe(_state(folder)), toolchain=None)
    return [add_rule(env, describe, build / "checkpoint.json", [location], cached=False)]


def link_checkpoint(env: Any, checkpoint: Any, folder: Path) -> Any:
    """Makes `checkpoint` beside an executable, which is where it looks for its weights."""
    (description,) = env.Flatten([checkpoint])
    link = folder / "checkpoint"
    stage = Stage("weights", function=LinkFolder(), toolchain=None)
    record = add_rule(env, stage, folder / ".checkpoint", description.sources, cached=False)
    if not link.exists():
        env.AlwaysBuild(record)
    return record


def _is_still_there(location: Path) -> bool:
    """The user may have emptied the hub's cache."""
    if not location.exists():
        return False
    folder, files = read_location(location)
    return all((folder / name).exists() for name in files)


def _state(folder: Path) -> list[tuple[str, int, int, int]]:
    """Stands in for the digests of a local checkpoint, which may be many gigabytes."""
    files = sorted(file for file in folder.glob("*") if file.is_file())
    statuses = ((file.name, file.stat()) for file in files)
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses]
