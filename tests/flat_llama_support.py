"""A small Llama as exporters of MLIR 17 wrote it: one flat weight argument and 80 token ids."""

import itertools
import math

import numpy as np

TOKENS, VOCABULARY, HEADS, HEAD, WIDE, LAYERS = 80, 37, 2, 6, 20, 2
HIDDEN = HEADS * HEAD
_LAYER = {"attention_norm": (1, 1, HIDDEN), "mlp_norm": (1, 1, HIDDEN)}
_LAYER |= dict.fromkeys("qkvo", (1, HIDDEN, HIDDEN))
_LAYER |= {"gate": (1, HIDDEN, WIDE), "up": (1, HIDDEN, WIDE), "down": (1, WIDE, HIDDEN)}
SHAPES = {
    "embedding": (1, VOCABULARY, HIDDEN),
    **{f"{name}{n}": shape for n in range(LAYERS) for name, shape in _LAYER.items()},
    "norm": (1, 1, HIDDEN),
    "head": (1, HIDDEN, VOCABULARY),
}
*_STARTS, COUNT = itertools.accumulate(map(math.prod, SHAPES.values()), initial=0)
OFFSETS = dict(zip(SHAPES, _STARTS, strict=True))
ANGLES = np.outer(np.arange(TOKENS), 100.0 ** (-np.arange(HEAD // 2) / (HEAD // 2)))


def logits(flat, ids):
    """In NumPy, in float64."""
    w = {
        name: flat[OFFSETS[name] :][: math.prod(shape)].reshape(shape[1:]).astype(float)
        for name, shape in SHAPES.items()
    }

    def norm(x, gain):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * gain

    def turn(x):
        low, high = np.split(x, 2, -1)
        turned = (low + 1j * high) * np.exp(1j * ANGLES)
        return np.concatenate([turned.real, turned.imag], -1)

    x = w["embedding"][ids]
    for n in range(LAYERS):
        normed = norm(x, w[f"attention_norm{n}"])
        q, k, v = (np.stack(np.split(normed @ w[f"{name}{n}"], HEADS, -1)) for name in "qkv")
        shares = np.tril(np.exp(np.einsum("hte,hse->hts", turn(q), turn(k)) / HEAD**0.5))
        x = x + np.concatenate(shares / shares.sum(-1, keepdims=True) @ v, -1) @ w[f"o{n}"]
        normed = norm(x, w[f"mlp_norm{n}"])
        gate = normed @ w[f"gate{n}"]
        x = x + (gate / (1 + np.exp(-gate)) * (normed @ w[f"up{n}"])) @ w[f"down{n}"]
    return norm(x, w["norm"]) @ w["head"]


def _tensor(shape, element="f32"):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


class _Writer:
    """A value is its name, its shape and its type."""

    def __init__(self):
        self.lines = []

    def add(self, text, shape, element="f32"):
        name, type = f"%{len(self.lines)}", _tensor(shape, element)
        self.lines.append(f"  {name} = {text} {type}")
        return name, shape, type

    def tosa(self, op, *operands, shape=None, attributes="", element="f32"):
        names, shapes, types = zip(*operands, strict=True) if operands else ((), (), ())
        text = f'"tosa.{op}"({", ".join(names)}) {{{attributes}}} : ({", ".join(types)}) ->'
        return self.add(text, shape or shapes[0], element)

    def constant(self, array, element="f32"):
        array = np.asarray(array, {"f32": "<f4", "i32": "<i4"}[element])
        value = f'value = dense<"0x{array.tobytes().hex()}"> : {_tensor(array.shape, element)}'
        return self.tosa("const", shape=array.shape, attributes=value, element=element)

    def mul(self, a, b):
        return self.tosa("mul", a, b, attributes="shift = 0 : i32")

    def matmul(self, a, b):
        return self.tosa("matmul", a, b, shape=(*a[1][:2], b[1][2]))

    def reduce(self, kind, x):
        return self.tosa(f"reduce_{kind}", x, shape=(*x[1][:2], 1), attributes="axis = 2 : i64")

    def reshape(self, x, *shape):
        sizes = ", ".join(map(str, shape))
        return self.tosa("reshape", x, shape=shape, attributes=f"new_shape = array<i64: {sizes}>")

    def transpose(self, x, *order):
        shape = tuple(x[1][axis] for axis in order)
        return self.tosa("transpose", x, self.constant(order, "i32"), shape=shape)

    def weight(self, name):
        size = math.prod(SHAPES[name])
        part = f"tensor.extract_slice %weights[{OFFSETS[name]}] [{size}] [1]"
        return self.reshape(self.add(f"{part} : {_tensor([COUNT])} to", (size,)), *SHAPES[name])

    def norm(self, x, name):
        mean = self.mul(self.reduce("sum", self.mul(x, x)), self.constant([[[1 / HIDDEN]]]))
        scale = self.tosa("rsqrt", self.tosa("add", mean, self.constant([[[1e-5]]])))
        return self.mul(self.mul(x, scale), self.weight(name))

    def heads(self, x, name):
        rows = self.reshape(self.matmul(x, self.weight(name)), TOKENS, HEADS, HEAD)
        return self.transpose(rows, 1, 0, 2)

    def turn(self, x):
        halves = self.reshape(x, HEADS, TOKENS, 2, HEAD // 2)
        swapped = self.reshape(self.tosa("reverse", halves, attributes="axis = 2 : i64"), *x[1])
        cos, sin = np.cos(ANGLES), np.sin(ANGLES)
        along = self.mul(x, self.constant([np.hstack([cos, cos])]))
        return self.tosa("add", along, self.mul(swapped, self.constant([np.hstack([-sin, sin])])))

    def layer(self, x, n):
        normed = self.norm(x, f"attention_norm{n}")
        q, k, v = (self.heads(normed, f"{name}{n}") for name in "qkv")
        dots = self.matmul(self.turn(q), self.transpose(self.turn(k), 0, 2, 1))
        mask = self.constant([np.triu(np.full((TOKENS, TOKENS), -1e30), 1)])
        scores = self.tosa("add", self.mul(dots, self.constant([[[HEAD**-0.5]]])), mask)
        shares = self.tosa("exp", self.tosa("sub", scores, self.reduce("max", scores)))
        shares = self.mul(shares, self.tosa("reciprocal", self.reduce("sum", shares)))
        joined = self.reshape(self.transpose(self.matmul(shares, v), 1, 0, 2), 1, TOKENS, HIDDEN)
        x = self.tosa("add", x, self.matmul(joined, self.weight(f"o{n}")))
        normed = self.norm(x, f"mlp_norm{n}")
        gate, up = (self.matmul(normed, self.weight(f"{name}{n}")) for name in ("gate", "up"))
        gated = self.mul(self.mul(gate, self.tosa("sigmoid", gate)), up)
        return self.tosa("add", x, self.matmul(gated, self.weight(f"down{n}")))


def mlir():
    write = _Writer()
    given = _tensor((1, TOKENS), "i64")
    ids = write.tosa("cast", ("%ids", (1, TOKENS), given), element="i32")
    x = write.tosa("gather", write.weight("embedding"), ids, shape=(1, TOKENS, HIDDEN))
    for n in range(LAYERS):
        x = write.layer(x, n)
    name, _, type = write.matmul(write.norm(x, "norm"), write.weight("head"))
    head = f"func.func @forward(%weights: {_tensor([COUNT])}, %ids: {given}) -> {type} {{"
    return "\n".join([head, *write.lines, f"  return {name} : {type}", "}", ""])
