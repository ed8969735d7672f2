"""MlirCheckpoint: a checkpoint as a file that stages can read, and as a link for executables.

Only the link and two hidden files know where the checkpoint is on this machine.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import LINK, Describe, LinkFolder, Locate, read_location
from scons_mlir.frontends.identity import Settings
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.system.files import sha256

#: Stands for the link in the graph, as SCons cannot have a link to a folder as a target.
LINK_MARK = ".checkpoint"

_State = list[tuple[str, int, int, int]]
_states: dict[Any, _State] = {}
#: By a node that stands for a checkpoint.
_locations: dict[Any, Any] = {}


class Described(NamedTuple):
    description: Any
    settings: Settings | None


#: By the node of a location. An export has none.
_described: dict[Any, Described] = {}


def mlir_checkpoint(
    env: Any, model: str, name: str, *, settings: Settings | None = None
) -> list[Any]:
    """`name` is a folder, or a hub name with an optional @revision.

    Returns build/<model>/checkpoint.json, which has its small files and its tensors' types and
    shapes, but no weight and no path: new weights of the same shape change no later stage.
    `settings` says what in config.json another checkpoint must share to serve the same program.
    """
    if settings is not None and not callable(settings):
        raise UserError("settings= takes a function from config.json's content to a dict")
    folder = variables.as_path(name)
    is_local = folder.is_dir()
    if not is_local and (name.startswith(("/", ".", "~")) or folder.exists()):
        raise UserError(f"checkpoint={name} is not a folder. Give the folder that has config.json.")
    build = project().build / model
    locate = Stage("locate", function=Locate(str(folder) if is_local else name), toolchain=None)
    location = add_rule(env, locate, build / ".checkpoint-location", [], cached=False)
    if not is_local and not _is_still_there(Path(location.abspath)):
        env.AlwaysBuild(location)
    _states[location] = _state(folder) if is_local else []  # a hub's revision never changes
    describe = Stage("checkpoint", function=Describe(_states[location]), toolchain=None)
    description = add_rule(env, describe, build / "checkpoint.json", [location], cached=False)
    _locations[description], _described[location] = location, Described(description, settings)
    return [description]


def use_as_checkpoint(env: Any, weights: Any) -> None:
    """Lets a model.safetensors that the build makes stand where MlirCheckpoint's result does."""
    folder = Path(weights.abspath).parent
    locate = Stage("locate", function=Locate(str(folder)), toolchain=None)
    location = add_rule(env, locate, folder / ".checkpoint-location", [], cached=False)
    _locations[weights], _states[location] = location, []


def identity_of(env: Any, checkpoint: Any) -> Any:
    """The node of a file that changes with the weights, and is the same on every machine."""
    location = location_of(env, checkpoint)
    stage = Stage("checkpoint", function=_Identify(_states[location]), toolchain=None)
    target = Path(location.abspath).with_name(".checkpoint-identity")
    identity = add_rule(env, stage, target, [location], cached=False)
    env.Requires(identity, checkpoint)  # describing it checks it
    return identity


@dataclass(frozen=True)
class _Identify:
    state: _State

    def __call__(self, job: Job) -> None:
        found = read_location(job.source)
        digests = {name: sha256(found.folder / name) for name, *_ in self.state}
        job.output.write_text(json.dumps(digests or [found.name, found.revision]))


def link_checkpoint(env: Any, checkpoint: Any, folder: Path) -> Any:
    """Makes `checkpoint` beside an executable, which is where it looks for its weights."""
    stage = Stage("weights", function=LinkFolder(), toolchain=None)
    mark = add_rule(env, stage, folder / LINK_MARK, [location_of(env, checkpoint)], cached=False)
    env.Requires(mark, checkpoint)  # describing it checks it, even where no stage reads that
    link = folder / LINK
    if not _points_as_marked(link, folder / LINK_MARK):
        env.AlwaysBuild(mark)
    if link.is_symlink() and env.GetOption("clean"):
        env.Clean(mark, env.fs.Entry(str(link)))
    return mark


def location_of(env: Any, checkpoint: Any) -> Any:
    (description,) = env.Flatten([checkpoint])
    if description not in _locations:
        raise UserError(f"checkpoint= takes what env.MlirCheckpoint returned, not '{description}'")
    return _locations[description]


def described_at(location: Any) -> Described | None:
    return _described.get(location)


def weights_state(location: Any) -> _State:
    """Changes whenever the weights do, while their location stays the same."""
    return _states[location]


def exports_at(location: Any) -> list[Any]:
    """The nodes of weights there that the build itself makes, and that have no state yet."""
    return [node for node, at in _locations.items() if at is location and at not in _described]


def _is_still_there(location: Path) -> bool:
    """The user may have emptied or moved the hub's cache."""
    try:
        found = read_location(location)
    except (OSError, ValueError, LookupError, TypeError):
        return False
    return all((found.folder / name).exists() for name in found.files)


def _points_as_marked(link: Path, mark: Path) -> bool:
    try:
        return bytes(link.readlink()) == mark.read_bytes()
    except OSError:
        return False


def _state(folder: Path) -> _State:
    """Stands in for the digests of a local checkpoint, which may be many gigabytes."""
    files = sorted(file for file in folder.glob("*") if file.is_file())
    statuses = ((file.name, file.stat()) for file in files)
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses]
