"""Runs StableHLO's own lowering, on the ops that it gets right for all types and sizes.

Any other op is hidden from it as `builtin.kept.<its name>`, with its place in the source. The pass
crashes inside an op of no dialect. MLIR's verifier refuses these names, so it runs only on parsing.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from jaxlib.mlir.passmanager import PassManager

from scons_mlir.frontends.pytorch.exporter.refusal import Refusal
from scons_mlir.frontends.stablehlo.reader.places import Places

_LOWERED = """
    abs add and atan2 broadcast_in_dim cbrt ceil clamp constant cosine count_leading_zeros divide
    exponential exponential_minus_one floor iota is_finite log log_plus_one logistic maximum minimum
    multiply negate not or popcnt power reduce_precision remainder round_nearest_afz
    round_nearest_even rsqrt select shift_left shift_right_arithmetic shift_right_logical sign sine
    slice sqrt subtract tan tanh transpose xor"""
_UPSTREAM = {f"stablehlo.{name}" for name in _LOWERED.split()}
_DIALECTS = ("stablehlo.", "chlo.", "mhlo.", "sdy.")
#: These have better lowerings than their decompositions.
_WHOLE = ("chlo.top_k", "chlo.erf")
_DECOMPOSE = "stablehlo-legalize-deprecated-ops,chlo-legalize-to-stablehlo,canonicalize"
_TYPE = re.compile(r"tensor<(?:[\d?]+x)*(?:i1|u?i(?:8|16|32|64)|bf16|f(?:16|32|64))>")

stablehlo.register_stablehlo_passes()


def lower_in_part(module: Any, source: Path, output: Path) -> None:
    """Writes the generic form."""
    places = Places(source, ops_in(module, "func.call".__eq__))
    try:
        run_passes(module, "symbol-dce,cse")
        _check_types(ops_in(module, lambda name: name.startswith(_DIALECTS)), places)
        for op in ops_in(module, _WHOLE.__contains__):
            _keep(op, places)
        run_passes(module, f"func.func({_DECOMPOSE})")
        if ops_in(module, lambda name: name.startswith("shape.")):
            run_passes(module, "func.func(shape-legalize-to-stablehlo)")
        for op in ops_in(module, lambda name: name.startswith(_DIALECTS) and name not in _UPSTREAM):
            _keep(op, places)
        run_passes(module, "stablehlo-legalize-to-linalg,canonicalize")
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        raise Refusal(
            f"{places.at(first.location) or source}: {first.message.partition(': %')[0]}\n"
            "StableHLO's passes cannot lower it. Write that line with other operators."
        ) from None
    with output.open("wb") as file:
        module.operation.print(file=file, binary=True, print_generic_op_form=True)


def run_passes(module: Any, pipeline: str) -> None:
    passes = PassManager.parse(f"builtin.module({pipeline})")
    passes.enable_verifier(False)
    passes.run(module.operation)


def ops_in(module: Any, is_wanted: Callable[[str], bool]) -> list[Any]:
    """Each after those within it."""
    found = []

    def visit(op: Any) -> Any:
        if is_wanted(op.name):
            found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    return found


def replace(op: Any, name: str, attributes: dict[str, Any]) -> None:
    """By an op that no pass knows, with the same operands, results and regions."""
    new = ir.Operation.create(
        f"builtin.kept.{name}",
        [result.type for result in op.results],
        list(op.operands),
        attributes,
        regions=len(op.regions),
        loc=op.location,
        ip=ir.InsertionPoint(op),
    )
    for old_region, region in zip(op.regions, new.regions, strict=True):
        for block in list(old_region):
            block.append_to(region)
    for old, result in zip(op.results, new.results, strict=True):
        old.replace_all_uses_with(result)
    op.erase()


def _keep(op: Any, places: Places) -> None:
    attributes = {name: op.attributes[name] for name in op.attributes}
    attributes["place"] = ir.StringAttr.get(places.of(op))
    replace(op, op.name, attributes)


def _check_types(ops: list[Any], places: Places) -> None:
    """The op that makes a value is named rather than one that uses it."""
    made, used = ([(op, x) for op in ops for x in getattr(op, n)] for n in ("results", "operands"))
    for op, value in made + used:
        if not _TYPE.fullmatch(type := str(value.type)):
            raise Refusal(
                f"{places.of(op)}: '{op.name}' on {type} is not supported.\n"
                "Use ranked tensors of bool, integers of 8 to 64 bits, f16, bf16, f32 or f64."
            )
