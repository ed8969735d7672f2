"""Has torch-mlir turn ONNX's ops into aten's, and keeps ONNX's meaning where that would be lost."""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from ...building import make, ops_in
from ...lowering import name_of, run_passes
from ..quantized import DIVIDES
from ..reading import like_of
from ..reshaping import GROUPS, REGROUP
from ..values import cast, integer
from .limits import attribute, is_given, require_convertible
from .registry import sizes_in, take_over, takes
from .stretched import RESIZE


def convert(module: Any) -> bool:
    """Whether the file has any."""
    ops = [op for op in ops_in(module, "torch.operator") if name_of(op).startswith("onnx.")]
    if not ops:
        return False
    for op in ops:
        kind = name_of(op).removeprefix("onnx.")
        require_convertible(op)
        with ir.InsertionPoint(op), op.location:
            if takes(op, kind):
                take_over(op, kind)
            elif kind in _PREPARATIONS:
                _PREPARATIONS[kind](op)
    run_passes(module, "func.func(convert-torch-onnx-to-torch)")
    for op in ops_in(module, "torch.aten.quantize_per_"):
        op.attributes[DIVIDES] = ir.UnitAttr.get()
    for op in ops_in(module, f"torch.{RESIZE}"):
        # Naming the rounding tells it from PyTorch's resizing of the same name.
        if "," not in (mode := op.operands[3].owner.attributes["value"].value):
            with ir.InsertionPoint(op), op.location:
                type = op.operands[3].type
                op.operands[3] = make("torch.constant.str", [], type, value=f'"{mode},floor"')
    return True


def _prelu(op: Any) -> None:
    """It would become prelu, which broadcasts otherwise."""
    op.attributes["name"] = ir.StringAttr.get("torch.aten._prelu_kernel")


def _constant(op: Any) -> None:
    """torch-mlir mistakes the type of an empty one."""
    if 0 in (sizes := like_of(op.result.type).sizes or ()):
        element = str(op.result.type).rpartition(",")[2]
        value = f"dense<> : tensor<{'x'.join(map(str, sizes))}x{element}"
        op.result.replace_all_uses_with(
            make("torch.vtensor.literal", [], op.result.type, value=value)
        )
        op.erase()


def _loop(op: Any) -> None:
    """torch-mlir needs one type for a carried value. The casts are checked at run time."""
    body = op.regions[0].blocks[0]
    end = list(body)[-1]
    for number, argument in enumerate(list(body.arguments)[2:]):
        result, given = op.results[number], op.results[number].type
        op.operands[2 + number] = cast(op.operands[2 + number], argument.type)
        with ir.InsertionPoint(end):
            end.operands[1 + number] = cast(end.operands[1 + number], argument.type)
        if given != argument.type:
            result.set_type(argument.type)
            with ir.InsertionPoint.after(op):
                result.replace_all_uses_except(
                    as_given := cast(result, given), as_given.owner.operation
                )


def _reshape(op: Any) -> None:
    """With dynamic sizes, torch-mlir's never fuses."""
    if groups := attribute(op, GROUPS):
        text = ir.Type.parse("!torch.str")
        spelled = make("torch.constant.str", [], text, value=f'"{groups[0]}"')
        operands = [
            op.operands[0],
            sizes_in(op.operands[1]),
            spelled,
            integer(sum(attribute(op, "allowzero"))),
        ]
        name = {"name": ir.StringAttr.get(REGROUP)}
        own = ir.Operation.create("torch.operator", [op.result.type], operands, name)
        op.result.replace_all_uses_with(own.result)
        op.erase()


def _normalization(op: Any) -> None:
    """A vector of zeros stays so, where torch-mlir gives NaN."""
    _fill_at_zeros(op, op.result, op.operands[0], 0)


def _fill_at_zeros(op: Any, result: Any, tested: Any, number: int) -> None:
    uses = [(use.owner, use.operand_number) for use in result.uses]
    with ir.InsertionPoint.after(op):
        truths = ir.Type.parse(f"{str(tested.type).rpartition(',')[0]},i1>")
        is_zero = make("torch.aten.logical_not", [tested], truths)
        filled = make("torch.aten.masked_fill.Scalar", [result, is_zero, integer(number)])
    for user, position in uses:
        user.operands[position] = filled


def _recurrence(op: Any) -> None:
    """torch-mlir runs every sequence to the end, whatever lengths are given."""
    if is_given(op, 4):
        number, truth, alone = (
            ir.Type.parse(f"!torch.{t}") for t in ("int", "bool", "vtensor<[],si32>")
        )
        shortest = make(
            "torch.aten.item", [make("torch.aten.min", [op.operands[4]], alone)], number
        )
        dim = integer(sum(attribute(op, "layout")))
        steps = make("torch.aten.size.int", [op.operands[0], dim], number)
        message = f"{name_of(op)} is supported only with sequence_lens of the whole length"
        holds = make("torch.aten.eq.int", [shortest, steps], truth)
        attributes = {"message": ir.StringAttr.get(message)}
        ir.Operation.create("torch.runtime.assert", [], [holds], attributes)


_PREPARATIONS: dict[str, Callable[[Any], None]] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrence),
    "Constant": _constant,
    "Loop": _loop,
    "LpNormalization": _normalization,
    "PRelu": _prelu,
    "Reshape": _reshape,
}
