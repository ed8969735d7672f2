"""MlirExport, and which front end reads a model's file."""

import json
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.frontends.exports import UNPACK_PROGRAM
from scons_mlir.frontends.kinds import Exporter, Request
from scons_mlir.frontends.registry import DIALECTS, EXPORTERS
from scons_mlir.graph import variables
from scons_mlir.graph.lowering.checkpoint import identity_of, location_of, use_as_checkpoint
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.remembering import remembered
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.job import Job
from scons_mlir.stage import Stage

_DEFAULT_FUNCTION = "model"


@dataclass(frozen=True)
class Exported:
    exporter: Exporter
    request: Request
    #: The node of the model's file.
    model: Any


#: By the node of each export.
EXPORTS: dict[Any, Exported] = {}


@dataclass(frozen=True)
class _WithFallback:
    export: Callable[[Job], None]
    second_try: Callable[[Job], None]
    #: How its arguments differ.
    changes: Mapping[str, Any]

    def __call__(self, job: Job) -> None:
        try:
            self.export(job)
        except UserError as error:
            self.second_try(job)
            spelled = ", ".join(f"{name}={value!r}" for name, value in self.changes.items())
            cause = str(error).partition("\n")[0].rstrip(":")
            job.notes.append(f"it is exported with {spelled}, because otherwise: {cause}")


def mlir_export(
    env: Any,
    model: str,
    source: Any,
    *,
    function: str = _DEFAULT_FUNCTION,
    arguments: Mapping[str, Any] | None = None,
    fallback: Mapping[str, Any] | None = None,
    checkpoint: Any = None,
    files: Sequence[Any] = (),
    python: str | Path | None = None,
    dtype: str = "f32",
) -> list[Any]:
    """Returns build/<model>/export/model.safetensors, which is a source for MlirProgram."""
    nodes = [file_node(env, item) for item in env.Flatten([source])]
    if not (exporter := _exporter_of(nodes[0]) if len(nodes) == 1 else None):
        *kinds, last = dict.fromkeys(suffix for each in EXPORTERS for suffix in each.suffixes)
        given = ", ".join(map(str, nodes))
        raise UserError(f"MlirExport takes one {', '.join(kinds)} or {last} file, not {given}")
    variables.mlir_variable(env, "export_dtype", dtype, "bf16 or f16 converts the model's f32")
    dtype = variables.choice("export_dtype", ["f32", "bf16", "f16"], dtype)
    name_of = project().name_of
    request = Request(
        name_of(path_of(nodes[0])),
        function,
        _as_json(arguments or {}) | (_fixed(env) if exporter.fixes else {}),
        _interpreter(python) if python else None,
        name_of(path_of(location_of(env, checkpoint))) if checkpoint else None,
        None if dtype == "f32" else dtype,
    )
    stage = exporter.stage(request)
    if changes := _as_json(fallback or {}):
        second = exporter.stage(replace(request, arguments={**request.arguments, **changes}))
        assert stage.function and second.function
        stage = stage.change(function=_WithFallback(stage.function, second.function, changes))
    stage = stage.change(files=[*stage.files, *env.Flatten([files])])
    sources = [*nodes, identity_of(env, checkpoint)] if checkpoint else nodes
    target = project().build / model / "export" / "model.safetensors"
    node = add_rule(env, stage, target, sources, watch=True)
    use_as_checkpoint(env, node)
    EXPORTS[node] = Exported(exporter, request, nodes[0])
    return [node]


def resolve(
    env: Any, model: str, sources: list[Any], export: Stage | None, checkpoint: Any
) -> tuple[list[Any], Stage | None, Any]:
    """A program's sources, first stage and weights, as its front end makes them."""
    if export or len(sources) != 1:
        return sources, export, checkpoint
    (source,) = sources
    if _exporter_of(source):
        options: dict[str, Any] = {
            "function": variables.mlir_variable(
                env,
                "function",
                _DEFAULT_FUNCTION,
                "the function that returns the PyTorch module or the JAX function",
            ),
            "python": _given_interpreter(env),
        }
        sources = mlir_export(env, model, source, checkpoint=checkpoint, **options)
    elif source in EXPORTS and checkpoint:
        raise UserError("an export has its own weights. Give checkpoint= to MlirExport instead.")
    if sources[0] in EXPORTS:
        return sources, UNPACK_PROGRAM, sources
    dialects = () if source.has_builder() else DIALECTS
    first = (each.stage for each in dialects if remembered(each.claims, path_of(source)))
    return sources, next(first, None), checkpoint


def _exporter_of(source: Any) -> Exporter | None:
    fitting = (each for each in EXPORTERS if source.suffix.lower() in each.suffixes)
    return next((e for e in fitting if not e.claims or remembered(e.claims, path_of(source))), None)


def _as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(arguments))))
    except (TypeError, ValueError) as error:
        raise UserError(f"arguments= takes a dict of what JSON can hold: {error}") from None


def _fixed(env: Any) -> dict[str, Any]:
    variables.mlir_variable(
        env, "fix", "none", "values for inputs and open sizes: 'n=1 axes=[0,2]'"
    )
    given = variables.given("fix") or ""
    try:
        pairs = (word.rsplit("=", 1) for word in shlex.split(re.sub(r",\s+(?=[-\d[])", ",", given)))
        return {name: json.loads(value) for name, value in pairs}
    except ValueError:
        raise UserError(
            f"fix='{given}' cannot be read. Give each name a number or a list, with spaces "
            "between the names: fix='batch=1 axes=[0,2]'."
        ) from None


def _given_interpreter(env: Any) -> str | None:
    variables.mlir_variable(env, "python", "the pinned one", "the interpreter that runs the model")
    given = variables.given("python")
    return str(variables.as_path(given)) if given and "/" in given else given


def _interpreter(python: str | Path) -> str:
    """Links are not followed, as a virtual environment is known by the link's own place."""
    if found := shutil.which(
        Path(python).expanduser().absolute() if "/" in str(python) else python
    ):
        return str(Path(found).absolute())
    raise UserError(f"python={python} is not a program. Give a path, such as .venv/bin/python.")
