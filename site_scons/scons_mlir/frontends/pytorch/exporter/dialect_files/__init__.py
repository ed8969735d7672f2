"""Lowers a file in the torch dialect as an exported model is lowered.

Each op on tensors is read back as a call of PyTorch's operator, traced through our decompositions,
and replaced by the function that comes of it. Reshapings of dynamic sizes are lowered directly.
Weights, control flow and most arithmetic on sizes stay where they are. torch-mlir still infers
types and shapes, but `folding` keeps it from computing values.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch  # noqa: F401  # first, or torch-mlir loads the system's libstdc++, which is too old
from torch_mlir import ir

from ..lowering import FROM_FX, explaining, lower, new_context, place_in, run_passes
from ..refusal import Refusal
from ..signature import restore_unsigned
from .annotations import remove_annotations
from .arithmetic import prepare_arithmetic, replace_arithmetic
from .conversion import WHOLE, convert_to_aten, entries
from .folding import hiding_constants
from .layouts import keep_memory_formats, mark_channels_last
from .loops import replace_loops
from .quantized import remove_quantized_types
from .reading import OpRefusal
from .replacing import Replacer
from .retracing import decomposing


def lower_file(source: Path, output: Path) -> None:
    module = _parse(source)
    lower_module(module, source)
    output.write_text(str(module), encoding="utf-8")


def lower_module(
    module: Any, source: Path, blame: Callable[[str], str | None] = lambda _: None
) -> None:
    """In place. `blame` describes the operator of a named location."""
    with explaining(module, blame, source) as refuse, module.context, ir.Location.unknown():
        try:
            _replace_operators(module)
        except OpRefusal as refusal:
            named = filter(None, map(blame, re.findall(r'"(\w+)"', str(refusal.location))))
            place = place_in(source, refusal.location) or source
            operator = next(named, f"{refusal.name}\n  {place}")
            raise Refusal(f"cannot lower the operator {operator}\n{refusal}") from None
        unsigned = {name: _are_unsigned(function) for name, function in entries(module).items()}
        lower(module, refuse)
        for name, function in entries(module).items():
            if any(unsigned[name]):
                restore_unsigned(function, unsigned[name])


def _replace_operators(module: Any) -> None:
    remove_annotations(module)
    prepare_arithmetic(module)
    keep_memory_formats(module)
    convert_to_aten(module)
    remove_quantized_types(module)
    mark_channels_last(module)
    with decomposing() as table:
        replacer = Replacer(module, table)
        replacer.replace_what_is_ready()  # before torch-mlir folds any
        with hiding_constants(module):
            run_passes(module, FROM_FX + WHOLE)
        replacer.replace_all_but_selections()
        with hiding_constants(module):
            run_passes(module, FROM_FX)
        replacer.replace_all()
    replace_arithmetic(module)
    replace_loops(module)
    replacer.inline()


def _parse(source: Path) -> Any:
    try:
        return ir.Module.parse(source.read_bytes().removeprefix(b"\xef\xbb\xbf"), new_context())
    except ir.MLIRError as error:
        said = error.error_diagnostics[0]
        place = place_in(source, said.location) or source
        raise Refusal(f"{place}: {said.message}\nThe pinned torch-mlir cannot read it.") from None


def _are_unsigned(function: Any) -> list[bool]:
    type = function.attributes["function_type"].value
    spelled = map(str, [*type.inputs, *type.results])
    return [each.startswith("!torch.vtensor") and "],ui" in each for each in spelled]
