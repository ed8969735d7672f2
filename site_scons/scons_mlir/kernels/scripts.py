"""A user's script as a module of its own, beside a copy of its kernel.

There it is the `@__transform_main` of a run that sees nothing else, as it would be for mlir-opt.
"""

from scons_mlir.ir import Op
from scons_mlir.ir.writer import write
from scons_mlir.job import Job
from scons_mlir.job.transforms import with_handles_bound
from scons_mlir.kernels.named import Wishes, with_named_ops

#: The module that holds a module for each such kernel.
OWN = "own_schedules"
#: What the places in a script's text are called, once it is among the kernels.
LABEL = "script"
TAG = "transform.target_tag"
APPLY_OWN = "any(builtin.module(transform-interpreter{debug-payload-root-tag=kernel}))"

_ANY = "!transform.any_op"
_OPENING = "module attributes {transform.with_named_sequence} { "


def as_module(job: Job, script: str) -> str:
    """In the generic form, with each op's line in the text and without aliases."""
    if not Wishes(script).is_module:
        script = (
            f"transform.named_sequence @__transform_main(%.all: {_ANY}) {{ %kernel = "
            f'transform.structured.match ops{{["func.func"]}} in %.all : ({_ANY}) -> {_ANY}'
            f" {script}\ntransform.yield }}"
        )
    if "transform.with_named_sequence" not in script:
        script = f"{_OPENING}{script}\n}}"
    flags = ["--mlir-print-op-generic", "--mlir-print-debuginfo", "--mlir-print-local-scope"]
    flags.append("--mlir-print-op-on-diagnostic=false")
    printed = job.run("mlir-opt", *flags, stdin=with_handles_bound(script).encode()).decode()
    return printed.replace('loc("<stdin>"', f'loc("{LABEL}"')


def beside_kernel(function: Op, script: str, module: str) -> str:
    """`module` is what `as_module` has made of the script."""
    kernel = write(with_named_ops(function, Wishes(script)))
    payload = f'module attributes {{{TAG} = "kernel"}} {{\n{kernel}}}'
    return f"module @{function.symbol} {{\n{payload}\n{module}}}\n"


def scheduled_in(owner: Op) -> list[tuple[str, list[Op]]]:
    """For each kernel of the module OWN, its name and the ops that its script has left."""
    pairs = (pair for block in owner.blocks() for pair in block.ops)
    return [(pair.symbol, pair.body.ops[0].body.ops) for pair in pairs]
