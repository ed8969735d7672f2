"""What TOSA's operators compute, after version 1.0.1 of the specification.

Each function takes the operands and the attributes, and gives the result with its allowed error.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from tosa_numbers import FORMATS, Array, Tensor, bits, limits, ulp, wrapped

Numbers = Sequence[int]


def apply(op: str, *operands: Tensor, **attributes: Any) -> Tensor:
    """`to` is the result's element type, where that is not the first operand's."""
    given = [Tensor(each.values, each.type) for each in operands]
    result = OPERATORS[op](*given, **attributes)
    result.data = np.asarray(result.data)
    result.op, result.operands, result.attributes = op, list(operands), attributes
    if len(operands) == 1:
        result.defined &= operands[0].defined
    return result


def _exact(formula: Callable[..., Array]) -> Callable[..., Tensor]:
    """An integer result that does not fit is unpredictable."""

    def operator(*operands: Tensor) -> Tensor:
        data, type = formula(*(each.data for each in operands)), operands[-1].type
        if type in FORMATS:
            return Tensor(data, type)
        return Tensor(data, type, defined=wrapped(data, type) == data)

    return operator


def _approximate(formula: Callable[..., Array], floor: float = 0) -> Callable[..., Tensor]:
    """Within 4 units in the last place of the result, or of `floor` if that is larger."""

    def operator(*operands: Tensor) -> Tensor:
        data, type = formula(*(each.data for each in operands)), operands[0].type
        return Tensor(data, type, 4 * ulp(np.maximum(abs(data), floor), type))

    return operator


def _comparison(formula: Callable[..., Array]) -> Callable[..., Tensor]:
    return lambda x, y: Tensor(formula(x.data, y.data).astype(np.int64), "i1")


def _power(x: Tensor, y: Tensor) -> Tensor:
    result = _approximate(np.power)(x, y)
    is_finite = np.isfinite(x.data) & np.isfinite(y.data)
    result.defined = is_finite & ((x.data > 0) | ((x.data == 0) & (y.data > 0)))
    result.signed_zeros = False
    return result


def _choice(kind: str, nan_mode: str) -> Any:
    return getattr(np, f"f{kind}" if nan_mode == "IGNORE" else f"{kind}imum")


def _extreme(kind: str, x: Tensor, y: Tensor, nan_mode: str = "") -> Tensor:
    return Tensor(_choice(kind, nan_mode)(x.data, y.data), x.type, signed_zeros=False)


def _clamp(x: Tensor, low: float, high: float, nan_mode: str = "") -> Tensor:
    data = _choice("min", nan_mode)(_choice("max", nan_mode)(x.data, low), high)
    return Tensor(data, x.type, signed_zeros=False)


def _scale(value: Array, multiplier: Array, shift: Array, twice: bool = False) -> Array:
    half = np.int64(1) << (shift - 1)
    if twice:
        half = half + (shift > 31) * np.where(value >= 0, 2**30, -(2**30))
    return (value * multiplier + half) >> shift


def _multiply(x: Tensor, y: Tensor, to: str, shift: int = 0) -> Tensor:
    if x.type in FORMATS:
        return Tensor(x.data * y.data, to)
    if not shift:
        return Tensor(wrapped(x.data * y.data, to), to)
    data = _scale(x.data, y.data, shift)
    return Tensor(data, to, defined=wrapped(data, to) == data)


def _negate(x: Tensor, input_zp: int = 0, output_zp: int = 0) -> Tensor:
    if x.type in FORMATS:
        return Tensor(-x.data, x.type)
    data = input_zp - x.data + output_zp
    return Tensor(np.clip(data, *limits(x.type)), x.type, defined=data < 2**31)


def _shift_right(x: Tensor, y: Tensor, round: bool) -> Tensor:
    last_lost = (y.data > 0) * ((x.data >> np.maximum(y.data - 1, 0)) & 1)
    return Tensor((x.data >> y.data) + round * last_lost, x.type)


def _cast(x: Tensor, to: str) -> Tensor:
    if to == "i1":
        return Tensor((x.data != 0).astype(np.int64), to)
    if to in FORMATS:
        return Tensor(x.data.astype(np.float64), to)
    if x.type not in FORMATS:
        return Tensor(wrapped(x.data, to), to)
    low, high = limits(to)
    nearest = np.rint(np.nan_to_num(x.data))
    data = np.reshape([min(max(int(n), low), high) for n in nearest.flat], nearest.shape)
    return Tensor(data, to, defined=~np.isnan(x.data))


def _rescale(x: Tensor, to: str, multiplier: Numbers, shift: Numbers, **given: Any) -> Tensor:
    def range_of(type: str, side: str) -> str:
        return f"ui{bits(type)}" if given.get(f"{side}_unsigned") else type

    value = wrapped(x.data, range_of(x.type, "input")) - given["input_zp"]
    shifts = np.array(shift)
    data = _scale(value, np.array(multiplier), shifts, given["double_round"]) + given["output_zp"]
    defined = abs(value) < (np.int64(1) << (shifts - 1)) if given["scale32"] else True
    clipped = np.clip(data, *limits(range_of(to, "output")))
    return Tensor(wrapped(clipped, to), to, defined=defined & (abs(data) < 2**31 - 2**16))


def _table(x: Tensor, table: Tensor) -> Tensor:
    if x.type == "i8":
        return Tensor(table.data[x.data + 128], "i8")
    index = (x.data + 32768) >> 7
    base, slope = table.data[index], table.data[index + 1] - table.data[index]
    return Tensor((base << 7) + slope * (x.data & 127), "i32", defined=abs(slope) < 2**15)


def _sum(data: Array, sizes: Array, count: int, type: str, acc_type: str) -> Tensor:
    """`sizes` is the sum of the terms' magnitudes. Each of `count` additions may round."""
    if type not in FORMATS:
        return Tensor(data, type, defined=sizes <= limits(type)[1])
    error = sizes * (count + 1) * 2.0 ** -FORMATS[acc_type][0] + ulp(data, type)
    return Tensor(data, type, error, signed_zeros=False)


