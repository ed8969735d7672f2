"""Respells the arithmetic that upstream's lowerings to LLVM would get wrong."""

from scons_mlir.ir import Builder, Number, Op, Value, attributes, rewrite
from scons_mlir.ir.types import bit_width, is_vector, with_element

#: Without the option, log1p(x) is log(1 + x), which is 0 for a small x.
TO_LLVM = ["convert-math-to-llvm{approximate-log1p=false}", "convert-math-to-libm"]


@rewrite("arith.maximumf", "arith.minimumf")
def keep_signs_of_zeros(_: Builder, op: Op) -> None:
    """arith-expand would make comparisons of these, to which -0 and +0 are equal."""
    if not is_vector(op.result.type) or op.result.shaped.rank == 1:  # as LLVM's have
        op.name, op.properties = op.name.replace("arith.", "llvm.intr.").removesuffix("f"), {}


@rewrite("math.expm1")
def expand_expm1(build: Builder, op: Op) -> Value:
    """As tanh(x / 2) (exp(x) + 1). Upstream's exp(x) - 1 is 0 for a small x."""
    element = "f64" if op.result.element == "f64" else "f32"
    type = with_element(op.result.type, element)
    half, one = (
        build.constant(f"dense<{number}>" if is_vector(type) else number, type)
        for number in (0.5, 1.0)
    )
    x = build.cast("arith.extf", op.operands[0], type)
    slope = build.make("math.tanh", type, build.binary("mulf", x, half))
    y = build.binary("mulf", slope, build.binary("addf", build.make("math.exp", type, x), one))
    return build.cast("arith.truncf", y, op.result.type)


@rewrite("math.fpowi")
def expand_whole_powers(build: Builder, op: Op) -> Number | None:
    """A constant power is products, which vectorise. LLVM takes no other narrower than i32."""
    base, exponent = op.operands
    if is_vector(exponent.type) or (power := attributes.constant_integer(exponent)) is None:
        if bit_width(exponent.element) < 32:
            op.operands[1] = build.cast("arith.extsi", exponent, with_element(exponent.type, "i32"))
        return None
    if power == 1:  # a kernel that does nothing at all would become a copy
        return None
    x = build.number(base).cast("extf", "f64" if base.type == "f64" else "f32")
    y = x if power else x.like(1)
    for bit in f"{abs(power):b}"[1:]:
        y = y * y * x if bit == "1" else y * y
    return (1 / y if power < 0 else y).cast("truncf", base.type)


#: For code on the CPU, once its loops are final.
REWRITES = [expand_expm1, expand_whole_powers, keep_signs_of_zeros]
