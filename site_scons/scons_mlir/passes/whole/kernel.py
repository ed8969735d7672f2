"""The kernel of a whole call: its parameters, by the kernel ABI, and then its kind's loops."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from scons_mlir.analysis.host import alignment
from scons_mlir.analysis.kernel import ALIGNMENT, WIDEST_LOAD
from scons_mlir.analysis.whole import KIND, OPTIONS, READ_ONLY, Whole, options_of
from scons_mlir.ir import Body, Builder, Op, Value
from scons_mlir.ir.syntax import Attributes
from scons_mlir.passes.split import name_by_text
from scons_mlir.passes.whole.kind import Kind


def at_any_strides(rank: int) -> str:
    return f"strided<[{', '.join('?' * rank)}], offset: ?>"


def narrowest_view(build: Builder, value: Value) -> Value:
    """With the sizes that the call declares, and the strides that bufferization has cast away."""
    if not value.is_memref or value.shaped.layout is None:
        return value
    source = value.behind("memref.cast")
    pairs = zip(value.shaped.sizes, source.shaped.sizes, strict=True)
    sizes = tuple(known if declared is None else declared for declared, known in pairs)
    return build.cast("memref.cast", source, replace(source.shaped, sizes=sizes).memref)


def likeness(value: Value) -> Hashable:
    """All that a kernel knows of an operand."""
    if not value.is_memref:
        return value.type
    return value.shaped.at_offset(0), alignment(value, WIDEST_LOAD)


def make_kernel(kind: Kind, marked: Op, element: Op | None, passed: Sequence[Value]) -> Op:
    body, count = Body(), len(passed) - len(marked.signature[1])
    operands = [_parameter(body, value, n < count) for n, value in enumerate(passed)]
    assert kind.loops
    kind.loops(body, Whole(operands[:count], operands[count:], options_of(marked), element))
    kernel = body.function("kernel")
    kernel.attributes = {name: marked.attributes.get(name, "{}") for name in (KIND, OPTIONS)}
    result = passed[count].shaped
    sizes = "x".join("N" if size is None else str(size) for size in result.sizes)
    element_name = "".join(filter(str.isalnum, result.element))
    name_by_text(kernel, "_".join(filter(None, [kind.name, sizes, element_name])))
    return kernel


def _parameter(body: Body, value: Value, is_input: bool) -> Value:
    """Bufferization has seen to it that no output overlaps another operand."""
    if not value.is_memref:
        return body.parameter(value.type)
    given: Attributes = {ALIGNMENT: str(alignment(value, WIDEST_LOAD)), "llvm.noalias": None}
    return body.buffer(value.shaped, given | ({READ_ONLY: None} if is_input else {}))
