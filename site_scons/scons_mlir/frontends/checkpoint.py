"""Finding a checkpoint, on the hub or in a folder, and describing it without its weights."""

import contextlib
import json
import os
import shutil
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.job import Job
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.offline import is_offline, lacking, vendor_folder

#: The folder beside an executable where it looks for its weights.
LINK = "checkpoint"
#: `vendor` sets this to a file, which gets the hub names that the SConscripts ask for.
LIST_INTO = "_SCONS_MLIR_LIST_CHECKPOINTS"

#: Within a vendor folder. It is laid out as the hub's cache, but with files in place of links.
_VENDORED = "checkpoints"
_INDEX = "model.safetensors.index.json"
_SETTINGS = (
    "config.json",
    "generation_config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
)
_SMALL_FILES = (*_SETTINGS, _INDEX, "tokenizer.json")
_WANTED = [*_SMALL_FILES, "preprocessor_config.json", "processor_config.json", "model*.safetensors"]
_LARGEST_HEADER = 100_000_000  # the limit of the safetensors format


class Location(NamedTuple):
    folder: Path
    #: What the folder held, to notice when the hub's cache loses any of it.
    files: list[str]
    #: The name on the hub, or the last part of a local folder's path.
    name: str
    #: The hub's commit, even where a branch was asked for.
    revision: str | None


@dataclass(frozen=True)
class Locate:
    name: str

    def __post_init__(self) -> None:
        if (listing := os.environ.get(LIST_INTO)) and not self.name.startswith("/"):
            with Path(listing).open("a", encoding="utf-8") as file:
                print(self.name, file=file)

    def __call__(self, job: Job) -> None:
        if self.name.startswith("/"):
            folder = Path(self.name)
            location = Location(folder, [], folder.resolve().name, None)
        else:
            folder = _download(self.name)
            files = sorted(file.name for file in folder.iterdir())
            location = Location(folder, files, self.name.partition("@")[0], folder.name)
        job.output.write_text(json.dumps(location._asdict(), default=str))


def read_location(path: Path) -> Location:
    fields = json.loads(path.read_bytes())
    return Location(**fields | {"folder": Path(fields["folder"])})


def files_to_ship(folder: Path) -> list[str]:
    """The names of the files that an executable may read."""
    small = [name for name in _SMALL_FILES if (folder / name).is_file()]
    weights = _weight_files(folder)
    if any(file.parent != folder for file in weights):
        raise UserError(f"{folder / _INDEX} names shards in other folders. Move them beside it.")
    return [*small, *(file.name for file in weights)]


@dataclass(frozen=True)
class Describe:
    #: Only for the signature: a change to a local checkpoint's files reruns this.
    state: Sequence[object]

    def __call__(self, job: Job) -> None:
        folder = read_location(job.source).folder
        if not (folder / "config.json").is_file():
            raise UserError(f"{folder} has no config.json, so it is not a checkpoint's folder")
        files = {
            name: _read_setting(folder / name) for name in _SETTINGS if (folder / name).exists()
        }
        tensors = {
            name: tensor
            for file in _weight_files(folder)
            for name, tensor in _tensors(file).items()
        }
        description = {"files": files, "tensors": dict(sorted(tensors.items()))}
        job.output.write_text(json.dumps(description, indent=1))


@dataclass(frozen=True)
class LinkFolder:
    def __call__(self, job: Job) -> None:
        folder = read_location(job.source).folder
        with replacing(job.target.with_name(LINK)) as link:
            link.symlink_to(folder)
        job.output.write_bytes(bytes(folder))


def hub_environment() -> dict[str, str]:
    """For a program that asks the hub by itself."""
    if vendor := vendor_folder():
        return {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(vendor / _VENDORED)}
    return {"HF_HUB_OFFLINE": "1"} if is_offline() else {}


def vendor_checkpoint(name: str, vendor: Path) -> None:
    snapshot = _download(name)
    repository = vendor / _VENDORED / snapshot.parents[1].name
    for file in filter(Path.is_file, snapshot.iterdir()):
        copy = repository / "snapshots" / snapshot.name / file.name
        if any(map(file.match, _WANTED)) and not copy.exists():
            with replacing(copy) as written:
                shutil.copyfile(file, written)
    if (revision := name.partition("@")[2] or "main") != snapshot.name:
        with replacing(repository / "refs" / revision) as written:
            written.write_text(snapshot.name)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    repository, _, revision = name.partition("@")
    fetch = partial(
        snapshot_download, repository, revision=revision or None, allow_patterns=_WANTED
    )
    if is_offline():
        vendor = vendor_folder()
        for cache in [vendor / _VENDORED, None] if vendor else [None]:
            with contextlib.suppress(FileNotFoundError, ValueError):
                return Path(str(fetch(local_files_only=True, cache_dir=cache)))
        raise lacking(f"the checkpoint {name}")
    try:
        with contextlib.suppress(FileNotFoundError):
            cached = Path(str(fetch(local_files_only=True)))
            # Another program may have cached only some files. The client notices that offline
            # only if it has the commit's listing.
            if cached.name == revision and (cached.parents[1] / f"trees/{revision}.json").exists():
                return cached
            disable_progress_bars()  # they would show even when there is nothing to fetch
        return Path(str(fetch()))
    except Exception as error:  # the hub's client raises many kinds, from several libraries
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"checkpoint={name} is no folder here, and could not be fetched from the hub: {cause}\n"
            "Check the name and the network. For a gated model, run `hf auth login` first."
        ) from None


def _read_setting(file: Path) -> Any:
    try:
        text = file.read_text(encoding="utf-8-sig")
        content = json.loads(text) if file.suffix == ".json" else text
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is damaged: {error}. Mend it or fetch it again.") from None
    if file.suffix == ".json" and not isinstance(content, dict):
        raise UserError(f"{file} must hold a JSON object. Mend it or fetch it again.")
    return content


def _weight_files(folder: Path) -> list[Path]:
    """As transformers does it: one file wins over an index of shards."""
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    if not (folder / _INDEX).exists():
        raise UserError(
            f"{folder} has neither model.safetensors nor {_INDEX}. Save the weights as safetensors."
        )
    shards = _read_setting(folder / _INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise UserError(f"{folder / _INDEX} has no weight_map. Fetch it again.")
    files = [folder / name for name in sorted(set(map(str, shards.values())))]
    if missing := [file.name for file in files if not file.is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}, named in {_INDEX}. Fetch it again.")
    return files


def _tensors(file: Path) -> dict[str, dict[str, Any]]:
    size = file.stat().st_size
    try:
        with file.open("rb") as stream:
            (length,) = struct.unpack("<Q", stream.read(8))
            header = json.loads(stream.read(min(length, _LARGEST_HEADER)))
        header.pop("__metadata__", None)
        needed = 8 + length + max((t["data_offsets"][1] for t in header.values()), default=0)
        tensors = {
            name: {"dtype": str(tensor["dtype"]), "shape": list(map(int, tensor["shape"]))}
            for name, tensor in header.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error):
        raise UserError(
            f"{file} is truncated or is not a safetensors file (a Git LFS pointer is not). "
            "Fetch it again."
        ) from None
    if size < needed:
        raise UserError(f"{file} is truncated: it has {size} of {needed} bytes. Fetch it again.")
    return tensors