def _reduce_sum(x: Tensor, axis: int) -> Tensor:
    data, sizes = (each.sum(axis, keepdims=True) for each in (x.data, abs(x.data)))
    return _sum(data, sizes, x.data.shape[axis], x.type, "f16" if x.type == "f16" else "f32")


def _reduce_product(x: Tensor, axis: int) -> Tensor:
    data, (fraction, bottom, _) = x.data.prod(axis, keepdims=True), FORMATS[x.type]
    growth = (1 + 2.0 ** (-fraction - 1)) ** x.data.shape[axis] - 1
    return Tensor(data, x.type, np.maximum(abs(data), 2.0**bottom) * growth)


def _reduce_extreme(kind: str, x: Tensor, axis: int, nan_mode: str = "") -> Tensor:
    data = _choice(kind, nan_mode).reduce(x.data, axis, keepdims=True)
    return Tensor(data, x.type, signed_zeros=False)


def _argmax(x: Tensor, axis: int, nan_mode: str = "") -> Tensor:
    best = _reduce_extreme("max", x, axis, nan_mode).data
    return Tensor(np.argmax((x.data == best) | (np.isnan(x.data) & np.isnan(best)), axis), "i32")


def _windows(
    image: Array, kernel: Numbers, pad: Numbers, stride: Numbers, dilation: Numbers, outside: float
) -> Array:
    """Its axes are the batch, the result's places, the channel, and one for all of the taps."""
    pairs = [(0, 0), *zip(pad[::2], pad[1::2], strict=True), (0, 0)]
    image = np.pad(image, pairs, constant_values=outside)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilation, strict=True)]
    view: Array = np.lib.stride_tricks.sliding_window_view
    windows = view(image, spans, tuple(range(1, image.ndim - 1)))
    windows = windows[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]
    return windows.reshape(*windows.shape[: image.ndim], -1)


def _max_pool(
    x: Tensor, kernel: Numbers, pad: Numbers, stride: Numbers, nan_mode: str = ""
) -> Tensor:
    outside = math.nan if nan_mode == "IGNORE" else -math.inf
    windows = _windows(x.data.astype(np.float64), kernel, pad, stride, (1, 1), outside)
    data = _choice("max", nan_mode).reduce(windows, -1)
    return Tensor(data.astype(x.data.dtype), x.type, signed_zeros=False)


