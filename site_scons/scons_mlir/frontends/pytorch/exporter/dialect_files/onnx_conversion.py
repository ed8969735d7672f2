"""Has torch-mlir turn ONNX's ops into aten's, and keeps ONNX's meaning where that would be lost."""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from ..building import make, ops_in
from ..lowering import name_of, run_passes
from .onnx_limits import attribute, is_given, require_convertible
from .onnx_operators import RESIZE
from .quantized import DIVIDES
from .reading import like_of
from .values import integer


def convert(module: Any) -> bool:
    """Whether the file has any."""
    ops = [op for op in ops_in(module, "torch.operator") if name_of(op).startswith("onnx.")]
    if not ops:
        return False
    for op in ops:
        require_convertible(op)
        if prepare := _PREPARATIONS.get(name_of(op).removeprefix("onnx.")):
            with ir.InsertionPoint(op), op.location:
                prepare(op)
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


def _dynamic_quantization(op: Any) -> None:
    """The scale for an input of zeros is 1, which torch-mlir leaves as 0."""
    _fill_at_zeros(op, op.results[1], op.results[1], 1)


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


def _integer_product(op: Any) -> None:
    """The first zero point is for rows, but would be broadcast along them."""
    matrix, _, *zeros = op.operands
    if is_given(op, 2):
        ranks = [len(like_of(each.type).sizes or ()) for each in (zeros[0], matrix)]
        if ranks[0] == 1 < ranks[1]:
            column = ir.Type.parse(str(zeros[0].type).replace("]", ",1]"))
            op.operands[2] = make("torch.aten.unsqueeze", [zeros[0], integer(1)], column)


def _quantized_convolution(op: Any) -> None:
    """With a scale for each channel, torch-mlir computes in floats and forgets the bias's."""
    _, scale, _, _, scales, _, _, _, *bias = op.operands
    if bias and set(like_of(scales.type).sizes or ()) - {1}:
        both = make("torch.aten.mul.Tensor", [scales, scale])
        op.operands[8] = make("torch.aten.mul.Tensor", [both, *bias])


_PREPARATIONS: dict[str, Callable[[Any], None]] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrence),
    "DynamicQuantizeLinear": _dynamic_quantization,
    "LpNormalization": _normalization,
    "MatMulInteger": _integer_product,
    "PRelu": _prelu,
    "QLinearConv": _quantized_convolution,
}
