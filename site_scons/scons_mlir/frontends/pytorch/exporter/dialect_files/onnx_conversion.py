"""Has torch-mlir turn ONNX's ops into aten's, and keeps ONNX's meaning where that would be lost."""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from ..building import make, ops_in
from ..lowering import name_of, run_passes
from .onnx_operators import RESIZE
from .quantized import DIVIDES
from .reading import OpRefusal, like_of
from .values import integer


def convert(module: Any) -> bool:
    """Whether the file has any."""
    ops = [op for op in ops_in(module, "torch.operator") if name_of(op).startswith("onnx.")]
    if not ops:
        return False
    for op in ops:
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


def _attribute(op: Any, name: str) -> Any:
    return op.attributes[key] if (key := f"torch.onnx.{name}") in op.attributes else None


def _prelu(op: Any) -> None:
    """It would become prelu, which broadcasts otherwise."""
    op.attributes["name"] = ir.StringAttr.get("torch.aten._prelu_kernel")


def _resize(op: Any) -> None:
    if (policy := _attribute(op, "keep_aspect_ratio_policy")) and policy.value != "stretch":
        raise OpRefusal(op, "keep_aspect_ratio_policy is not supported. Give the exact sizes.")


def _pool(op: Any) -> None:
    """torch-mlir computes the padding from the declared sizes."""
    is_same = "SAME" in str(_attribute(op, "auto_pad"))
    sizes = (like_of(op.operands[0].type).sizes or ())[2:] if is_same else ()
    strides = _attribute(op, "strides") or ()
    if any(size is None and step.value > 1 for size, step in zip(sizes, strides, strict=False)):
        raise OpRefusal(op, "auto_pad with a stride needs static sizes. Give those, or pads.")


def _quantization(op: Any) -> None:
    if any(str(each.type).endswith("ui16>") for each in (*op.operands, *op.results)):
        raise OpRefusal(op, "torch-mlir has no quantized uint16. Use int16 or 8 bits.")
    if (size := _attribute(op, "block_size")) and size.value:
        raise OpRefusal(op, "block_size is not supported. Give a scale for each channel.")


def _dynamic_quantization(op: Any) -> None:
    """The scale for an input of zeros is 1, which torch-mlir leaves as 0."""
    scale = op.results[1]
    uses = [(use.owner, use.operand_number) for use in scale.uses]
    with ir.InsertionPoint.after(op):
        is_zero = make("torch.aten.logical_not", [scale], ir.Type.parse("!torch.vtensor<[],i1>"))
        mended = make("torch.aten.masked_fill.Scalar", [scale, is_zero, integer(1)])
    for user, position in uses:
        user.operands[position] = mended


def _integer_product(op: Any) -> None:
    """The first zero point is for rows, but would be broadcast along them."""
    matrix, _, *zeros = op.operands
    if zeros and str(zeros[0].type) != "!torch.none":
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
    **dict.fromkeys(("AveragePool", "MaxPool", "LpPool"), _pool),
    **dict.fromkeys(("QuantizeLinear", "DequantizeLinear"), _quantization),
    "DynamicQuantizeLinear": _dynamic_quantization,
    "MatMulInteger": _integer_product,
    "PRelu": _prelu,
    "QLinearConv": _quantized_convolution,
    "Resize": _resize,
}
