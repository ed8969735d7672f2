"""An int8 network, as TFLite's converter writes it, matches NumPy's integers exactly."""

import numpy as np
import pytest

_WINDOW = "dilation = array<i64: 1, 1>, pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>"


def _type(shape, element):
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def _activation(zero, storage="i8"):
    return f"!quant.uniform<{storage}:f32, 0.02:{zero}>"


def _windows(image, size, stride=1):
    every = np.lib.stride_tricks.sliding_window_view(image, (size, size), (1, 2))
    return every[:, ::stride, ::stride]


def _padded(image):
    return np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])


class Network:
    """Each method writes a layer in MLIR 19 or 21, and computes it by the specification's words."""

    def __init__(self, era, image):
        self.era, self.lines, self.random = era, [], np.random.default_rng(0)
        self.x, self.zero = image.astype(np.int64), 131
        self.argument = self.last = "%image", _type(image.shape, _activation(131, "u8"))

    def __str__(self):
        body, (name, type) = "\n".join(self.lines), self.last
        head = f"func.func @net({': '.join(self.argument)}) -> {type}"
        return f"{head} {{\n{body}\nreturn {name} : {type}\n}}"

    def _op(self, op, operands, attributes, type):
        name = f"%v{len(self.lines)}"
        names, types = (", ".join(operand[n] for operand in operands) for n in (0, 1))
        self.lines += [f'{name} = "tosa.{op}"({names}) {{{attributes}}} : ({types}) -> {type}']
        return name, type

    def _constant(self, numbers, stored, element=None):
        data = np.array(numbers).astype(f"int{stored[1:]}")
        value = f'dense<"0x{data.tobytes().hex()}"> : {_type(data.shape, stored)}'
        key = "values" if self.era == 21 else "value"
        return self._op("const", [], f"{key} = {value}", _type(data.shape, element or stored))

    def _layer(self, op, operands, attributes, x, element):
        self.last = self._op(op, [self.last, *operands], attributes, _type(x.shape, element))
        self.x = x

    def rescale(self, zero, multipliers, shifts, source="i32", storage="i8"):
        multiplier, shift, value = np.array(multipliers), np.array(shifts), self.x - self.zero
        second_rounding = np.where(shift > 31, np.where(value >= 0, 2**30, -(2**30)), 0)
        scaled = (value * multiplier + (1 << shift - 1) + second_rounding) >> shift
        x = (scaled + zero).clip(*((0, 255) if storage == "u8" else (-128, 127)))
        given, operands = f"scale32 = true, per_channel = {str(len(shifts) > 1).lower()}, ", []
        if self.era == 21:
            numbers = (multipliers, "i32"), (shifts, "i8"), ([self.zero], f"i{source[1:]}")
            operands = [self._constant(*each) for each in (*numbers, ([zero], "i8"))]
            signs = (str(each == "u8").lower() for each in (source, storage))
            given += "input_unsigned = {}, output_unsigned = {}, ".format(*signs)
            given += 'rounding_mode = "DOUBLE_ROUND"'
        else:
            given += f"double_round = true, input_zp = {self.zero} : i32, output_zp = {zero} : i32"
            given += f", multiplier = array<i32: {str(multipliers)[1:-1]}>"
            given += f", shift = array<i8: {str(shifts)[1:-1]}>"
        self._layer("rescale", operands, given, x, _activation(zero, storage))
        self.zero = zero

    def _product(self, op, shape, attributes, compute, zero, shift):
        weights, axis = self.random.integers(-127, 128, shape), 2 * ("depthwise" in op)
        channels = shape[axis]
        bias = self.random.integers(-3000, 3000, channels)
        scales = f":{axis}, {{{', '.join(map(str, np.linspace(0.01, 0.02, channels)))}}}>"
        operands = [
            self._constant(weights, "i8", f"!quant.uniform<i8<-127:127>:f32{scales}"),
            self._constant(bias, "i32", f"!quant.uniform<i32:f32:0{scales[2:]}"),
        ]
        if self.era == 21:
            operands += [self._constant([number], "i8") for number in (self.zero, 0)]
            attributes += ", acc_type = i32"
        else:
            zeros = f"input_zp = {self.zero}, weight_zp = 0"
            attributes += f", quantization_info = #tosa.conv_quant<{zeros}>"
        sums = compute(self.x - self.zero, weights) + bias
        self._layer(op, operands, attributes.lstrip(", "), sums, "i32")
        self.zero = 0
        multipliers = self.random.integers(2**30, 2**31, channels).tolist()
        self.rescale(zero, multipliers, self.random.integers(shift, shift + 2, channels).tolist())

    def convolve(self, channels, zero, shift):
        def compute(x, weights):
            return np.einsum("nhwcij,oijc->nhwo", _windows(_padded(x), 3), weights)

        self._product("conv2d", (channels, 3, 3, self.x.shape[3]), _WINDOW, compute, zero, shift)

    def convolve_depthwise(self, zero, shift):
        def compute(x, weights):
            return np.einsum("nhwcij,ijcm->nhwc", _windows(_padded(x), 3), weights)

        self._product("depthwise_conv2d", (3, 3, self.x.shape[3], 1), _WINDOW, compute, zero, shift)

    def upsample(self, channels, zero, shift):
        """Twice as high and wide. Older converters give what is cut off as positive pads."""
        batch, size, _, depth = self.x.shape

        def compute(x, weights):
            sums = np.zeros((batch, 2 * size + 2, 2 * size + 2, channels), np.int64)
            for i, j in np.ndindex(4, 4):
                sums[:, i : i + 2 * size : 2, j : j + 2 * size : 2] += x @ weights[:, i, j].T
            return sums[:, 1:-1, 1:-1]

        given = "stride = array<i64: 2, 2>, out_pad = array<i64: -1, -1, -1, -1>"
        if self.era < 21:
            shape = f"{batch}, {2 * size}, {2 * size}, {channels}"
            given = f"{given.replace('-', '')}, out_shape = array<i64: {shape}>"
        self._product("transpose_conv2d", (channels, 4, 4, depth), given, compute, zero, shift)

    def dense(self, channels, zero, shift):
        """Since 21 it is a convolution."""
        batch, *image = self.x.shape
        if self.era == 21:
            op, given = "conv2d", _WINDOW.replace("1, 1, 1, 1", "0, 0, 0, 0")
        else:
            op, given, image = "fully_connected", "", [self.x[0].size]
            shape = f"new_shape = array<i64: {batch}, {image[0]}>"
            self._layer("reshape", [], shape, self.x.reshape(batch, -1), _activation(self.zero))

        def compute(x, weights):
            sums = x.reshape(batch, -1) @ weights.reshape(channels, -1).T
            return sums.reshape(batch, *[1] * (x.ndim - 2), channels)

        self._product(op, (channels, *image), given, compute, zero, shift)

    def relu(self):
        given = f"min_val = {self.zero} : i8, max_val = 127 : i8"
        if self.era < 21:
            given = given.replace("val", "int").replace("i8", "i64")
            given += ", min_fp = 0.0 : f32, max_fp = 0.0 : f32"
        self._layer("clamp", [], given, np.maximum(self.x, self.zero), _activation(self.zero))

    def tanh(self):
        table = np.rint(127 * np.tanh(np.arange(-128, 128) / 64)).astype(np.int64)
        operands, self.zero = [self._constant(table, "i8", _activation(0))], 0
        self._layer("table", operands, "", table[self.x + 128], _activation(0))

    def pool(self, kind):
        """A mean counts no padding, and its halves are rounded away from zero."""
        given = "kernel = array<i64: 3, 3>, stride = array<i64: 2, 2>, pad = array<i64: 1, 0, 1, 0>"
        operands = []
        if kind == "max":
            x = _windows(_padded(self.x + 128), 3, 2).max((-1, -2)) - 128
        else:
            counts = _windows(_padded(np.ones_like(self.x)), 3, 2).sum((-1, -2))
            sums = _windows(_padded(self.x - self.zero), 3, 2).sum((-1, -2))
            x = np.sign(sums) * ((2 * abs(sums) + counts) // (2 * counts)) + self.zero
            given += ", acc_type = i32"
            if self.era == 21:
                operands = [self._constant([self.zero], "i8")] * 2
            else:
                zeros = f"input_zp = {self.zero}, output_zp = {self.zero}"
                given += f", quantization_info = #tosa.unary_quant<{zeros}>"
        self._layer(f"{kind}_pool2d", operands, given, x, _activation(self.zero))


@pytest.mark.parametrize(("era", "target"), [(19, "cpu"), (21, "sm_80")])
def test_a_convolutional_network_is_exact(project, era, target):
    image = np.random.default_rng(1).integers(0, 256, (2, 8, 8, 3), np.uint8)
    net = Network(era, image)
    net.rescale(3, [2**30], [30], source="u8")
    net.convolve(32, zero=-20, shift=39)
    net.relu()
    net.convolve_depthwise(zero=11, shift=38)
    net.pool("avg")
    net.convolve(32, zero=-7, shift=40)
    net.tanh()
    net.pool("max")
    net.upsample(8, zero=25, shift=41)
    net.dense(24, zero=-2, shift=40)
    net.rescale(126, [2**30], [30], source="i8", storage="u8")
    assert len(np.unique(net.x)) > 24  # it has not saturated or died out
    (result,) = project.build_text(str(net), target)(image)
    np.testing.assert_array_equal(result, net.x.astype(np.uint8), strict=True)
