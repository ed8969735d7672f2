"""Writes files whose ops torch-mlir would get wrong, and what PyTorch computes for each entry."""

import pickle
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch_mlir import fx

decomposed = torch.ops.quantized_decomposed
SPELLED = {
    **{torch.float32: "f32", torch.bool: "i1", torch.uint8: "ui8"},
    **{torch.int8: "si8", torch.int32: "si32", torch.int64: "si64"},
}
#: With ties, numbers beside ties, and numbers that saturate.
REALS = torch.cat([torch.arange(-300, 300) * 0.05, torch.tensor([1e6, -1e6])]).view(2, -1)
BYTES = torch.tensor([[0, 255, 128, 7], [200, 3, 127, 90]], dtype=torch.uint8)
IMAGE = torch.arange(4 * 70 * 70.0).view(1, 4, 70, 70)
#: By a file and an entry: the inputs and the results.
CALLS = {}


def builtin(x):
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{SPELLED[x.dtype]}>"


def typed(x):
    return f"!torch.vtensor<{list(x.shape)},{SPELLED[x.dtype]}>"


def literal(x):
    return f"torch.vtensor.literal(dense<{str(x.tolist()).lower()}> : {builtin(x)}) : {typed(x)}"


def onnx(name, op, operands, result, **attributes):
    """An entry of one op, whose first operand is its input. None leaves one out."""
    lines = [
        f"%v{n} = {'torch.constant.none' if x is None else literal(x)}"
        for n, x in enumerate(operands)
    ]
    is_folded = name.startswith("folded")
    names = ", ".join(f"%v{n}" if n or is_folded else "%x" for n in range(len(operands)))
    types = ", ".join("!torch.none" if x is None else typed(x) for x in operands)

    def spell(value):
        if isinstance(value, list):
            return f"[{', '.join(map(spell, value))}]"
        return f'"{value}"' if isinstance(value, str) else f"{value} : si64"

    given = ", ".join(f"torch.onnx.{key} = {spell(value)}" for key, value in attributes.items())
    CALLS["onnx", name] = [operands[0]], [result]
    return f"""func.func @{name}(%x: {typed(operands[0])}) -> {typed(result)} attributes {{
        torch.onnx_meta.ir_version = 9 : si64, torch.onnx_meta.opset_version = 19 : si64}} {{
      {"  ".join(lines)}
      %y = torch.operator "onnx.{op}"({names}) {{{given}}} : ({types}) -> {typed(result)}
      return %y : {typed(result)}
    }}\n"""


def onnx_entries():
    t, x = torch.tensor, torch.randn(1, 2, 5, 4)
    numbers = t([-7, 2**60 + 3]), t([2, -3])
    yield onnx("folded_quotient", "Div", numbers, torch.div(*numbers, rounding_mode="trunc"))
    yield onnx("folded_remainder", "Mod", numbers, torch.remainder(*numbers))
    yield onnx("folded_cast", "Cast", [BYTES], BYTES.float(), to=1)

    sums = F.avg_pool2d(F.pad(x, (0, 1, 2, 0)), (3, 2), 2)
    shares = F.avg_pool2d(F.pad(x * 0 + 1, (0, 1, 2, 0)), (3, 2), 2)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [2, 0, 0, 1]}
    yield onnx("uneven", "AveragePool", [x], sums / shares, **window)
    yield onnx("padded", "AveragePool", [x], sums, count_include_pad=1, **window)
    means = F.unfold(x, 2, 2).view(1, 2, 4, 3, 2).mean(2)
    yield onnx("dilated", "AveragePool", [x], means, kernel_shape=[2, 2], dilations=[2, 2])
    yield onnx("norm", "LpPool", [x], F.lp_pool2d(x, 2, 2, 1), kernel_shape=[2, 2])

    vectors = t([[0.0, 0], [3, -4]])
    yield onnx("unit", "LpNormalization", [vectors], F.normalize(vectors))
    yield onnx("mean", "ReduceMean", [x], x.mean(2, keepdim=True), axes=[2])

    scales, sizes = t([1, 1, 1.5, 0.75]), t([1, 2, 9, 3])
    cubic = F.interpolate(x, scale_factor=(1.5, 0.75), mode="bicubic")
    yield onnx("cubic", "Resize", [x, None, scales], cubic, mode="cubic")
    aligned = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    linear = F.interpolate(x, (9, 3), mode="bilinear", align_corners=True)
    yield onnx("aligned", "Resize", [x, None, None, sizes], linear, **aligned)
    nearest = F.interpolate(x, (9, 3), mode="nearest-exact")
    yield onnx(
        "nearest", "Resize", [x, None, None, sizes], nearest, nearest_mode="round_prefer_ceil"
    )

    scale, zero = t(0.1), t(131, dtype=torch.uint8)
    steps = ((REALS / scale).round() + zero).clamp(0, 255).byte()
    yield onnx("quantize", "QuantizeLinear", [REALS, scale, zero], steps)
    yield onnx("dequantize", "DequantizeLinear", [BYTES, scale, zero], (BYTES.int() - 131) * scale)
    rows, square = BYTES[:, 0], BYTES[:, 1:3]
    product = (square.int() - rows[:, None]) @ (square.int() - 131)
    yield onnx("product", "MatMulInteger", [square, square, rows, zero], product)
    image, weight = BYTES.view(1, 1, 2, 4), t([[[[3, -128]]], [[[127, 5]]]], dtype=torch.int8)
    bias = t([4000, -9000], dtype=torch.int32)
    sums = F.conv2d(F.pad(image.long() - 131, (1, 1)), weight.long(), bias.long())
    for name, own in (("convolution", t(2.0**-8)), ("by_channel", t([2.0**-8, 2.0**-9]))):
        result = ((sums * own.view(-1, 1, 1)).round() + zero).clamp(0, 255).byte()
        operands = [image, t(0.5), zero, weight, own, own.char(), t(0.5), zero, bias]
        yield onnx(name, "QLinearConv", operands, result, pads=[0, 1, 0, 1])


