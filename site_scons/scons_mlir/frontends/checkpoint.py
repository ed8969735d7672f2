"""Finding a checkpoint, on the hub or on disk, and describing it without its weights."""

import contextlib
import glob
import json
import os
import re
import shutil
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.job import Job
from scons_mlir.system.files import replacing
from scons_mlir.toolchain.offline import is_offline, lacking, vendor_folder

#: The folder beside an executable where it looks for its weights.
LINK = "checkpoint"
#: In the config.json of a GGUF file: a digest of its quantised matrices' types.
WEIGHT_TYPES = "weight_types"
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
BESIDE_WEIGHTS = (*_SETTINGS, "tokenizer.json", "preprocessor_config.json", "processor_config.json")
_WANTED = [*BESIDE_WEIGHTS, _INDEX, "model*.safetensors"]
_HUB_FILE = re.compile(r"([^/@]+/[^/@]+)/([^@]+\.gguf)(@.*)?", re.IGNORECASE)
_PART = re.compile(r"(.*)-\d{5}(-of-(\d{5})\.gguf)", re.IGNORECASE)
_LARGEST_HEADER = 100_000_000  # the limit of the safetensors format

#: Each file's name, size and times. It stands in for digests of what may be many gigabytes.
State = Sequence[tuple[str, int, int, int]]


class Location(NamedTuple):
    folder: Path
    #: What the folder held, to notice when the hub's cache loses any of it. Of a GGUF file, its
    #: parts.
    files: list[str]
    #: The name on the hub, or the last part of a local folder's path.
    name: str
    #: The hub's commit, even where a branch was asked for.
    revision: str | None
    #: Of what a conversion reads or writes, so that the steps that read this follow those files.
    state: State = ()

    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.files]

    def is_unchanged(self) -> bool:
        return state_of(self.folder / name for name, *_ in self.state) == list(self.state)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self._asdict(), default=str))


@dataclass(frozen=True)
class Locate:
    name: str
    state: State = ()

    def __post_init__(self) -> None:
        if (listing := os.environ.get(LIST_INTO)) and not self.name.startswith("/"):
            with Path(listing).open("a", encoding="utf-8") as file:
                print(self.name, file=file)

    def __call__(self, job: Job) -> None:
        path = Path(self.name)
        if path.is_absolute() and path.is_file():
            location = Location(path.parent, parts_of(path.name), path.name, None, self.state)
        elif path.is_absolute():
            location = Location(path, [], path.resolve().name, None, self.state)
        else:
            folder = _download(self.name)
            files = hub_files(self.name) or sorted(file.name for file in folder.iterdir())
            location = Location(folder, files, self.name.partition("@")[0], folder.name)
        location.write(job.output)


def read_location(path: Path) -> Location:
    fields = json.loads(path.read_bytes())
    state = [tuple(each) for each in fields.get("state", ())]
    return Location(**fields | {"folder": Path(fields["folder"]), "state": state})


