"""Brings a file from TorchScript or ONNX to the FX importer's form: aten ops on typed values."""

from typing import Any

from torch_mlir import ir

from ..building import ops_in
from ..lowering import run_passes
from .folding import hiding_constants, simplify
from .onnx.conversion import convert
from .writes import (
    expose_aliases,
    keep_changed,
    refusals_of_writes,
    return_mutable_arguments,
    take_by_value,
)

#: torch-mlir's decompositions have faults of their own.
WHOLE = "{decompose-complex-ops=false}"
_TO_FUNCTIONS = (
    "symbol-dce,torch-prepare-for-globalize-object-graph,torch-globalize-object-graph,"
    "symbol-dce,inline{default-pipeline=}"
)
_INLINE_SLOTS = (
    "torch-adjust-calling-conventions,func.func(canonicalize),torch-inline-global-slots,"
    "torch-erase-module-initializer,func.func(canonicalize)"
)
#: Each leaves more that could be folded: ops that worked in place, and then views.
_TO_VALUES = (
    "func.func(canonicalize,torch-recompose-complex-ops,torch-reduce-op-variants)",
    "func.func(canonicalize),symbol-dce,func.func(torch-maximize-value-semantics)",
)


def convert_to_aten(module: Any) -> None:
    if is_script := bool(ops_in(module, "torch.nn_module")):
        with hiding_constants(module):
            run_passes(module, _TO_FUNCTIONS)
    mutable = {
        name: positions
        for name, function in entries(module).items()
        if (positions := return_mutable_arguments(function))
    }
    if not is_script:
        for name, positions in mutable.items():
            take_by_value(entries(module)[name], positions)
    if is_script or mutable:
        _to_values(module)
        for name, positions in mutable.items():
            keep_changed(entries(module)[name], positions)
    elif convert(module):
        simplify(module, "torch-onnx-to-torch-backend-pipeline" + WHOLE)


def _to_values(module: Any) -> None:
    with hiding_constants(module):
        run_passes(module, _INLINE_SLOTS)
    expose_aliases(module)
    refusals = refusals_of_writes(module)
    for pipeline in _TO_VALUES:
        with hiding_constants(module):
            run_passes(module, pipeline)
    simplify(module, "torch-simplification-pipeline" + WHOLE)
    try:
        with hiding_constants(module, of_integers=False):
            run_passes(module, "torch-lower-to-backend-contract{decompose=false}")
    except ir.MLIRError:
        # It reports a write that it could not remove only as a wrong type.
        for op in ops_in(module, "torch.overwrite.tensor.contents"):
            if refusal := refusals.get(str(op.location)):
                raise refusal from None
        raise


def entries(module: Any) -> dict[str, Any]:
    """The public functions, by name."""
    return {
        function.attributes["sym_name"].value: function
        for function in ops_in(module, "func.func")
        if len(function.regions[0].blocks) == 1 and _is_public(function)
    }


def _is_public(function: Any) -> bool:
    given = function.attributes
    return "sym_visibility" not in given or given["sym_visibility"].value == "public"
