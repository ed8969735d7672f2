"""Names the tensors that a model's entries keep, and says which of them are state."""

from dataclasses import dataclass
from typing import Any

from .graph import Graph
from .loading import OWNER
from .places import Place
from .refusal import Refusal
from .tracing import Traced


@dataclass
class Stored:
    #: By entry, and by what its graph calls a tensor: the name that all entries give it.
    names: dict[str, dict[str, str]]
    weights: dict[str, Any]
    #: Each with its starting value.
    states: dict[str, Any]


def find_stored(traced: Traced, graphs: dict[str, Graph]) -> Stored:
    """What any entry writes is state in all of them."""
    stored, named = Stored({}, {}, {}), dict[Place, str]()
    written = {
        traced.entries[e].places[name] for e, graph in graphs.items() for name in graph.state
    }
    for entry, graph in graphs.items():
        places, stored.names[entry] = traced.entries[entry].places, {}
        for own, value in graph.stored.items():
            if (place := places.get(own) or Place(id(value), 0, "")) not in named:
                name = own.removeprefix(f"{OWNER}.")
                while name in stored.weights or name in stored.states:
                    name = f"{entry}.{name}"
                named[place] = name
                (stored.states if place in written else stored.weights)[name] = value
            elif place in written and named[place] in stored.names[entry].values():
                raise _overlap(own, named[place])
            stored.names[entry][own] = named[place]
            if place in written and own not in graph.state:
                graph.return_unchanged(own)
    for place in (place for each in traced.entries.values() for place in each.written):
        if place in named and place not in written:
            raise Refusal(
                f"the model changes '{named[place]}' in a way that torch.export does not trace, "
                "such as through .data. Use copy_() or another operator."
            )
    return stored


def require_apart(traced: Traced) -> None:
    """A write to one of two tensors that overlap would have to show in the other."""
    entries = traced.entries.values()
    named = {place: name for entry in entries for name, place in entry.places.items()}
    for place in (place for entry in entries for place in entry.written if place in named):
        for other in (each for each in named if each != place and each.overlaps(place)):
            raise _overlap(named[place], named[other])


def _overlap(first: str, second: str) -> Refusal:
    first, second = (name.removeprefix(f"{OWNER}.") for name in (first, second))
    return Refusal(
        f"'{first}' and '{second}' share memory, and the model writes to it. Register one buffer, "
        "and take its views in forward()."
    )