def quantized_linear(x, weight):
    limits = -127, 127, torch.int8
    steps = decomposed.quantize_per_tensor(x, 0.1, 3, *limits)
    rounded = decomposed.dequantize_per_tensor(steps, 0.1, 3, *limits)
    scales, zeros = x[:, 0] / 1000, weight[:, 0].long()
    weights = decomposed.dequantize_per_channel(weight, scales, zeros, 0, 0, 200, torch.uint8)
    return steps, F.linear(rounded[:, 296:300], weights, x[:, 1] / 1e5)


def resized(x):
    """The first three are channels-last."""
    last = x.contiguous(memory_format=torch.channels_last)
    stored = (
        last.relu(),
        x.clone(memory_format=torch.channels_last),
        x[0].permute(1, 2, 0).contiguous(),
    )
    layouts = *stored[:2], stored[2][None].permute(0, 3, 1, 2), last.contiguous(), x
    return [F.interpolate(each, scale_factor=1.01) for each in layouts]


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def imported(function, *inputs):
    name = function.__name__
    CALLS["fx", name] = inputs, function(*inputs)
    module = fx.export_and_import(
        Calling(function), *inputs, func_name=name, decomposition_table={}
    )
    return module.body.operations[0].get_asm(use_local_scope=True) + "\n"


def quantized_type():
    steps = torch.quantize_per_tensor(REALS, 0.1, 131, torch.quint8)
    CALLS["fx", "quantized_type"] = [REALS], [steps.int_repr(), steps.dequantize()]
    reals, whole = typed(REALS), typed(steps.int_repr())
    quantized = whole.replace("ui8", "!torch.quint8")
    return f"""func.func @quantized_type(%x: {reals}) -> ({whole}, {reals}) {{
      %scale = torch.constant.float 0.1
      %zero = torch.constant.int 131
      %dtype = torch.constant.int 13
      %q = torch.aten.quantize_per_tensor %x, %scale, %zero, %dtype
        : {reals}, !torch.float, !torch.int, !torch.int -> {quantized}
      %0 = torch.aten.int_repr %q : {quantized} -> {whole}
      %1 = torch.aten.dequantize.self %q : {quantized} -> {reals}
      return %0, %1 : {whole}, {reals}
    }}"""


def script():
    """Its constants, and its input's size, are known only as torch-mlir simplifies it."""
    x, a, b = torch.ones(3), torch.tensor([-7, 9]), torch.tensor([2, -4])
    large = 3 * (2**60 + 1) // 2
    results = a.div(b, rounding_mode="floor"), BYTES > 100, a[-1], torch.full([1], large)
    CALLS["script", "forward"] = [x], results
    net, tensor, number = '!torch.nn.Module<"Net">', "!torch.tensor", "!torch.int"
    four, none = ", ".join([tensor] * 4), "!torch.none"
    all_four = "!torch.tuple<tensor, tensor, tensor, tensor>"
    constants = "\n".join(
        f"%{name} = {literal(value).replace('vtensor', 'tensor')}"
        for name, value in {"a": a, "b": b, "bytes": BYTES}.items()
    )
    return f"""
        func.func private @Net.forward(%self: {net},
            %x: {tensor} {{torch.type_bound = {typed(x)}}}) -> {all_four} {{
          {constants}
          {" ".join(f"%n{n} = torch.constant.int {n}" for n in (-1, 0, 1, 2, 100, 2**60 + 1))}
          %floor = torch.constant.str "floor"
          %none = torch.constant.none
          %0 = torch.aten.div.Tensor_mode %a, %b, %floor
            : {tensor}<[2],si64>, {tensor}<[2],si64>, !torch.str -> {tensor}
          %1 = torch.aten.gt.Scalar %bytes, %n100 : {tensor}<[2,4],ui8>, {number} -> {tensor}
          %2 = torch.aten.select.int %a, %n0, %n-1
            : {tensor}<[2],si64>, {number}, {number} -> {tensor}
          %size = torch.aten.size.int %x, %n0 : {tensor}, {number} -> {number}
          %all = torch.aten.mul.int %size, %n{2**60 + 1} : {number}, {number} -> {number}
          %half = torch.aten.floordiv.int %all, %n2 : {number}, {number} -> {number}
          %one = torch.aten.floordiv.int %size, %n2 : {number}, {number} -> {number}
          %shape = torch.prim.ListConstruct %one : ({number}) -> !torch.list<int>
          %3 = torch.aten.full %shape, %half, %none, %none, %none, %none
            : !torch.list<int>, {number}, {none}, {none}, {none}, {none} -> {tensor}
          %y = torch.prim.TupleConstruct %0, %1, %2, %3
            : {four} -> {all_four}
          return %y : {all_four}
        }}
        torch.class_type @Net {{ torch.method "forward", @Net.forward }}
        %net = torch.nn_module {{}} : {net}"""


def main():
    torch.manual_seed(0)
    text = imported(quantized_linear, REALS, BYTES) + imported(resized, IMAGE) + quantized_type()
    first, *_, last = CALLS["fx", "resized"][1]
    assert not torch.equal(first, last), "PyTorch no longer resizes by the layout"
    Path("fx.mlir").write_text(text)
    Path("onnx.mlir").write_text("".join(onnx_entries()))
    Path("script.mlir").write_text(script())
    arrays = torch.utils._pytree.tree_map(lambda x: x.contiguous().numpy(), CALLS)
    Path("calls.pickle").write_bytes(pickle.dumps(arrays))
