"""Writes a library's header, the C functions behind it, and the Python module."""

import itertools
import json
import pprint
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scons_mlir.commands.library.interface import unique
from scons_mlir.commands.library.naming import is_ours
from scons_mlir.engine.cxx import identifier
from scons_mlir.job import Job
from scons_mlir.system.files import sha256

HEADER = Path(__file__).with_name("header.h.jinja")
FUNCTIONS = Path(__file__).with_name("functions.c.jinja")
MODULE = Path(__file__).with_name("module.py")
PASSAGE = Path(__file__).with_name("passage.py")

_C_TYPES = {
    **{"f16": "uint16_t", "bf16": "uint16_t", "f32": "float", "f64": "double", "i1": "bool"},
    **{"complex<f32>": "float", "complex<f64>": "double"},
    **{f"{u}i{bits}": f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
}


class _Parameter(NamedTuple):
    type: str
    #: For the header's comment. Names in code are numbered, so no keyword or macro can be one.
    name: str
    meaning: str
    #: For an input that may be null: the arguments of `filled` in the template.
    filling: str = ""

    @property
    def by_value(self) -> bool:
        return not self.type.endswith("*")


def write_c(job: Job) -> None:
    """From the interface, by the template that is the stage's file."""
    import jinja2

    interface = json.loads(job.source.read_bytes())
    template = jinja2.Template(
        job.files[0].read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    functions = [
        {"entry": _c_string(each["name"]), "name": each["function"], "parameters": _of(each)}
        for each in interface["entries"]
    ]
    job.output.write_text(
        template.render(interface, functions=functions, digest=sha256(job.source))
    )


@dataclass(frozen=True)
class WriteModule:
    #: The stand-in for the driver, from the module's folder, if one is built.
    emulator: str | None
    emulator_title: str | None
    #: Or else only where the device does not start.
    always_emulates: bool
    module: str

    def __call__(self, job: Job) -> None:
        settings = json.loads(job.source.read_bytes()) | vars(self)
        settings["digest"] = sha256(job.source)
        literal = pprint.pformat(settings, sort_dicts=False, width=100)
        before, _, after = MODULE.read_text(encoding="utf-8").partition("{}  # from the build")
        job.output.write_text(before + literal + after, encoding="utf-8")
        if self.module != (plain := settings["name"]) and job.target.stem == self.module:
            job.notes.append(f"the module is called {self.module}, as Python has a {plain} already")
            if is_ours(hiding := job.target.with_stem(plain)):  # from before that was installed
                hiding.unlink()


def write_passage(job: Job) -> None:
    job.output.write_bytes(job.source.read_bytes())


def _of(entry: dict[str, Any]) -> list[_Parameter]:
    parameters: list[_Parameter] = []
    names: list[str] = []
    for is_input, values in ((True, entry["inputs"]), (False, entry["outputs"])):
        for value in values:
            name = unique(identifier(value["name"]), names)
            open_axes = [axis for axis, size in enumerate(value["shape"]) if size < 0]
            sizes = ["?" if size < 0 else str(size) for size in value["shape"]]
            meaning, type = "x".join([*sizes, value["element"]]), _C_TYPES[value["element"]]
            if not is_input:
                type += " **" if open_axes else " *"
                meaning += ", allocated for you" if open_axes else ""
            elif value["written"]:
                type, meaning = f"{type} *", f"{meaning}, updated"
            elif not value["scalar"]:
                type = f"const {type} *"
            filling = ""
            if value["default"] is not None:
                meaning += f", or NULL for all {value['default']}"
                filling = _filling(value, len(parameters))
            parameters.append(_Parameter(type, name, meaning, filling))
            size_type = "int64_t" if is_input else "int64_t *"
            parameters += [_Parameter(size_type, name, f"size of axis {n}") for n in open_axes]
    return parameters


def _filling(value: dict[str, Any], position: int) -> str:
    """Its open sizes are the parameters that follow it."""
    following = itertools.count(position + 1)
    sizes = [f"p{next(following)}" if size < 0 else str(size) for size in value["shape"]]
    listed = f"(int64_t[]){{{', '.join([*sizes, '1'])}}}"  # C has no empty array
    return f"{value['default']}, sizeof *p{position}, {len(sizes)}, {listed}"


def _c_string(text: str) -> str:
    escaped = (chr(b) if bytes([b]).isalnum() or b == 95 else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(escaped)}"'
