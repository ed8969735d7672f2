"""From the TOSA of any release to linalg, with the meaning that the specification gives it.

The release's own passes lower what they get right. The rest is lowered here first, in one way for
all releases. Each pattern returns None to leave its op to upstream.
"""

from collections.abc import Callable

from scons_mlir import ir
from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.tosa import elementwise, fourier, moves, pools, products, reductions
from scons_mlir.frontends.mlir.tosa.folding import hide_constants, reveal_constants
from scons_mlir.frontends.mlir.tosa.resize import resize
from scons_mlir.frontends.mlir.tosa.storage import drop_storage_casts, with_storage_types
from scons_mlir.frontends.mlir.tosa.view import Operator
from scons_mlir.ir import Builder, Module, Op
from scons_mlir.ir.rewriting import Replacement, rewrite_ops
from scons_mlir.ir.types import bit_width, is_float, is_unranked
from scons_mlir.job import Job
from scons_mlir.job.releases import major
from scons_mlir.passes.whole.kind import Calls

_PATTERNS: dict[str, Callable[[Builder, Operator], Replacement | None]] = {
    **elementwise.PATTERNS,
    **moves.PATTERNS,
    **pools.PATTERNS,
    **products.PATTERNS,
    **reductions.PATTERNS,
    "fft2d": fourier.transform,
    "resize": resize,
    "rfft2d": fourier.transform,
}
_UPSTREAM = [
    "tosa-make-broadcastable",
    "tosa-to-scf",
    "tosa-optional-decompositions",
    "tosa-to-linalg-named",
    "tosa-to-linalg",
    "tosa-to-tensor",
    "tosa-to-arith{include-apply-rescale=true}",
    "cse",  # removes the shapes that nothing uses any more, which no pass lowers
]
_NAMES_IN_17 = {"arith.maximumf": "arith.maxf", "arith.minimumf": "arith.minf"}


def lower(job: Job, text: bytes, toolchain: str) -> bytes:
    """The text is in the syntax of that toolchain, and so is the result."""
    lacks_ranks = b"tensor<*" in text
    inference = ["func.func(tosa-infer-shapes)"] * lacks_ranks
    generic = job.opt(text, inference, generic=True, toolchain=toolchain).decode()
    module = ir.parse(with_storage_types(generic))
    _refuse_unsupported(module)
    drop_storage_casts(module)
    lower_operators(module)
    hide_constants(module)
    if major(job.toolchains[toolchain].version) == 17:
        for op in module.root.named(*_NAMES_IN_17):
            op.name = _NAMES_IN_17[op.name]
    passes = _UPSTREAM + ["canonicalize"] * lacks_ranks  # for the casts that inference leaves
    lowered = job.opt(module, [f"func.func({','.join(passes)})"], toolchain=toolchain)
    module.discard()
    return reveal_constants(lowered)


def _refuse_unsupported(module: Module) -> None:
    for op in module.walk():
        if op.name == "tosa.custom":
            raise UserError("'tosa.custom' has no defined meaning. Replace it with other ops.")
        if op.name.startswith("tosa.variable"):
            raise UserError(
                f"'{op.name}' is not supported. Pass what changes between calls as an argument "
                "with the attribute scons_mlir.state."
            )
        values = op.values if op.name.startswith("tosa.") else ()
        for type in (value.element for value in values if not is_unranked(value.type)):
            if is_float(type) and bit_width(type) < 16:
                raise UserError(
                    f"'{op.name}' on {type} is not supported. Export the model with f16 instead."
                )


def lower_operators(module: Module) -> None:
    calls = Calls(module)

    def lower(build: Builder, op: Op) -> Replacement | None:
        operator = Operator(op)
        if operator.name == "scatter":
            return moves.scatter(calls.at(build), operator)
        return _PATTERNS[operator.name](build, operator)

    rewrite_ops(module.root, lower, "tosa.scatter", *(f"tosa.{name}" for name in _PATTERNS))
