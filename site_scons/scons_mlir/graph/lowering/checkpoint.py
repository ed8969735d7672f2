"""MlirCheckpoint: a checkpoint as a file that stages can read, and as a link for executables.

Only the link and two hidden files know where the checkpoint is on this machine.
"""

import contextlib
import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import (
    LINK,
    Describe,
    LinkFolder,
    Locate,
    State,
    hub_files,
    parts_of,
    read_location,
    state_of,
)
from scons_mlir.frontends.identity import Settings
from scons_mlir.graph import variables
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.cleaning import clean_with
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.system.files import sha256

#: Stands for the link in the graph, as SCons cannot have a link to a folder as a target.
LINK_MARK = ".checkpoint"

_QUANTIZED = ("none", "q8_0", "q4_0")
#: In a conversion's folder: its weights, and a location that lists the other files.
_WEIGHTS, _LISTING = "model.safetensors", ".files"
_UNREADABLE = (OSError, ValueError, LookupError, TypeError)

#: By the node of a location. Empty where the location itself changes with the weights.
_states: dict[Any, State] = {}
#: By a node that stands for a checkpoint.
_locations: dict[Any, Any] = {}


class Described(NamedTuple):
    description: Any
    settings: Settings | None


#: By the node of a location. An export has none.
_described: dict[Any, Described] = {}


def mlir_checkpoint(
    env: Any,
    model: str,
    name: str,
    *,
    settings: Settings | None = None,
    quantize: str | None = None,
) -> list[Any]:
    """`name` is a folder or a GGUF file, or a hub name of either with an optional @revision.

    Returns build/<model>/checkpoint.json, which has its small files and its tensors' types and
    shapes, but no weight and no path: new weights of the same shape change no later stage.
    `settings` says what in config.json another checkpoint must share to serve the same program.
    `quantize` is a type to which its matrices are converted.
    """
    if settings is not None and not callable(settings):
        raise UserError("settings= takes a function from config.json's content to a dict")
    kind, source = _quantized_type(quantize), _find(name, env.GetOption("clean"))
    build = project().build / model
    conversions = [*["gguf"] * source.is_gguf, *filter(None, [kind])]
    # Whatever they are made from, the weights that programs use are located by the same file.
    places = [build / "weights" / f".{each}-source" for each in conversions]
    places.append(build / ".checkpoint-location")
    locate = Locate(source.name, source.state if conversions else ())
    stage = Stage("locate", function=locate, toolchain=None)
    location = add_rule(env, stage, places[0], [], cached=False)
    _states[location] = () if conversions else source.state
    if not source.name.startswith("/"):
        _rebuild_unless_there(env, location)
    # Each source has its own folders, as another target's program may still read the last one's.
    tag = hashlib.sha256(os.fsencode(source.name)).hexdigest()[:8]
    for conversion, place in zip(conversions, places[1:], strict=True):
        location = _convert(env, conversion, tag, location, place)
    describe = Stage("checkpoint", function=Describe(_states[location]), toolchain=None)
    description = add_rule(env, describe, build / "checkpoint.json", [location], cached=False)
    _locations[description], _described[location] = location, Described(description, settings)
    _clean_conversions(env, description, build / "weights")
    return [description]


class _Source(NamedTuple):
    #: An absolute path, or a name on the hub.
    name: str
    is_gguf: bool
    #: Empty on the hub, where a revision never changes.
    state: State = ()


def _find(name: str, may_be_gone: bool) -> _Source:
    path = variables.as_path(name)
    if path.is_dir():
        return _Source(str(path), False, state_of(sorted(path.glob("*"))))
    is_gguf = name.partition("@")[0].lower().endswith(".gguf") or path.suffix.lower() == ".gguf"
    if path.is_file() and (is_gguf or _starts_as_gguf(path)):
        parts = [path.with_name(part) for part in parts_of(path.name)]
        if missing := [part.name for part in parts if not part.is_file()]:
            raise UserError(f"checkpoint={name} lacks its part {missing[0]}. Put that beside it.")
        return _Source(str(path), True, state_of(parts))
    if may_be_gone and is_gguf:
        return _Source(str(path), True)
    is_path = name.startswith(("/", ".", "~")) or path.exists()
    if is_gguf and (is_path or not hub_files(name)):
        raise UserError(
            f"checkpoint={name} is not a file. Give a GGUF file's path, or owner/repository/"
            "file.gguf on the hub."
        )
    if is_path:
        raise UserError(
            f"checkpoint={name} is not a folder. Give the folder that has config.json, "
            "or a GGUF file."
        )
    return _Source(name, is_gguf)


