"""Triton kernels. Run with Triton's Python, it prints the PTX of each, as JSON."""

import json
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x, out, columns):
    along = tl.arange(0, 256)
    places, inside = tl.program_id(0) * columns + along, along < columns
    row = tl.load(x + places, inside, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + places, powers / tl.sum(powers), inside)


@triton.jit
def matmul(a, b, c, depth):
    """For 64 by 64 results."""
    side, step = tl.arange(0, 64), tl.arange(0, 32)
    sums = tl.zeros((64, 64), c.dtype.element_ty)
    for k in range(0, depth, 32):
        x = tl.load(a + side[:, None] * depth + k + step[None, :])
        y = tl.load(b + (k + step[:, None]) * 64 + side[None, :])
        sums = tl.dot(x, y, sums, out_dtype=c.dtype.element_ty)
    tl.store(c + side[:, None] * 64 + side[None, :], sums)


@triton.jit
def attention(q, k, v, out, length):
    """Causal, with an online softmax, for heads of 32."""
    rows, along = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 32)
    query = tl.load(q + rows[:, None] * 32 + along[None, :])
    highest, total = tl.full((32,), -float("inf"), tl.float32), tl.zeros((32,), tl.float32)
    sums = tl.zeros((32, 32), tl.float32)
    for first in range(0, length, 32):
        places = (first + along[:, None]) * 32 + along[None, :]
        scores = tl.dot(query, tl.trans(tl.load(k + places)))
        scores = tl.where(first + along[None, :] <= rows[:, None], scores, -float("inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        powers, decay = tl.exp(scores - higher[:, None]), tl.exp(highest - higher)
        sums = sums * decay[:, None] + tl.dot(powers.to(tl.float16), tl.load(v + places))
        highest, total = higher, total * decay + tl.sum(powers, 1)
    tl.store(out + rows[:, None] * 32 + along[None, :], sums / total[:, None])


@triton.jit
def product(a, b, c, depth, step: tl.constexpr, transposes: tl.constexpr):
    """For 128 by 128 results. Each bit of `transposes` makes a factor MN-major."""
    side, along = tl.arange(0, 128), tl.arange(0, step)
    sums = tl.zeros((128, 128), tl.float32)
    for first in range(0, depth, step):
        k = first + along
        x = side[:, None] + k[None, :] * 128 if transposes & 1 else side[:, None] * depth + k
        y = side[None, :] + k[:, None] * 128 if transposes & 2 else side * depth + k[:, None]
        sums = tl.dot(tl.load(a + x), tl.load(b + y), sums)
    tl.store(c + side[:, None] * 128 + side[None, :], sums)


@triton.jit
def two_products(a, b, c):
    """The second has its A in registers."""
    places = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    y = tl.load(b + places)
    tl.store(c + places, tl.dot(tl.dot(tl.load(a + places), y).to(y.dtype), y))


@triton.jit
def scatter(values, places, sums, highest):
    along = tl.program_id(0) * 128 + tl.arange(0, 128)
    value, place = tl.load(values + along), tl.load(places + along)
    tl.atomic_add(sums + place, value)
    tl.atomic_max(highest + place, value)


@triton.jit
def order(x, running, ordered, best):
    along = tl.arange(0, 512)
    numbers = tl.load(x + along)
    tl.store(running + along, tl.cumsum(numbers))
    tl.store(ordered + along, tl.sort(numbers))
    tl.store(best, tl.argmax(numbers, 0))


KERNELS = {
    "softmax": (softmax, "*fp32 *fp32 i32"),
    "matmul_f16": (matmul, "*fp16 *fp16 *fp32 i32"),
    "matmul_tf32": (matmul, "*fp32 *fp32 *fp32 i32"),
    "matmul_i8": (matmul, "*i8 *i8 *i32 i32"),
    "attention": (attention, "*fp16 *fp16 *fp16 *fp32 i32"),
    "scatter": (scatter, "*fp32 *i32 *fp32 *fp32"),
    "order": (order, "*i32 *i32 *i32 *i32"),
}
#: What Triton makes wgmma of.
HOPPER_KERNELS = {
    "product_f16_64_0": (product, "*fp16 *fp16 *fp32 i32", 64, 0),
    "product_f16_32_1": (product, "*fp16 *fp16 *fp32 i32", 32, 1),
    "product_f16_16_2": (product, "*fp16 *fp16 *fp32 i32", 16, 2),
    "product_tf32_32_0": (product, "*fp32 *fp32 *fp32 i32", 32, 0),
    "two_products": (two_products, "*fp16 *fp16 *fp32"),
}


def compiled(capability, function, types, *constants):
    kinds = types.split() + ["constexpr"] * len(constants)
    signature = dict(zip(function.arg_names, kinds, strict=True))
    count = len(types.split())
    aligned = {(n,): [["tt.divisibility", 16]] for n in range(count - (function is softmax))}
    values = dict(zip(function.arg_names[count:], constants, strict=True))
    source = ASTSource(function, signature, values, aligned)
    kernel = triton.compile(source, target=GPUTarget("cuda", capability, 32))
    return {
        "ptx": kernel.asm["ptx"],
        "name": kernel.metadata.name,
        "threads": 32 * kernel.metadata.num_warps,
        "shared": kernel.metadata.shared,
    }


made = {name: compiled(80, *each) for name, each in KERNELS.items()}
made |= {name: compiled(90, *each) for name, each in HOPPER_KERNELS.items()}
json.dump(made, sys.stdout)