def _average_pool(
    x: Tensor, acc_type: str, input_zp: int = 0, output_zp: int = 0, **window: Numbers
) -> Tensor:
    total, sizes, count = (
        _windows(each, **window, dilation=(1, 1), outside=0).sum(-1)
        for each in (x.data - input_zp, abs(x.data), np.ones(x.data.shape, np.int64))
    )
    if x.type in FORMATS:
        return _sum(total / count, sizes / count, count, x.type, acc_type)
    power = np.ceil(np.log2(count)).astype(np.int64)
    mean = _scale(total, ((2**30 + 1) << power) // count, 30 + power)
    return Tensor(np.clip(mean + output_zp, *limits(x.type)), x.type)


def _product(formula: Callable[..., Array]) -> Callable[..., Tensor]:
    """Of the first two operands, less their zero points. A third is the bias."""

    def operator(*operands: Tensor, to: str, zero_points: Numbers = (0, 0), **given: Any) -> Tensor:
        acc_type = given.pop("acc_type", to)
        x, y = (each.data - zero for each, zero in zip(operands, zero_points, strict=False))
        bias = operands[2].data if operands[2:] else 0
        data, sizes = formula(x, y, **given) + bias, formula(abs(x), abs(y), **given) + abs(bias)
        count = formula(np.ones_like(x), np.ones_like(y), **given)
        result = _sum(data, sizes, count, to, acc_type)
        if to in FORMATS:
            result.error += ulp(data - bias, to)  # the sum may be rounded before the bias is added
        return result

    return operator


def _convolve(image: Array, weights: Array, **window: Numbers) -> Array:
    taps = weights.reshape(len(weights), -1, weights.shape[-1])
    return np.einsum(
        "...ct,otc->...o", _windows(image, weights.shape[1:-1], **window, outside=0), taps
    )


def _depthwise(image: Array, weights: Array, **window: Numbers) -> Array:
    taps = weights.reshape(-1, *weights.shape[2:])
    sums = np.einsum(
        "...ct,tcm->...cm", _windows(image, weights.shape[:2], **window, outside=0), taps
    )
    return sums.reshape(*sums.shape[:3], -1)


def _transposed(image: Array, weights: Array, out_pad: Numbers, stride: Numbers) -> Array:
    spans = [(image.shape[n + 1] - 1) * stride[n] + 1 for n in range(2)]
    sizes = [spans[n] + weights.shape[n + 1] - 1 for n in range(2)]
    sums = np.zeros((len(image), *sizes, len(weights)), image.dtype)
    for y, x in np.ndindex(*weights.shape[1:3]):
        terms = np.einsum("nhwc,oc->nhwo", image, weights[:, y, x])
        sums[:, y : y + spans[0] : stride[0], x : x + spans[1] : stride[1]] += terms
    top, bottom, left, right = out_pad
    sums = np.pad(sums, np.maximum([(0, 0), (top, bottom), (left, right), (0, 0)], 0))
    return sums[:, max(-top, 0) : min(bottom, 0) or None, max(-left, 0) : min(right, 0) or None]


def _resize(
    x: Tensor, to: str, mode: str, scale: Numbers, offset: Numbers, border: Numbers
) -> Tensor:
    neighbours = []
    for axis in range(2):
        last, unit, step = x.data.shape[axis + 1] - 1, *scale[2 * axis : 2 * axis + 2]
        count = (last * unit - offset[axis] + border[axis]) // step + 1
        pixel, past = np.divmod(np.arange(count) * step + offset[axis], unit)
        first, second = np.clip(pixel, 0, last), np.clip(pixel + 1, 0, last)
        if mode != "BILINEAR":
            neighbours.append([(np.where(2 * past >= unit, second, first), np.ones_like(past))])
        elif to in FORMATS:
            neighbours.append([(first, 1 - past / unit), (second, past / unit)])
        else:
            neighbours.append([(first, unit - past), (second, past)])
    terms = (
        x.data[:, rows][:, :, columns] * heights[:, None, None] * widths[:, None]
        for (rows, heights), (columns, widths) in itertools.product(*neighbours)
    )
    data = functools.reduce(np.add, terms)
    if mode == "BILINEAR" and to in FORMATS:
        error = 4 * ulp(abs(x.data[np.isfinite(x.data)]).max(initial=0), to)
        return Tensor(data, to, error, signed_zeros=False)
    return Tensor(data, to)


def _fourier(*parts: Tensor, part: int, inverse: bool = False) -> Tensor:
    """With one operand, it is real. `part` is 0 for the real result, and 1 for the imaginary."""
    x = sum(each.data * unit for each, unit in zip(parts, (1, 1j), strict=False))
    whole = np.fft.ifft2(x, norm="forward") if inverse else np.fft.fft2(x)
    whole = whole[..., : None if parts[1:] else whole.shape[-1] // 2 + 1]
    sizes = np.abs(x).sum((1, 2), keepdims=True)
    result = _sum(whole.imag if part else whole.real, sizes, whole[0].size + 8, "f32", "f32")
    result.position = part
    return result


def _moving(formula: Callable[..., Array]) -> Callable[..., Tensor]:
    return lambda *operands, **given: Tensor(
        formula(*(each.data for each in operands), **given), operands[0].type
    )


def _scatter(values: Array, indices: Array, new: Array) -> Array:
    values = values.copy()
    np.put_along_axis(values, indices[..., None], new, 1)
    return values


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "abs": _exact(np.abs),
    "add": _exact(np.add),
    "argmax": _argmax,
    "arithmetic_right_shift": _shift_right,
    "avg_pool2d": _average_pool,
    "bitwise_and": _exact(np.bitwise_and),
    "bitwise_not": _exact(np.invert),
    "bitwise_or": _exact(np.bitwise_or),
    "bitwise_xor": _exact(np.bitwise_xor),
    "cast": _cast,
    "ceil": _exact(np.ceil),
    "clamp": _clamp,
    "clz": _exact(np.vectorize(lambda x: 32 - (int(x) % 2**32).bit_length())),
    "concat": _moving(lambda *parts, axis: np.concatenate(parts, axis)),
    "cond_if": lambda truth, x, y: OPERATORS["add" if truth.data else "sub"](x, y),
    "conv2d": _product(_convolve),
    "conv3d": _product(_convolve),
    "cos": _approximate(np.cos, 0.5),
    "depthwise_conv2d": _product(_depthwise),
    "equal": _comparison(np.equal),
    "erf": _approximate(np.vectorize(math.erf)),
    "exp": _approximate(np.exp),
    "fft2d": _fourier,
    "floor": _exact(np.floor),
    "fully_connected": _product(lambda x, y: np.einsum("nc,oc->no", x, y)),
    "gather": _moving(lambda values, indices: np.take_along_axis(values, indices[..., None], 1)),
    "greater": _comparison(np.greater),
    "greater_equal": _comparison(np.greater_equal),
    "identity": _moving(lambda x: x),
    "intdiv": _exact(lambda x, y: np.sign(x * y) * (abs(x) // abs(y))),
    "log": _approximate(np.log),
    "logical_and": _exact(np.bitwise_and),
    "logical_left_shift": lambda x, y: Tensor(wrapped(x.data << y.data, x.type), x.type),
    "logical_not": _exact(lambda x: 1 - x),
    "logical_or": _exact(np.bitwise_or),
    "logical_right_shift": lambda x, y: Tensor(
        wrapped(x.data % 2 ** bits(x.type) >> y.data, x.type), x.type
    ),
    "logical_xor": _exact(np.bitwise_xor),
    "matmul": _product(lambda x, y: np.einsum("nhc,ncw->nhw", x, y)),
    "max_pool2d": _max_pool,
    "maximum": functools.partial(_extreme, "max"),
    "minimum": functools.partial(_extreme, "min"),
    "mul": _multiply,
    "negate": _negate,
    "pad": _moving(lambda x, padding, value: np.pad(x, padding, constant_values=value)),
    "pow": _power,
    "reciprocal": _approximate(lambda x: 1 / x),
    "reduce_all": functools.partial(_reduce_extreme, "min"),
    "reduce_any": functools.partial(_reduce_extreme, "max"),
    "reduce_max": functools.partial(_reduce_extreme, "max"),
    "reduce_min": functools.partial(_reduce_extreme, "min"),
    "reduce_product": _reduce_product,
    "reduce_sum": _reduce_sum,
    "rescale": _rescale,
    "reshape": _moving(lambda x, new_shape: x.reshape(new_shape)),
    "resize": _resize,
    "reverse": _moving(np.flip),
    "rfft2d": _fourier,
    "rsqrt": _approximate(lambda x: 1 / np.sqrt(x)),
    "scatter": _moving(_scatter),
    "select": _exact(np.where),
    "sigmoid": _approximate(lambda x: 1 / (1 + np.exp(-x))),
    "sin": _approximate(np.sin, 0.5),
    "slice": _moving(lambda x, start, size: x[tuple(map(slice, start, np.add(start, size)))]),
    "sub": _exact(np.subtract),
    "table": _table,
    "tanh": _approximate(np.tanh),
    "tile": _moving(lambda x, multiples: np.tile(x, multiples)),
    "transpose": _moving(lambda x, perms: x.transpose(perms)),
    "transpose_conv2d": _product(_transposed),
    # The body negates its tensor, and counts down.
    "while_loop": lambda x, count: Tensor(x.data * (-1) ** int(count.data), x.type),
}