def _starts_as_gguf(path: Path) -> bool:
    """Some programs keep their models under names that are digests."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return file.read(4) == b"GGUF"
    return False


def _quantized_type(given: object) -> str | None:
    if (kind := str(given).lower() or "none") not in _QUANTIZED:
        raise UserError(
            f"quantize={given} is not one of {', '.join(_QUANTIZED)}. For another of GGUF's types, "
            "give a file that has it as checkpoint=."
        )
    return None if kind == "none" else kind


def _convert(env: Any, conversion: str, tag: str, source: Any, place: Path) -> Any:
    """From one location to that of weights/<conversion>-<tag>, which is written at `place`."""
    from scons_mlir.frontends.gguf import steps

    def add(name: str, function: Any, target: Path, *sources: Any, cached: bool = False) -> Any:
        stage = Stage(name, function=function, toolchain=None)
        return add_rule(env, stage, target, sources, cached=cached)

    folder = Path(source.abspath).with_name(f"{conversion}-{tag}")
    if conversion == "gguf":
        listing = add("gguf", steps.unpack_settings, folder / _LISTING, source)
        weights = add("gguf", steps.unpack_weights, folder / _WEIGHTS, source)
    else:
        listing = add("checkpoint", steps.copy_settings, folder / _LISTING, source)
        content = add("checkpoint", _Identify(()), folder.with_name(f".{conversion}-key"), source)
        quantize = steps.Quantize(conversion, source.name)
        weights = add("quantize", quantize, folder / _WEIGHTS, content, cached=True)
    env.Requires(weights, listing)  # it is quick, and refuses most of what is wrong
    location = add("locate", steps.locate_result, place, weights, listing, source)
    _states[location] = ()
    for node in (listing, location):
        _rebuild_unless_there(env, node, is_written=True)
    return location


def _clean_conversions(env: Any, node: Any, folder: Path) -> None:
    """Also those for other values of checkpoint= and quantize=, as they are large."""
    if not env.GetOption("clean"):
        return
    for listing in folder.glob(f"*/{_LISTING}"):
        with contextlib.suppress(*_UNREADABLE):
            written = read_location(listing)
            unedited = {*written.state} & {*state_of(listing.with_name(n) for n in written.files)}
            env.Clean(node, [env.fs.Entry(str(listing.with_name(n))) for n, *_ in unedited])
    clean_with(env, node, folder)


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
    state: State

    def __call__(self, job: Job) -> None:
        found = read_location(job.source)
        digests = {name: sha256(found.folder / name) for name, *_ in self.state or found.state}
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


def weights_state(location: Any) -> State:
    """Changes whenever the weights do, while their location stays the same."""
    return _states[location]


def exports_at(location: Any) -> list[Any]:
    """The nodes of weights there that the build itself makes, and that have no state yet."""
    return [node for node, at in _locations.items() if at is location and at not in _described]


def _rebuild_unless_there(env: Any, location: Any, *, is_written: bool = False) -> None:
    """The user may have emptied or moved the hub's cache, or touched what a conversion wrote."""
    with contextlib.suppress(*_UNREADABLE):
        found = read_location(Path(location.abspath))
        # A copy of a project must not go on using the folder of the original.
        is_here = not is_written or found.folder.is_relative_to(project().build)
        if is_here and found.is_unchanged() and all(map(Path.exists, found.paths())):
            return
    env.AlwaysBuild(location)


def _points_as_marked(link: Path, mark: Path) -> bool:
    try:
        return bytes(link.readlink()) == mark.read_bytes()
    except OSError:
        return False
