"""`python models.py FOLDER` writes the tests' models. It runs in the toolchain `onnx`."""

import os
import sys

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

random = np.random.default_rng(0)


def floats(*shape):
    return random.normal(size=shape).astype(np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def save(name, opsets, graph, external=False, **weights):
    model = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]> {graph}")
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), key) for key, array in weights.items()
    )
    options = {"location": f"{name}.data", "size_threshold": 64} if external else {}
    onnx.save(model, f"{name}.onnx", save_as_external_data=external, **options)


os.chdir(sys.argv[1])

# Each of these operators means something else in a later opset, or is gone.
save(
    "old",
    '"" : 9',
    """old (float[2, 3, 4, 5] x) => (float[] a, float[] b, float[] c, float[] d, float[] e,
                                     float[] f, float[] g, int64[] h, float[] i, float[] j) {
        a = Softmax (x)
        b = Hardmax <axis = 2> (x)
        c = Upsample <mode = "linear"> (x, scales)
        d = Upsample (x, scales)
        clipped = Clip <min = -0.5> (x)
        padded = Pad <pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect"> (clipped)
        e = Slice <starts = [1], ends = [-1], axes = [3]> (padded)
        normal = BatchNormalization (x, gain, gain, gain, spread)
        kept = Dropout (normal)
        f = ReduceSum <axes = [1], keepdims = 0> (kept)
        g, h = TopK <k = 2> (x)
        i, j = Split <axis = 2> (x)
    }""",
    scales=np.float32([1, 1, 1.5, 3]),
    gain=floats(3),
    spread=np.float32([1, 2, 3]),
)

save(
    "encoder",
    '"" : 17',
    """encoder (float[batch, steps, 8] "in:0", float[batch, steps] mask, int64[1] axes)
          => (float[] pooled, float[] "heads/out", float[] states, float[] chosen, float[] cell,
              float[] grown, float[] shuffled, float[] tiled) {
        hidden = MatMul ("in:0", weight)
        sizes = Shape <end = 2> (hidden)
        shape = Concat <axis = 0> (sizes, heads)
        "heads/out" = Reshape (hidden, shape)
        column = Unsqueeze (mask, last)
        masked = Mul (hidden, column)
        pooled = ReduceSum <keepdims = 0> (masked, axes)
        ordered = Transpose <perm = [1, 0, 2]> ("in:0")
        states = GRU <hidden_size = 4, direction = "bidirectional"> (ordered, w, r)
        is_set = Greater (mask, zero)
        ones = Cast <to = 7> (is_set)
        counts = ReduceSum <keepdims = 0> (ones, last)
        lengths = Cast <to = 6> (counts)
        every, hidden_state, cell = LSTM <hidden_size = 3, direction = "reverse", clip = 1.5>
            (ordered, cell_w, cell_r, cell_bias, lengths, , , peepholes)
        grown = Loop (most, always, start) <body = grow (int64 turn, bool on, float[n] old)
                                                     => (bool more, float[m] new) {
            new = Concat <axis = 0> (old, start)
            sum = ReduceSum <keepdims = 0> (new)
            more = Less (sum, limit)
        }>
        image = Unsqueeze (hidden, last)
        planes = Transpose <perm = [0, 2, 1, 3]> (image)
        local = LRN <size = 3> (planes)
        shuffled = DepthToSpace <blocksize = 2, mode = "CRD"> (local)
        tiled = Tile (mask, sizes)
        total = ReduceSum <keepdims = 0> (mask)
        is_positive = Greater (total, zero)
        chosen = If (is_positive) <
            then_branch = yes () => (float[] kept) { kept = Identity (hidden) },
            else_branch = no () => (float[] negated) { negated = Neg (hidden) }>
    }""",
    external=True,
    weight=floats(8, 12),
    heads=np.int64([3, -1]),
    last=np.int64([-1]),
    zero=np.float32(0),
    most=np.int64(100),
    always=np.True_,
    start=np.float32([1, 2]),
    limit=np.float32(10),
    w=floats(2, 12, 8),
    r=floats(2, 12, 4),
    cell_w=floats(1, 12, 8),
    cell_r=floats(1, 12, 3),
    cell_bias=floats(1, 24),
    peepholes=floats(1, 9),
)

save(
    "quantized",
    '"" : 21, "com.microsoft" : 1',
    """quantized (uint8[n, 4, 6, 6] x) => (uint8[] features, int32[] sums, float[] y) {
        features = QLinearConv <pads = [1, 0, 0, 1]> (x, s, z, w, scales, zeros, s, z, bias)
        both = com.microsoft.QLinearAdd (features, s, z, features, s, z, wide, z)
        flat = Flatten (both)
        sums = MatMulInteger (flat, matrix, z)
        real = DequantizeLinear (flat, wide, z)
        weights = DequantizeLinear <axis = 0, block_size = 50> (matrix, blocks)
        y = MatMul (real, weights)
    }""",
    s=np.float32(0.5),
    wide=np.float32(1),
    z=np.uint8(130),
    w=integers(np.int8, 8, 4, 3, 3),
    scales=2 ** -np.float32([8, 9, 10, 9, 8, 9, 10, 9]),
    zeros=np.zeros(8, np.int8),
    bias=integers(np.int16, 8).astype(np.int32),
    matrix=integers(np.int8, 200, 16),
    blocks=floats(4, 16),
)

save(
    "unknown",
    '"" : 17, "org.example" : 1',
    "unknown (float[2] x) => (float[2] y) { [sharpen] y = org.example.Sharpen (x) }",
)
