"""Rewrites the linalg that an older MLIR printed so that the `new` toolchain reads it.

This works on text, as no one toolchain reads both sides. Bytecode does not cross versions either.
"""

import itertools
import math
import re

from scons_mlir.errors import UserError
from scons_mlir.ir import Shaped
from scons_mlir.job import Job

_MIN_MAX = re.compile(r"(?<== )arith\.(min|max)f\b")
_EXPAND = re.compile(
    r"(?P<result>%[\w.$-]+) = (?P<op>(?P<dialect>tensor|memref)\.expand_shape (?P<source>%\S+)"
    r" (?P<groups>\[[\d\[\], ]*\]))(?P<rest>(?: \{.*\})? : (?P<from>.*) into (?P<to>.*))"
)


def upgrade(job: Job) -> None:
    text = job.source.read_text(encoding="utf-8")
    numbers = itertools.count()
    upgraded = _MIN_MAX.sub(r"arith.\1imumf", text)
    upgraded = _EXPAND.sub(lambda op: _add_output_shape(op, next(numbers)), upgraded)
    job.output.write_bytes(job.opt(upgraded.encode()))


def _add_output_shape(op: re.Match[str], number: int) -> str:
    sizes = Shaped.of(op["to"]).sizes
    shape = [str(size) for size in sizes]
    lines = []
    for source_axis, group in enumerate(re.findall(r"\[([\d, ]+)\]", op["groups"])):
        axes = [int(axis) for axis in group.split(",")]
        open_axes = [axis for axis in axes if sizes[axis] is None]
        if len(open_axes) > 1:
            raise UserError(f"cannot tell the sizes of {op['to']} from {op['from']}")
        for axis in open_axes:
            size = shape[axis] = f"%expanded{number}_{axis}"
            known = math.prod(sizes[other] or 1 for other in axes)
            lines += [
                f"{size}_axis = arith.constant {source_axis} : index",
                f"{size}_all = {op['dialect']}.dim {op['source']}, {size}_axis : {op['from']}",
                f"{size}_known = arith.constant {known} : index",
                f"{size} = arith.divui {size}_all, {size}_known : index",
            ]
    lines.append(f"{op['result']} = {op['op']} output_shape [{', '.join(shape)}]{op['rest']}")
    return " ".join(lines)
