"""Writes a kernel's ops as the named ops that a user's script looks for."""

import re

from scons_mlir.analysis.generic import Generic, as_map, filled_with
from scons_mlir.analysis.kernel import ROLE, Contract, Kernel
from scons_mlir.ir import Builder, Op, Value, attributes, linalg, tensors
from scons_mlir.ir.rewriting import replace_ops
from scons_mlir.ir.syntax import without_comments, write_dictionary
from scons_mlir.kernels.relooping import Fit, arranged, merged_result, reloop, restored

_PRODUCTS = {
    "dot": "k, k, ",
    "matvec": "m k, k, m",
    "vecmat": "k, k n, n",
    "matmul": "m k, k n, m n",
    "matmul_transpose_a": "k m, k n, m n",
    "matmul_transpose_b": "m k, n k, m n",
    "batch_matvec": "b m k, b k, b m",
    "batch_vecmat": "b k, b k n, b n",
    "batch_matmul": "b m k, b k n, b m n",
    "batch_matmul_transpose_a": "b k m, b k n, b m n",
    "batch_matmul_transpose_b": "b m k, b n k, b m n",
    "conv_1d": "w+j, j, w",
    "conv_2d": "h+i w+j, i j, h w",
    "conv_1d_ncw_fcw": "n c w+j, f c j, n f w",
    "conv_1d_nwc_wcf": "n w+j c, j c f, n w f",
    "conv_2d_nchw_fchw": "n c h+i w+j, f c i j, n f h w",
    "conv_2d_nhwc_fhwc": "n h+i w+j c, f i j c, n h w f",
    "conv_2d_nhwc_hwcf": "n h+i w+j c, i j c f, n h w f",
    "depthwise_conv_2d_nchw_chw": "n c h+i w+j, c i j, n c h w",
    "depthwise_conv_2d_nhwc_hwc": "n h+i w+j c, i j c, n h w c",
}
_WITHOUT_STRIDES = ("conv_1d", "conv_2d")
_ELEMENTWISE = {
    **{f"arith.{name}{kind}": name for name in ("add", "sub", "mul") for kind in "fi"},
    **{"arith.divf": "div", "arith.maximumf": "max", "arith.minimumf": "min", "arith.negf": "negf"},
    **{f"math.{name}": name for name in ("exp", "log", "sqrt", "rsqrt", "tanh", "erf")},
}


class Wishes:
    """What a script's text says of the ops that it works on."""

    def __init__(self, script: str) -> None:
        code = without_comments(script)
        self.is_module = "@__transform_main" in code
        #: Without the dialect.
        self.names = set(re.findall(r'"linalg\.(\w+)"', code))
        self.products = sorted(self.names & _PRODUCTS.keys())
        #: It may then count on the kernel's own loops, and on each of its three ops.
        self.knows_roles = bool(re.search(rf"\b{ROLE}\s*=|steps\.mlir", code))
        is_named = self.is_module or self.names - {"generic", "copy"}
        self.is_as_upstream = bool(is_named) and not self.knows_roles

    def suits(self, kernel: Kernel) -> bool:
        """Whether the kernel has the op that a whole module is about."""
        if not self.is_module or not self.names:
            return True
        if self.products:
            return _product(kernel, self) is not None
        present = {op.name for op in with_named_ops(kernel.function, self).body.ops}
        wanted = self.names - {"fill"} or self.names
        return any(f"linalg.{name}" in present for name in wanted)


def with_named_ops(function: Op, wishes: Wishes) -> Op:
    """A copy."""
    kernel = Kernel.of(function.clone())
    ops, build = dict(kernel.ops), Builder()
    product = _product(kernel, wishes)
    if "reduce" in ops and wishes.is_as_upstream:
        groups = product[1].result if product else [[loop] for loop in kernel.parallel]
        _lay_out(kernel, ops, groups)
    new = {op: [named] for op in ops.values() if (named := _simple(Generic(op), wishes))}
    if product:
        _write_product(build, ops["reduce"], *product)
        new[ops["reduce"]] = build.ops
    replace_ops(kernel.function, new)
    kernel.function.substitute({op.result: made[-1].result for op, made in new.items()})
    return kernel.function


def _product(kernel: Kernel, wishes: Wishes) -> tuple[str, Fit] | None:
    if not isinstance(kernel, Contract) or kernel.contraction.add.result.type == "i1":
        return None
    factors = kernel.contraction.left, kernel.contraction.right
    if any(op.name == "arith.extui" for factor in factors for op in factor.prologue):
        return None
    found = [
        (name, fit)
        for name in wishes.products
        for fit in Fit.all(kernel, _PRODUCTS[name])
        if (wishes.is_as_upstream or not any(fit.cost))
        and (name not in _WITHOUT_STRIDES or {*fit.windows} == {(1, 1)})
    ]
    return min(found, key=lambda pair: pair[1].cost, default=None)


