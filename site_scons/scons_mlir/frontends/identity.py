"""What a program knows of the weights that belong to it. runtime/identity.cpp goes by it."""

import hashlib
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import WEIGHT_TYPES, read_location
from scons_mlir.frontends.exports import read_mark
from scons_mlir.job import Job
from scons_mlir.system.files import sha256

#: From config.json to the settings that matter: each one's dotted places in it, and its default.
Settings = Callable[[dict[str, Any]], Mapping[str | tuple[str, ...], Any]]

#: What training or saving may change in one model's config.json.
_BOOKKEEPING = (
    r"_.*|.*(version|_token_id|dtype|dropout|pdrop|label.*|step|steps|epoch|epochs|loss|_params)"
    r"|use_cache|initializer_range|max_position_embeddings|pretraining_tp|auto_map|unsloth.*"
)


def write_export(job: Job) -> None:
    """The identity of an exported program, whose weights name it."""
    job.output.write_text(json.dumps({"export": read_mark(job.source).get("program")}))


@dataclass(frozen=True)
class WriteIdentity:
    """The job's sources are the checkpoint's description, then the model's files."""

    #: Whether the model's file is generated from that description.
    is_generated: bool
    settings: Settings | None
    #: How many of the model's files, from the first, are the same for every target.
    shared: int

    def __call__(self, job: Job) -> None:
        weights, *model = job.sources
        digests = [*map(sha256, model)]
        identity: dict[str, Any] = {
            key: hashlib.sha256(" ".join(parts).encode()).hexdigest()
            for key, parts in (("program", digests), ("shared", digests[: self.shared]))
        }
        described = json.loads(weights.read_bytes())
        config = described["files"]["config.json"]
        if self.settings or self.is_generated:
            settings = _declared(self.settings, config) if self.settings else _guessed(config)
            identity["settings"] = [_setting(config, *each) for each in settings]
        # Q5_0, for one, has all the arrays of Q4_0, so their names and shapes do not tell.
        if any(name.endswith(".nibbles") for name in described["tensors"]):
            identity.setdefault("settings", []).append(_setting(config, [[WEIGHT_TYPES]], None))
        job.output.write_text(json.dumps(identity))


@dataclass(frozen=True)
class WritePair:
    """Says that a program is built for these weights, and from these files of the user's.

    The job's sources are the identity, the checkpoint's location and those files. Their checksums
    tell the program of an edit that nobody has built yet.
    """

    #: Each file's name, size and times. Empty where the weights never change.
    weights_state: Sequence[tuple[str, int, int, int]]

    def __call__(self, job: Job) -> None:
        identity, location, *files = job.sources
        built = json.loads(identity.read_bytes())
        pair = {
            "program": built["program"],
            "shared": built["shared"],
            "checkpoint": str(read_location(location).folder),
            "weights": [f"{name} {size} {time}" for name, size, time, _ in self.weights_state],
            "files": [[str(file.absolute()), str(zlib.crc32(file.read_bytes()))] for file in files],
        }
        job.output.write_text(json.dumps(pair))


def _declared(settings: Settings, config: dict[str, Any]) -> Iterator[tuple[list[list[str]], Any]]:
    found = settings(config)
    if not isinstance(found, Mapping):
        raise UserError("settings= must return a dict from places in config.json to defaults")
    for places, default in found.items():
        names = [places] if isinstance(places, str) else places
        if not names or not all(isinstance(name, str) for name in names):
            raise UserError(
                f"settings= returned the key {places!r}. Give a name, or a tuple of them."
            )
        yield [name.split(".") for name in names], default


def _guessed(config: dict[str, Any], *path: str) -> Iterator[tuple[list[list[str]], Any]]:
    """Any may have gone into the model. One that another checkpoint leaves out agrees."""
    try:
        json.dumps(config, allow_nan=False)
    except ValueError:  # only Python reads such a file
        return
    for key, value in config.items():
        if re.fullmatch(_BOOKKEEPING, key) or isinstance(value, list):
            continue
        if isinstance(value, dict):
            yield from _guessed(value, *path, key)
        else:
            yield [[*path, key]], value


def _setting(config: dict[str, Any], places: list[list[str]], default: Any) -> dict[str, Any]:
    found = (_at(config, place) for place in places)
    value = next((each for each in found if each is not None), default)
    name = next((key for key in reversed(places[0]) if not key.isdigit()), places[0][-1])
    if not all(isinstance(each, str | int | float | None) for each in (value, default)):
        raise UserError(
            f"settings= names {name}, which is no number, string or bool. Name its parts."
        )
    return {"name": name, "places": places, "default": default, "value": value}


def _at(found: Any, place: list[str]) -> Any:
    for key in place:
        if isinstance(found, list):
            found = {str(position): item for position, item in enumerate(found)}
        found = found.get(key) if isinstance(found, dict) else None
    return found
