"""The files that other rules must make before a stage runs, though they are not its sources."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import SCons.Errors
import SCons.Node.FS

from scons_mlir.engine.perform import inputs_beside
from scons_mlir.errors import UserError
from scons_mlir.graph.rules import finding
from scons_mlir.graph.signing.signature import nodes_named
from scons_mlir.stage import Stage
from scons_mlir.system.shipped import is_ours


def prerequisites(stage: Stage, target: Any, found: Sequence[str]) -> list[Any]:
    """`found` is what the stage read in its last run."""
    nodes = list(_nodes_at(target.fs, inputs_beside(stage)))
    with contextlib.suppress(UserError, OSError, RecursionError):  # running it will tell
        nodes += nodes_named(stage)
    read = filter(_is_made, _nodes_at(target.fs, finding.files_in(found)))
    nodes += (node for node in read if not _comes_from(node, target))
    return [node for node in nodes if _is_made(node) and node is not target]


def _nodes_at(fs: Any, paths: Iterable[Path]) -> Iterator[Any]:
    for path in (path for path in paths if not is_ours(path)):
        with contextlib.suppress(SCons.Errors.UserError, TypeError):  # SCons knows no such file
            yield fs.Entry(str(path), create=False)


def _is_made(node: Any) -> bool:
    """Every folder has a builder, which only makes it empty."""
    is_folder = isinstance(node, SCons.Node.FS.Dir)
    return bool(node.has_explicit_builder() if is_folder else node.has_builder())


def _comes_from(node: Any, earlier: Any) -> bool:
    seen, waiting = set(), [node]
    while waiting and earlier not in seen:
        seen.add(each := waiting.pop())
        waiting += {*each.all_children(scan=False), *(each.prerequisites or ())} - seen
    return earlier in seen
