"""Lowers a file in the torch dialect as an exported model is lowered.

Each op on tensors is read back as a call of PyTorch's operator, traced through our decompositions,
and replaced by the function that comes of it. Reshapings of dynamic sizes are lowered directly.
Weights, control flow and most arithmetic on sizes stay where they are.
"""

from pathlib import Path
from typing import Any

import torch  # noqa: F401  # first, or torch-mlir loads the system's libstdc++, which is too old
from torch_mlir import ir

from ..building import ops_in
from ..lowering import (
    FROM_FX,
    MATCH_QUANTIZED,
    explaining,
    lower,
    name_of,
    new_context,
    place_in,
    run_passes,
)
from ..refusal import Refusal
from ..signature import restore_unsigned
from .annotations import remove_annotations
from .arithmetic import prepare_arithmetic, replace_arithmetic
from .replacing import Replacer
from .retracing import decomposing
from .writes import keep_changed, return_mutable_arguments, take_by_value

#: torch-mlir's decompositions have faults of their own.
_WHOLE = "{decompose-complex-ops=false}"
_TO_FUNCTIONS = (
    "symbol-dce,torch-prepare-for-globalize-object-graph,torch-globalize-object-graph,"
    "symbol-dce,inline"
)


def lower_file(source: Path, output: Path) -> None:
    module = _parse(source)
    with explaining(module, file=source) as refuse, module.context, ir.Location.unknown():
        with decomposing() as table:
            replacer = Replacer(module, source, table)
            remove_annotations(module)
            prepare_arithmetic(module)
            _convert_to_aten(module)
            replacer.replace_what_is_ready()  # before torch-mlir folds any
            run_passes(module, f"{MATCH_QUANTIZED},{FROM_FX}{_WHOLE}")
            replacer.replace_all_but_selections()
            run_passes(module, FROM_FX)
            replacer.replace_all()
        replace_arithmetic(module)
        replacer.inline()
        unsigned = {_name(function): _are_unsigned(function) for function in _entries(module)}
        lower(module, refuse)
        for function in _entries(module):
            if any(are_unsigned := unsigned[_name(function)]):
                restore_unsigned(function, are_unsigned)
    output.write_text(str(module), encoding="utf-8")


def _parse(source: Path) -> Any:
    try:
        return ir.Module.parse(source.read_bytes().removeprefix(b"\xef\xbb\xbf"), new_context())
    except ir.MLIRError as error:
        said = error.error_diagnostics[0]
        place = place_in(source, said.location) or source
        raise Refusal(f"{place}: {said.message}\nThe pinned torch-mlir cannot read it.") from None


def _convert_to_aten(module: Any) -> None:
    """The FX importer's files have that form already."""
    is_script = bool(ops_in(module, "torch.nn_module"))
    if is_script:
        run_passes(module, _TO_FUNCTIONS)
    mutable = {}
    for function in _entries(module):
        if positions := "sym_visibility" not in function.attributes and (
            return_mutable_arguments(function)
        ):
            mutable[_name(function)] = positions
            if not is_script:
                take_by_value(function, positions)
    if is_script or mutable:
        run_passes(module, "torch-function-to-torch-backend-pipeline" + _WHOLE)
        for function in _entries(module):
            keep_changed(function, mutable.get(_name(function), []))
    elif from_onnx := [
        op for op in ops_in(module, "torch.operator") if name_of(op).startswith("onnx.")
    ]:
        for op in from_onnx:
            if name_of(op) == "onnx.PRelu":  # it would become prelu, which broadcasts otherwise
                op.attributes["name"] = ir.StringAttr.get("torch.aten._prelu_kernel")
        run_passes(module, "torch-onnx-to-torch-backend-pipeline" + _WHOLE)


def _entries(module: Any) -> list[Any]:
    return [f for f in ops_in(module, "func.func") if len(f.regions[0].blocks) == 1]


def _name(function: Any) -> str:
    return str(function.attributes["sym_name"].value)


def _are_unsigned(function: Any) -> list[bool]:
    type = function.attributes["function_type"].value
    spelled = map(str, [*type.inputs, *type.results])
    return [each.startswith("!torch.vtensor") and "],ui" in each for each in spelled]
