"""The rules by which a program knows whether weights belong to it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scons_mlir.frontends.identity import WriteIdentity, WritePair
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
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.job import Job
from scons_mlir.stage import Makes, Stage

#: Where, in a target's folder, the executable and the libraries say what they were built for.
PROGRAM_PAIR, LIBRARY_PAIR = ".paired", "library/.paired"


def add_identity(env: Any, layout: Layout, checkpoint: Any) -> Any:
    """It changes with the model and its settings, but not with the values of its weights."""
    (weights,) = env.Flatten([checkpoint])
    own = described_at(location_of(env, weights))
    read = list(filter(None, map(described_at, dict.fromkeys(_ancestors(layout.sources)))))
    # Comments are gone after the import, so editing one links nothing.
    imported = [layout.made[m] for m in (Makes.IMPORTED, Makes.CONSTANTS) if m in layout.made]
    model = [*(imported or layout.sources), *(each.description for each in read)]
    rules = (project().rules[path_of(node)] for node in layout.outputs.values())
    model += (rule.sources[-1] for rule in rules if rule.override)
    write = WriteIdentity(own is None, own in read, own.settings if own else None)
    # New weights rerun the export's steps and no others. This is the one that unpacks its mark.
    stage = Stage("identity" if own else "export", function=write, toolchain=None)
    return add_rule(env, stage, layout.folder / "identity.json", [weights, *model])


def identity_object(env: Any, identity: Any) -> Any:
    path = Path(identity.abspath).with_suffix(".o")
    return add_rule(env, Stage("identity", function=_embed_identity), path, [identity])


def link_paired(env: Any, identity: Any, checkpoint: Any, layout: Layout, pair: str) -> Any:
    """The link to the checkpoint. Programs that a build leaves alone share it, so it comes after
    a file that tells them which model it now serves."""
    folder, location = Path(identity.abspath).parent, location_of(env, checkpoint)
    stage = Stage("weights", function=WritePair(weights_state(location)), toolchain=None)
    # An export names its program itself.
    before = _ancestors(layout.sources) if described_at(location) else ()
    files = [node for node in before if not node.has_builder()]
    node = add_rule(env, stage, folder / pair, [identity, location, *files], cached=False)
    link = link_checkpoint(env, checkpoint, folder)
    env.Requires(link, node)
    return link


def _embed_identity(job: Job) -> None:
    embed(job, "sconsMlirIdentity", job.source.read_bytes())


def _ancestors(nodes: list[Any]) -> Iterator[Any]:
    waiting, seen = list(nodes), set()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.sources
            yield node
