"""The steps that fill a checkpoint's folder under build/."""

import json
from dataclasses import dataclass
from pathlib import Path

from scons_mlir.errors import UserError
from scons_mlir.frontends.checkpoint import (
    BESIDE_WEIGHTS,
    Location,
    read_location,
    require_config,
    state_of,
)
from scons_mlir.job import Job
from scons_mlir.system.files import replacing


def unpack_settings(job: Job) -> None:
    """The job's source is a GGUF file's location."""
    from scons_mlir.frontends.gguf import architecture, config, reader, vocabulary

    file = reader.read(read_location(job.source).paths())
    settings, words = config.config_of(architecture.Model(file)), vocabulary.Vocabulary(file)
    contents = {
        "config.json": json.dumps(settings | words.token_ids(), indent=1),
        "generation_config.json": json.dumps(words.token_ids(), indent=1),
        "tokenizer_config.json": json.dumps(words.settings(), indent=1),
        "tokenizer.json": json.dumps(words.tokenizer(), ensure_ascii=False),
        "chat_template.jinja": file.get("tokenizer.chat_template", str, ""),
    }
    _write_beside(job, {name: text.encode() for name, text in contents.items() if text})


def unpack_weights(job: Job) -> None:
    from scons_mlir.frontends.gguf import architecture, reader, tensors

    model = architecture.Model(reader.read(read_location(job.source).paths()))
    tensors.write_safetensors(job.output, model.tensors())


def copy_settings(job: Job) -> None:
    """The job's source is a folder's location."""
    folder = read_location(job.source).folder
    require_config(folder)
    files = filter(Path.is_file, (folder / name for name in BESIDE_WEIGHTS))
    _write_beside(job, {file.name: file.read_bytes() for file in files})


@dataclass(frozen=True)
class Quantize:
    """The job's source stands for the checkpoint's content, so that no path is in the key."""

    kind: str
    #: The name of the checkpoint's location, which is beside that source.
    location: str

    def __call__(self, job: Job) -> None:
        from scons_mlir.frontends.gguf import quantizing, tensors

        source = read_location(job.source.with_name(self.location))
        matrices = quantizing.quantized(source.folder, source.name, self.kind.upper())
        tensors.write_safetensors(job.output, matrices)
        if not source.is_unchanged():  # or the cache would keep this under the old content's key
            raise UserError(f"{source.folder} changed while it was quantised. Build again.")


def locate_result(job: Job) -> None:
    """The job's sources are the weights, the list of the other files, and their origin."""
    weights, listing, origin = job.sources
    folder, source = weights.parent.absolute(), read_location(origin)
    files = sorted([weights.name, *read_location(listing).files])
    state = state_of(folder / name for name in files)
    Location(folder, files, source.name, source.revision, state).write(job.output)


def _write_beside(job: Job, contents: dict[str, bytes]) -> None:
    """Which files there are is not known before, so the job's own output lists them."""
    folder = job.target.parent.absolute()
    for name in BESIDE_WEIGHTS:
        if name in contents:
            with replacing(folder / name) as written:
                written.write_bytes(contents[name])
        else:
            (folder / name).unlink(missing_ok=True)
    state = state_of(folder / name for name in contents)
    Location(folder, list(contents), folder.name, None, state).write(job.output)