def _lay_out(kernel: Kernel, ops: dict[str, Op], groups: list[list[int]]) -> None:
    """The accumulator gets these axes. It is the result itself, if the finish only copies it."""
    start, reduce, finish = (Generic(ops[role]) for role in ("start", "reduce", "finish"))
    (result,), before, after = finish.outputs[-1:], Builder(), Builder()
    is_plain = groups == [[loop] for loop in kernel.parallel]
    in_order = [loop for group in groups for loop in group] == kernel.parallel
    is_direct = finish.op.name == "linalg.copy" and in_order
    if is_direct:
        accumulator = arranged(before, result, groups)
    elif is_plain:
        return
    else:
        old = before.sizes(result)
        sizes = [before.total([old[loop] for loop in group]).held for group in groups]
        accumulator = tensors.empty(before, sizes, reduce.op.result.element)
    if is_plain:
        start.op.operands[-1], start.op.result.type = accumulator, accumulator.type
    else:
        reloop(before, start, groups, accumulator)
    reduce.op.result.type = accumulator.type
    if is_direct:
        written = restored(after, reduce.op.result, groups, result)
        del ops["finish"]
    else:
        axes = merged_result(finish, groups)
        reloop(after, finish, groups, reduce.op.result)
        written = restored(after, after.add(finish.op).result, axes, result)
    replace_ops(kernel.function, {start.op: [*before.ops, start.op], finish.op: after.ops})
    for store in kernel.function.named("bufferization.materialize_in_destination"):
        store.syntax, store.operands[0] = None, written


def _write_product(build: Builder, reduce: Op, name: str, fit: Fit) -> None:
    pairs = zip(fit.factors, fit.axes, strict=True)
    inputs = [arranged(build, reduce.operands[factor.position], axes) for factor, axes in pairs]
    given = dict(reduce.attributes)
    for key, steps in zip(("strides", "dilations"), zip(*fit.windows, strict=True), strict=False):
        if name not in _WITHOUT_STRIDES:
            given[key] = f"dense<{list(steps)}> : tensor<{len(steps)}xi64>"
    _write(build, name, inputs, reduce.operands[-1], write_dictionary(given))


def _simple(generic: Generic, wishes: Wishes) -> Op | None:
    op, build = generic.op, Builder()
    if len(op.results) != 1 or op.name != Generic.NAME:
        return None
    given, (*body, end) = write_dictionary(op.attributes), op.body.ops
    scalar = filled_with(op.result)
    if scalar and ("fill" in wishes.names or wishes.is_as_upstream):
        return _write(build, "fill", [scalar], op.operands[-1], given)
    if generic.indexed_loops or not all(value.is_tensor for value in op.operands):
        return None
    (*reads, write), count = generic.accesses, generic.loop_count
    if as_map(op) and {*generic.accesses} == {linalg.identity(count)} and len(body) == 1:
        name, elements = _ELEMENTWISE.get(body[0].name), op.body.arguments[:-1]
        is_plain = {*body[0].operands} <= {*elements} and end.operands == body[0].results
        if name in wishes.names and name and is_plain and op.result.element != "i1":
            inputs = [op.operands[elements.index(value)] for value in body[0].operands]
            return _write(build, name, inputs, op.operands[-1], given)
    if len(reads) != 1 or not reads[0].is_permutation_of(range(count)):
        return None
    order = [loop or 0 for loop in reads[0].plain_loops]
    if "transpose" in wishes.names and as_map(op) and end.operands == op.body.arguments[:1]:
        permutation = attributes.array([order.index(loop or 0) for loop in write.plain_loops])
        return _renamed(op, "linalg.transpose", permutation=permutation)
    kept = [loop for loop in order if loop in generic.parallel]
    if "reduce" in wishes.names and generic.reductions and kept == write.plain_loops:
        axes = [axis for axis, loop in enumerate(order) if loop in generic.reductions]
        return _renamed(op, "linalg.reduce", dimensions=attributes.array(axes))
    return None


def _renamed(op: Op, name: str, **properties: str | None) -> Op:
    return Op(name, op.operands, [Value(op.result.type)], properties, op.attributes, op.regions)


def _write(build: Builder, name: str, inputs: list[Value], output: Value, given: str) -> Op:
    places = ", ".join(f"${number}" for number in range(1, len(inputs) + 1))
    types = ", ".join(value.type for value in inputs)
    syntax = f"linalg.{name} {given} ins({places} : {types}) outs($0 : {output.type})"
    return build.op(f"{syntax} -> {output.type}", output, *inputs, types=[output.type])
