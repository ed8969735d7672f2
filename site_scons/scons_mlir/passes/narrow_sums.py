"""Sums a product of integers in i32 where its i64 sums are truncated to that.

torch-mlir writes every product of i32 so. The last bits of a sum or a product depend only on the
last bits of its operands, so no result changes.
"""

from scons_mlir.analysis.contraction import Contraction
from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Body, Builder, Value, rewrite, tensors
from scons_mlir.ir.types import bit_width


@rewrite(Generic, within=open_blocks)
def narrow_sums(build: Builder, cast: Generic) -> Value | None:
    product = Generic.of(cast.inputs[0].producer) if _only_truncates(cast) else None
    found = Contraction.of(product) if product and product.is_simple_reduction else None
    if not (product and found and (first := filled_with(product.outputs[0]))):
        return None
    body = Body(*(argument.type for argument in product.op.body.arguments[:-1]), "i32")
    factors = []
    for factor in (found.left, found.right):
        number = body.number(body.arguments[factor.position])
        for widening in factor.prologue:
            type = "i32" if bit_width(widening.result.type) > 32 else widening.result.type
            number = number.resized(type, signed=widening.name == "arith.extsi")
        factors.append(number.resized("i32"))
    sizes = build.sizes(product.outputs[0])
    start = tensors.filled(build, build.number(first).resized("i32").value, sizes)
    new = product.copy([*product.inputs, start], product.accesses).op
    new.regions = [[body.yielding(body.number(body.arguments[-1]) + factors[0] * factors[1])]]
    return build.cast("tensor.cast", build.add(new).result, cast.op.result.type)


def _only_truncates(cast: Generic) -> bool:
    if [value.element for value in cast.op.operands if value.is_tensor] != ["i64", "i32"]:
        return False
    body = cast.op.body
    truncation = body.ops[-1].operands[0].made_by("arith.trunci")
    is_plain = as_map(cast.op) and len(set(cast.accesses)) == 1 and len(body.ops) == 2
    return bool(is_plain and truncation and truncation.operands == body.arguments[:1])