def state_of(files: Iterable[Path]) -> State:
    statuses = ((file.name, file.stat()) for file in files if file.is_file())
    return [(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in statuses]


def parts_of(name: str) -> list[str]:
    """The names of all the parts of a GGUF file, from that of any."""
    if not (part := _PART.fullmatch(name)):
        return [name]
    return [f"{part[1]}-{n:05}{part[2]}" for n in range(1, int(part[3]) + 1)] or [name]


def hub_files(name: str) -> list[str]:
    """The parts of owner/repository/file.gguf, or none if the name is not of that form."""
    return parts_of(found[2]) if (found := _HUB_FILE.fullmatch(name)) else []


def require_config(folder: Path) -> None:
    if (folder / "config.json").is_file():
        return
    problem = f"{folder} has no config.json, so it is not a checkpoint's folder"
    if files := sorted(file for file in folder.glob("*") if file.suffix.lower() == ".gguf"):
        problem += f". For a GGUF file, name the file itself: checkpoint={files[0]}"
    raise UserError(problem)


def files_to_ship(folder: Path) -> list[str]:
    """The names of the files that an executable may read."""
    small = [name for name in _SMALL_FILES if (folder / name).is_file()]
    weights = weight_files(folder)
    if any(file.parent != folder for file in weights):
        raise UserError(f"{folder / _INDEX} names shards in other folders. Move them beside it.")
    return [*small, *(file.name for file in weights)]


@dataclass(frozen=True)
class Describe:
    #: Only for the signature: a change to a local checkpoint's files reruns this.
    state: Sequence[object]

    def __call__(self, job: Job) -> None:
        folder = read_location(job.source).folder
        require_config(folder)
        files = {
            name: read_setting(folder / name) for name in _SETTINGS if (folder / name).exists()
        }
        tensors = {
            name: {"dtype": tensor.dtype, "shape": tensor.shape}
            for file in weight_files(folder)
            for name, tensor in read_header(file).items()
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
    usual = (file.name for file in snapshot.iterdir() if any(map(file.match, _WANTED)))
    for wanted in hub_files(name) or usual:
        file, copy = snapshot / wanted, repository / "snapshots" / snapshot.name / wanted
        if file.is_file() and not copy.exists():
            with replacing(copy) as written:
                shutil.copyfile(file, written)
    if (revision := name.partition("@")[2] or "main") != snapshot.name:
        with replacing(repository / "refs" / revision) as written:
            written.write_text(snapshot.name)


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    repository, _, revision = name.partition("@")
    if files := hub_files(name):
        repository = "/".join(repository.split("/")[:2])
    patterns = list(map(glob.escape, files)) or _WANTED

    def fetch(**options: Any) -> Path:
        found = snapshot_download(
            repository, revision=revision or None, allow_patterns=patterns, **options
        )
        if missing := [file for file in files if not Path(str(found), file).is_file()]:
            raise FileNotFoundError(f"{repository} has no file {missing[0]}")
        return Path(str(found))

    if is_offline():
        vendor = vendor_folder()
        for cache in [vendor / _VENDORED, None] if vendor else [None]:
            with contextlib.suppress(FileNotFoundError, ValueError):
                return fetch(local_files_only=True, cache_dir=cache)
        raise lacking(f"the checkpoint {name}")
    try:
        with contextlib.suppress(FileNotFoundError):
            cached = fetch(local_files_only=True)
            # Another program may have cached only some files. The client notices that offline
            # only if it has the commit's listing.
            if cached.name == revision and (cached.parents[1] / f"trees/{revision}.json").exists():
                return cached
            disable_progress_bars()  # they would show even when there is nothing to fetch
        return fetch()
    except Exception as error:  # the hub's client raises many kinds, from several libraries
        cause = str(error).strip().partition("\n")[0]
        kind = "file" if files else "folder"
        raise UserError(
            f"checkpoint={name} is no {kind} here, and could not be fetched from the hub: {cause}\n"
            "Check the name and the network. For a gated model, run `hf auth login` first."
        ) from None


def read_setting(file: Path) -> Any:
    try:
        text = file.read_text(encoding="utf-8-sig")
        content = json.loads(text) if file.suffix == ".json" else text
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file} is damaged: {error}. Mend it or fetch it again.") from None
    if file.suffix == ".json" and not isinstance(content, dict):
        raise UserError(f"{file} must hold a JSON object. Mend it or fetch it again.")
    return content


def weight_files(folder: Path) -> list[Path]:
    """As transformers does it: one file wins over an index of shards."""
    if (folder / "model.safetensors").exists():
        return [folder / "model.safetensors"]
    if not (folder / _INDEX).exists():
        raise UserError(
            f"{folder} has neither model.safetensors nor {_INDEX}. Save the weights as safetensors."
        )
    shards = read_setting(folder / _INDEX).get("weight_map")
    if not isinstance(shards, dict):
        raise UserError(f"{folder / _INDEX} has no weight_map. Fetch it again.")
    files = [folder / name for name in sorted(set(map(str, shards.values())))]
    if missing := [file.name for file in files if not file.is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}, named in {_INDEX}. Fetch it again.")
    return files


class Entry(NamedTuple):
    dtype: str
    shape: list[int]
    #: In bytes from the start of the file.
    start: int
    end: int


def read_header(file: Path) -> dict[str, Entry]:
    size = file.stat().st_size
    try:
        with file.open("rb") as stream:
            (length,) = struct.unpack("<Q", stream.read(8))
            header = json.loads(stream.read(min(length, _LARGEST_HEADER)))
        header.pop("__metadata__", None)
        tensors = {
            name: Entry(
                str(tensor["dtype"]),
                list(map(int, tensor["shape"])),
                *(8 + length + int(offset) for offset in tensor["data_offsets"]),
            )
            for name, tensor in header.items()
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error):
        raise UserError(
            f"{file} is truncated or is not a safetensors file (a Git LFS pointer is not). "
            "Fetch it again."
        ) from None
    needed = max((tensor.end for tensor in tensors.values()), default=8 + length)
    if size < needed:
        raise UserError(f"{file} is truncated: it has {size} of {needed} bytes. Fetch it again.")
    return tensors
