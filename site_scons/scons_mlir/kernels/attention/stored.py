"""Whether a kernel that a user has scheduled or tuned is one that an attention would replace.

Kernels get their names stages later, so this goes by what a name says of its loops. A wrong yes
only leaves an attention in several kernels.
"""

import fnmatch
import itertools
import math
import operator
import re
from collections.abc import Iterator, Sequence

from scons_mlir.analysis.generic import Generic
from scons_mlir.ir.types import Extent
from scons_mlir.kernels.attention.recognition import Found
from scons_mlir.kernels.machine import Machine

_NAME = re.compile(r"([a-z]+)_((?:\d+|N)(?:x(?:\d+|N))*)_")
#: A prime, which stands for an open size in a product of sizes.
_OPEN = 1_000_003


def stored_name_for(found: Found, stored: Sequence[str], machine: Machine) -> str | None:
    """The first such name or pattern. None if one is for the attention's own kernel."""
    own = _description("attention", [axis.size for index in found.indices for axis in index])
    if any(name.startswith("attention") and _may_match(name, own) for name in stored):
        return None
    parts = list(map(Generic, found.replaced))
    return next((n for n in stored if any(_may_name(n, part, machine) for part in parts)), None)


def _may_name(name: str, op: Generic, machine: Machine) -> bool:
    labels = ["map", "gather", "copy"]
    if op.reductions:
        labels = ["matmul", "matvec"] if len(op.inputs) > 1 else ["reduce"]
    if not (spelled := _NAME.match(name)):
        return any(_may_match(name, _description(label, op.sizes)) for label in labels)
    # Loops may have been merged or split, which changes neither of these counts.
    sizes = [_OPEN if size == "N" else int(size) for size in spelled[2].split("x")]
    inner = list(itertools.accumulate(reversed(sizes), operator.mul, initial=1))
    terms = math.prod(op.sizes[loop] or _OPEN for loop in op.reductions)
    is_alike = terms in inner and any(inner[-1] == n * terms for n in _results(op, machine))
    return spelled[1] in labels and is_alike


def _results(op: Generic, machine: Machine) -> Iterator[int]:
    """How many it may compute: packing fills a product's last panel."""
    *others, columns = (size or _OPEN for size in op.outputs[0].shaped.sizes or (1,))
    yield math.prod(others) * columns
    for vectors in machine.tile_widths if op.reductions and len(op.inputs) > 1 else ():
        width = vectors * machine.lanes("f32")
        yield math.prod(others) * width * (columns if columns == _OPEN else -(-columns // width))


def _description(label: str, sizes: Sequence[Extent]) -> str:
    return f"{label}_{'x'.join(str(size or 'N') for size in sizes)}_f32_"


def _may_match(pattern: str, description: str) -> bool:
    """Whatever hash follows."""
    return pattern.startswith(description) or fnmatch.fnmatch(description + "0" * 8, pattern)
