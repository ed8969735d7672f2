"""What a library's functions are called, and what they take and give.

The header, the functions behind it and the Python module are all written from this description.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scons_mlir.engine.cxx import identifier
from scons_mlir.errors import UserError, require_format
from scons_mlir.ir.syntax import STRING, unquote
from scons_mlir.job import Job

#: On an entry: its arguments' names and nesting, as JSON. docs/libraries.md has the format.
CALL = "scons_mlir.call"

_SIGNATURE = "sconsMlirSignature"
_CALL = re.compile(rf"^ *func\.func (?:\w+ )?@({STRING}|[^(]+)\(.*\b{CALL} = ({STRING})", re.M)
#: What every library has beside its entries, after its own name.
_OWN_NAMES = ("open", "close", "error", "free", "use_driver", "model", "status")


@dataclass(frozen=True)
class WriteInterface:
    """The job's sources are the model's objects, after its MLIR if there is that."""

    name: str

    def __call__(self, job: Job) -> None:
        calls = calls_in(job.source) if job.source.suffix == ".mlir" else {}
        names = list(_OWN_NAMES)
        entries = [
            _entry(entry, unique(identifier(entry["name"]), names), calls.get(entry["name"]))
            for entry in _signature(job)["entries"]
        ]
        interface = {"format": 1, "name": self.name, "entries": entries}
        interface["reset"] = unique("reset", names)  # an entry of that name keeps it
        job.output.write_text(json.dumps(interface))


def calls_in(file: Path) -> dict[str, str]:
    """By entry: its attribute `CALL`, still quoted."""
    found = _CALL.findall(file.read_text(encoding="utf-8", errors="replace"))
    return {unquote(name) if name[0] == '"' else name: call for name, call in found}


def unique(name: str, taken: list[str]) -> str:
    while name in taken:
        name += "_"
    taken.append(name)
    return name


def leaves(tree: Any, path: str) -> Iterator[tuple[int, str]]:
    """Each tensor's position, with a name made of the keys that lead to it."""
    if type(tree) is int:
        yield tree, path
        return
    ((kind, content),) = tree.items()
    if kind not in ("constant", "tuple", "list", "dict", "named"):
        raise ValueError(f"'{kind}' is no kind of value")
    if kind != "constant":
        for key, part in content.items() if kind in ("dict", "named") else enumerate(content):
            yield from leaves(part, f"{path}_{key}")


def _signature(job: Job) -> Any:
    """From the object itself, so that it is right for any pipeline and after any override."""
    for path in (source for source in job.sources if source.suffix == ".o"):
        options = ("--elf-output-style=JSON", "--sections", "--symbols")
        (elf,) = json.loads(job.run("llvm-readelf", *options, path).decode(errors="replace"))
        for symbol in (each["Symbol"] for each in elf["Symbols"]):
            if symbol["Name"]["Name"] == _SIGNATURE and symbol["Size"]:
                section = elf["Sections"][symbol["Section"]["Value"]]["Section"]
                with path.open("rb") as file:
                    file.seek(section["Offset"] + symbol["Value"])
                    return json.loads(file.read(symbol["Size"]).rstrip(b"\0"))
    raise UserError(f"no stage defines {_SIGNATURE}. Keep the one that packs the entries.")


def _entry(entry: dict[str, Any], function: str, attribute: str | None) -> dict[str, Any]:
    inputs = [each for each in entry["arguments"] if not each.keys() & {"weight", "state"}]
    written = sum("written" in each for each in inputs)
    outputs = entry["results"][: len(entry["results"]) - written]
    call = {
        "format": 1,
        "parameters": (parameters := _default_parameters(inputs)),
        "positional": len(parameters),
        "result": {"tuple": list(range(len(outputs)))} if len(outputs) != 1 else 0,
    }
    if not outputs:
        call["result"] = {"constant": None}
    where = f"{CALL} of @{entry['name']}"
    try:
        call |= json.loads(unquote(attribute)) if attribute else {}
        require_format(where, call["format"], 1)
        input_names, output_names = _names(call, len(inputs), len(outputs))
        defaults = _defaults(call, inputs)
    except (AttributeError, TypeError, ValueError) as error:
        raise UserError(f"{where} is damaged: {error}. Mend it, or remove it.") from None
    return {
        "name": entry["name"],
        "function": function,
        "inputs": list(map(_value, inputs, input_names, defaults)),
        "outputs": list(map(_value, outputs, output_names)),
        **{key: call[key] for key in ("parameters", "positional", "result")},
    }


def _default_parameters(inputs: list[dict[str, Any]]) -> list[list[Any]]:
    """A sparse matrix is one parameter, which holds several inputs."""
    parameters: list[list[Any]] = []
    positions = iter(range(len(inputs)))
    for first in positions:
        tree: Any = first
        if sparse := inputs[first].get("sparse"):
            name, *others = sparse["parts"]
            tree = {"dict": {name: first} | {other: next(positions) for other in others}}
        parameters.append([f"input{len(parameters)}", tree])
    return parameters


def _names(call: dict[str, Any], inputs: int, outputs: int) -> tuple[list[str], list[str]]:
    taken = sorted(leaf for name, tree in call["parameters"] for leaf in leaves(tree, name))
    if [position for position, _ in taken] != list(range(inputs)):
        raise ValueError(f"its parameters must name each of the {inputs} inputs once")
    given = dict(leaves(call["result"], "output"))
    if not given.keys() <= set(range(outputs)):
        raise ValueError(f"the entry has only {outputs} results")
    if call["positional"] not in range(len(call["parameters"]) + 1):
        raise ValueError("'positional' must count its first parameters")
    return [name for _, name in taken], [given.get(n, f"output_{n}") for n in range(outputs)]


def _defaults(call: dict[str, Any], inputs: list[dict[str, Any]]) -> list[int | None]:
    defaults = list(call.get("defaults", [None] * len(inputs)))
    if len(defaults) != len(inputs):
        raise ValueError(f"'defaults' must have an item for each of the {len(inputs)} inputs")
    for position, (value, input) in enumerate(zip(defaults, inputs, strict=True)):
        fits = type(value) is int and input["element"].startswith(("i", "si", "ui"))
        is_read = not (input["scalar"] or ("written" in input and "updated" not in input))
        has_sizes = position and input["shape"].count(-1) <= inputs[0]["shape"].count(-1)
        if value is not None and not (fits and is_read and has_sizes):
            raise ValueError(f"input {position} cannot default to {value!r}")
    return defaults


def _value(described: dict[str, Any], name: str, default: int | None = None) -> dict[str, Any]:
    element = "i64" if described["element"] == "index" else described["element"].removeprefix("s")
    return {
        "name": name,
        "element": element,
        "shape": described["shape"],
        "scalar": described["scalar"],
        "written": "written" in described,
        "updated": "updated" in described,
        "sparse": described.get("sparse"),
        "default": default,
    }
