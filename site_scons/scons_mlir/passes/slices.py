"""Spells out the unit axes that a slice drops behind an axis of open size.

If that size turns out to be 1, canonicalization drops that axis in their place.
"""

from scons_mlir.ir import Builder, Op, Shaped, Value, attributes, rewrite, tensors
from scons_mlir.ir.rewriting import host_blocks


@rewrite("tensor.extract_slice", "tensor.insert_slice", within=host_blocks)
def keep_ranks_of_slices(build: Builder, op: Op) -> Value | None:
    inserts = op.name == "tensor.insert_slice"
    part = op.operands[0] if inserts else op.result
    lists = attributes.mixed_lists(op, "offsets", "sizes", "strides", first_operand=1 + inserts)
    sizes, shaped = lists[1], Shaped.of(part.type)
    groups: list[list[int]] = []
    left, is_ambiguous = list(shaped.sizes), False
    for axis, size in enumerate(sizes):
        if left and left[0] == (size if isinstance(size, int) else None):
            left.pop(0)
            groups.append([axis] if groups else [*range(axis + 1)])
        elif groups:
            is_ambiguous |= None in shaped.sizes[: len(groups)]
            groups[-1].append(axis)
    if not is_ambiguous:
        return None
    bounds = list(zip(*lists, strict=True))
    if inserts:
        own = iter(build.open_sizes(part))
        whole = [size if isinstance(size, int) else next(own) for size in sizes]
        expanded = tensors.expand(build, part, groups, whole)
        return tensors.insert_slice(build, expanded, op.operands[1], bounds)
    type = tensors.tensor_type(sizes, shaped.element)
    sliced = tensors.extract_slice(build, op.operands[0], bounds, type)
    return tensors.collapse(build, sliced, groups, part.type)
