"""Divides a file of kernels into smaller files that compile apart, and joins those again.

Dividing and joining work on the text, as they must cost far less than compiling one kernel.
"""

import hashlib
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

#: Before a kernel's name: a variable that must stay in that kernel's module.
COMPANION = "__extents_"


class Indivisible(Exception):
    """The file must be compiled whole."""


class Item(NamedTuple):
    """A function or a variable. Those of one name stay together."""

    name: str
    text: str
    uses: frozenset[str]
    #: Each unit that uses it may have a copy.
    is_copied: bool
    #: The first line of the module that holds it, unless that is the file's.
    scope: str = ""


def gather(items: Sequence[Item], size: int = 0) -> list[list[Item]]:
    """Each kernel with all that it uses. Small ones share a unit of about `size` characters."""
    named: defaultdict[str, list[Item]] = defaultdict(list)
    for item in items:
        named[item.name].append(item)
    uses = {
        name: {used for item in same for used in item.uses if used in named} - {name}
        for name, same in named.items()
    }
    used = set[str]().union(*uses.values())
    copied = {name for name in used if all(item.is_copied for item in named[name])}
    reached = {name: _reached(name, uses, copied) for name in named if name not in copied}
    if set[str]().union(*reached.values()) != named.keys():  # they call only each other
        raise Indivisible
    ties = {name: found - copied for name, found in reached.items()}
    for name, others in list(ties.items()):
        for other in list(others):
            ties[other].add(name)
    kernels: list[tuple[str, set[str]]] = []
    taken: set[str] = set()
    for name in sorted(reached):
        if name not in taken:
            taken |= (tied := _reached(name, ties, reached.keys()))
            kernels.append((name, set[str]().union(*(reached[each] for each in tied))))
    sized = (
        (name, names, sum(len(item.text) for each in names for item in named[each]))
        for name, names in kernels
    )
    return [
        [item for name in sorted(unit) for item in named[name]] for unit in _packed(sized, size)
    ]


def _reached(start: str, uses: dict[str, set[str]], through: Container[str]) -> set[str]:
    found, waiting = {start}, [start]
    while waiting:
        new = uses[waiting.pop()] - found
        found |= new
        waiting += (name for name in new if name in through)
    return found


def _packed(kernels: Iterable[tuple[str, set[str], int]], size: int) -> Iterator[set[str]]:
    """A kernel's own name and length decide whether its unit ends, so an edit moves no other."""
    unit: set[str] = set()
    for name, names, length in kernels:
        if unit and length >= size:
            yield unit
            unit = set()
        unit |= names
        if length >= size * hashlib.sha256(name.encode()).digest()[0] / 256:
            yield unit
            unit = set()
    if unit:
        yield unit
