"""Forms of operators that torch-mlir lacks, written with those that it has."""

from typing import Any

from .replacing import Nodes, operands, replace_nodes

_BEFORE_THE_START = -(2**63) + 1


def fill_gaps(model: Any) -> None:
    replace_nodes(
        model, "", {"GRU": _forwards, "RNN": _forwards, "NonMaxSuppression": _suppression}
    )


def _forwards(nodes: Nodes, node: Any) -> list[Any] | None:
    """Each direction as a layer of its own, on the sequence or on its reverse."""
    attributes = {name: each.value for name, each in node.attributes.items()}
    backwards = {"reverse": [True], "bidirectional": [False, True]}.get(
        attributes.pop("direction", "")
    )
    if not backwards:
        return None
    x, w, r, bias, lengths, start = operands(node, 6)
    time, activations = attributes.get("layout", 0), attributes.pop("activations", ())
    each = 2 if node.op_type == "GRU" else 1

    def reverse(steps: Any) -> Any:
        return nodes.Slice(steps, *map(nodes.integers, (-1, _BEFORE_THE_START, time, -1)))

    states, lasts = [], []
    for n, is_reversed in enumerate(backwards):
        own = [
            given and nodes.Slice(given, *map(nodes.integers, (n, n + 1, axis)))
            for given, axis in ((w, 0), (r, 0), (bias, 0), (start, time))
        ]
        chosen = {"activations": list(activations[n * each :][:each])} if activations else {}
        inputs = [reverse(x) if is_reversed else x, *own[:3], lengths, own[3]]
        every, last = nodes.tape.op_multi_out(
            node.op_type, inputs, attributes | chosen, num_outputs=2
        )
        states.append(reverse(every) if is_reversed else every)
        lasts.append(last)
    return [nodes.Concat(*states, axis=1 + time), nodes.Concat(*lasts, axis=time)]


def _suppression(nodes: Nodes, node: Any) -> list[Any] | None:
    """A box suppresses only those with lower scores, so the threshold can come afterwards."""
    *others, threshold = operands(node, 5)
    if not threshold:
        return None
    chosen = nodes.NonMaxSuppression(*others, **node.attributes)
    is_kept = nodes.Greater(nodes.GatherND(others[1], chosen), threshold)
    return [nodes.Compress(chosen, is_kept, axis=0)]
