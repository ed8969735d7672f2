"""The order in which a warp runs a function's blocks, so that its lanes stay together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence


def order_blocks(successors: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Each reachable block, with the headers of the loops around it, the outermost first.

    A block comes after those that lead to it, and a loop's blocks come together. The first of
    `successors` is the entry.
    """
    position = {block: n for n, block in enumerate(_reverse_postorder(successors))}
    predecessors = defaultdict(list)
    for block in position:
        for successor in successors[block]:
            predecessors[successor].append(block)

    loops: dict[str, list[str]] = {block: [] for block in position}
    for header in position:
        pending = [header] if _closes_loop(header, predecessors[header], position) else []
        while pending:
            block = pending.pop()
            if position[block] >= position[header] and header not in loops[block]:
                loops[block].append(header)
                pending += predecessors[block]
    ordered = sorted(loops, key=lambda block: [position[each] for each in (*loops[block], block)])
    return {block: loops[block] for block in ordered}


def _closes_loop(header: str, predecessors: Sequence[str], position: Mapping[str, int]) -> bool:
    return any(position[block] >= position[header] for block in predecessors)


def _reverse_postorder(successors: Mapping[str, Sequence[str]]) -> list[str]:
    """Without recursion, which an unrolled kernel's thousands of blocks would exhaust."""
    entry = next(iter(successors))
    path, seen, finished = [(entry, iter(successors[entry]))], {entry}, []
    while path:
        _, left = path[-1]
        if following := next((each for each in left if each not in seen), None):
            seen.add(following)
            path.append((following, iter(successors[following])))
        else:
            finished.append(path.pop()[0])
    return finished[::-1]
