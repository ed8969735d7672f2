"""Where a model's weights and buffers lie in memory, which tells those that entries share."""

from collections.abc import Container
from typing import Any, NamedTuple

import torch
from torch.export.graph_signature import InputKind


class Place(NamedTuple):
    start: int
    end: int
    #: Its type, shape and strides.
    layout: str

    def overlaps(self, other: "Place") -> bool:
        return max(self.start, other.start) < min(self.end, other.end)


def place_of(tensor: Any) -> Place:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    span = (last + 1) * tensor.element_size() if tensor.numel() else 0
    layout = tensor.dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()
    start = tensor.data_ptr() or id(tensor)  # an empty one has no memory
    return Place(start, start + span, str(layout))


def places_in(program: Any) -> dict[str, Place]:
    """By the name that an exported program gives each."""
    return {
        name: place_of(value) if value.layout == torch.strided else Place(id(value), 0, "")
        for name, value in (program.state_dict | program.constants).items()
        if torch.is_tensor(value)
    }


def places_read(program: Any) -> set[Place]:
    """Of the stored tensors that the graph uses."""
    places, specs = places_in(program), program.graph_signature.input_specs
    inputs = zip(program.graph.find_nodes(op="placeholder"), specs, strict=True)
    return {places[spec.target] for node, spec in inputs if node.users and spec.target in places}


def reunite_buffers(program: Any, written: Container[Place] = ()) -> None:
    """Leaves one input for each buffer, as PyTorch cannot trace a write to one of several.

    A buffer has a second if it has two names, or if the model reaches it through another object,
    such as a cache. It then counts as a constant.
    """
    places, specs = places_in(program), program.graph_signature.input_specs
    inputs = list(zip(program.graph.find_nodes(op="placeholder"), specs, strict=True))
    buffers = {places[s.target]: node for node, s in inputs[::-1] if s.kind == InputKind.BUFFER}
    for node, spec in inputs:
        place = places.get(spec.target)
        is_second = spec.kind == InputKind.CONSTANT_TENSOR or place in written
        is_result = program.graph.output_node() in node.users  # the signature names those
        if place and is_second and not is_result and buffers.get(place, node) is not node:
            node.replace_all_uses_with(buffers[place])
            held = program.constants if spec.target in program.constants else program.state_dict
            held[spec.target] = held[spec.target].clone()
            node.meta["val"] = node.meta["val"].clone()
            program.graph_module.recompile()
