"""Pieces of MLIR text, for the functions that are written out whole."""

from collections.abc import Iterable
from typing import Any


def generic(
    name: str,
    inputs: list[tuple[str, Any, list[str]]],
    type: Any,
    loops: list[str],
    body: str,
    start: str | None = None,
) -> str:
    """The body makes %y from the inputs %a0, …. With `start`, one more loop reduces into %old."""
    kinds = ['"parallel"'] * len(loops) + ['"reduction"'] * bool(start)
    maps = (
        f"affine_map<({join(loops_of(len(kinds)))}) -> ({join(used)})>"
        for used in [*(used for _, _, used in inputs), loops]
    )
    values, types, _ = zip(*inputs, strict=True)
    elements = join(f"%a{n}: {each.element_type}" for n, each in enumerate(types))
    return f"""{"" if start else empty(f"{name}.empty", type, "%n")}
        {name} = linalg.generic
            {{indexing_maps = [{join(maps)}], iterator_types = [{join(kinds)}]}}
            ins({join(values)} : {join(types)}) outs({start or f"{name}.empty"} : {type}) {{
        ^bb0({elements}, %old: {type.element_type}):
            {body}
            linalg.yield %y : {type.element_type}
        }} -> {type}"""


def sizes_of(value: str, type: Any, prefix: str = "%n") -> str:
    return "\n".join(
        f"{prefix}.dim{dim} = arith.constant {dim} : index\n"
        f"{prefix}{dim} = tensor.dim {value}, {prefix}.dim{dim} : {type}"
        for dim in range(type.rank)
    )


def empty(name: str, type: Any, sizes: str) -> str:
    open_sizes = (f"{sizes}{dim}" for dim in range(type.rank) if type.is_dynamic_dim(dim))
    return f"{name} = tensor.empty({join(open_sizes)}) : {type}"


def filled(name: str, type: Any, scalar: str, sizes: str = "%n") -> str:
    return f"""{empty(f"{name}.empty", type, sizes)}
        {name} = linalg.fill ins({scalar} : {type.element_type})
            outs({name}.empty : {type}) -> {type}"""


def indices(count: int) -> str:
    return "\n".join(f"%i{loop} = linalg.index {loop} : index" for loop in range(count))


def at(rank: int, dim: int, index: str) -> str:
    return join(index if loop == dim else f"%i{loop}" for loop in range(rank))


def loops_of(count: int) -> list[str]:
    return [f"d{loop}" for loop in range(count)]


def join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
