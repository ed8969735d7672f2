"""The rules by which a program knows whether weights belong to it."""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from scons_mlir.engine.perform import inputs_beside
from scons_mlir.frontends.checkpoint import State, read_location
from scons_mlir.frontends.identity import WriteIdentity, WritePair, write_export
from scons_mlir.graph.lowering.call import embed
from scons_mlir.graph.lowering.checkpoint import (
    described_at,
    link_checkpoint,
    location_of,
    weights_state,
)
from scons_mlir.graph.lowering.layout import Layout
from scons_mlir.graph.project import project
from scons_mlir.graph.rules.recipe import path_of
from scons_mlir.graph.rules.rule import add_rule, file_node
from scons_mlir.job import Job
from scons_mlir.stage import Makes, Stage
from scons_mlir.system import shipped

#: Where, in a target's folder, the executable and the libraries say what they were built for.
PROGRAM_PAIR, LIBRARY_PAIR = ".paired", "library/.paired"
_work_of = operator.attrgetter("passes", "tool", "arguments", "function", "files", "plugins")


def add_identity(
    env: Any,
    layout: Layout,
    checkpoint: Any,
    stock: Sequence[Stage],
    edit: Callable[..., Any] | None,
) -> Any:
    """It changes with the model and its settings, but not with the values of its weights.

    The `stock` stages keep a model's meaning. Any other may change it, and so may an override.
    """
    (weights,) = env.Flatten([checkpoint])
    path = layout.folder / "identity.json"
    if not (own := described_at(location_of(env, weights))):
        # New weights rerun the export's steps and no others. This one unpacks its mark.
        return add_rule(
            env, Stage("export", function=write_export, toolchain=None), path, [weights]
        )
    before = list(_ancestors(layout.sources))
    read = list(filter(None, map(described_at, before)))
    # Comments are gone after the import, so editing one links nothing.
    imported = [layout.made[m] for m in (Makes.IMPORTED, Makes.CONSTANTS) if m in layout.made]
    rules = {name: project().rules[path_of(node)] for name, node in layout.outputs.items()}
    overrides = {name: rule.sources[-1] for name, rule in rules.items() if rule.override}
    usual = {stage.name: _work_of(stage) for stage in stock}
    users = [stage for stage in layout.pipeline if _work_of(stage) != usual.get(stage.name)]
    changes = [*overrides.items(), *((stage.name, layout.outputs[stage.name]) for stage in users)]
    shared = [*(imported or layout.sources), *(each.description for each in read)]
    apart = [node for name, node in changes if rules[name].target.parent == layout.folder]
    shared += (node for _, node in changes if node not in apart)
    write = WriteIdentity(own in read, own.settings, len(shared))
    step = Stage("identity", function=write, toolchain=None)
    node = add_rule(env, step, path, [weights, *shared, *apart])
    # The first stage may be the user's export, which makes the model.
    written = _files_of([layout.pipeline.stages[0], *users], edit)
    files = [*before, *overrides.values(), *(file_node(env, file) for file in written)]
    node.attributes.written_in = [each for each in files if not each.has_builder()]
    return node


def identity_object(env: Any, identity: Any) -> Any:
    path = Path(identity.abspath).with_suffix(".o")
    return add_rule(env, Stage("identity", function=_embed_identity), path, [identity])


def link_paired(env: Any, identity: Any, checkpoint: Any, pair: str) -> Any:
    """The link to the checkpoint. Programs that a build leaves alone share it, so it comes after
    a file that tells them which model it now serves."""
    folder, location = Path(identity.abspath).parent, location_of(env, checkpoint)
    link = link_checkpoint(env, checkpoint, folder)
    if described_at(location):  # an export names its program itself
        write = partial(_write_pair, weights_state(location))
        stage = Stage("weights", function=write, toolchain=None)
        sources = [identity, location, *identity.attributes.written_in]
        env.Requires(link, add_rule(env, stage, folder / pair, sources, cached=False))
    return link


def _write_pair(state: State, job: Job) -> None:
    """Weights that the build converts have no state until it has run."""
    WritePair(state or read_location(job.sources[1]).state)(job)


def _embed_identity(job: Job) -> None:
    embed(job, "sconsMlirIdentity", job.source.read_bytes())


def _files_of(stages: Sequence[Stage], edit: object) -> list[Path]:
    """The user's own that these name, or are written in."""
    files = {file for stage in stages for file in (*inputs_beside(stage), *stage.plugins)}
    code = [edit, *(each for stage in stages for each in (stage.function, *stage.passes))]
    files |= {Path(inspect.getfile(each)).absolute() for each in code if inspect.isfunction(each)}
    ours = (f"{shipped.PACKAGE}/", f"{shipped.MODELS}/")
    return sorted(file for file in files if not str(file).startswith(ours) and file.is_file())


def _ancestors(nodes: list[Any]) -> Iterator[Any]:
    waiting, seen = list(nodes), set()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.sources
            yield node
