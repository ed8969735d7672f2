"""The marked functions for scans, scatters and sorts, with bodies that say plainly what they mean.

The tuned pipeline goes by their attributes and writes its own kernels. Any other runs the bodies.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from .texts import at, filled, generic, indices, join, loops_of, sizes_of

_CONSTANTS = "%zero = arith.constant 0 : index\n%one = arith.constant 1 : index"


@dataclass(frozen=True)
class Marked:
    kind: str
    options: Mapping[str, int]
    #: Of %x0, %x1, …. The last is the destination, and the body makes %result like it.
    operands: Sequence[Any]
    body: str
    #: The symbol of a function of two elements.
    combine: str = ""

    @property
    def type(self) -> str:
        return f"({join(self.operands)}) -> {self.operands[-1]}"

    def text(self, symbol: str) -> str:
        parameters = join(f"%x{n}: {type}" for n, type in enumerate(self.operands))
        options = join(f"{name} = {json.dumps(value)}" for name, value in self.options.items())
        marks = f'no_inline, scons_mlir.kind = "{self.kind}", scons_mlir.options = {{{options}}}'
        marks += f", scons_mlir.body = {self.combine}" * bool(self.combine)
        return f"""func.func private {symbol}({parameters}) -> {self.operands[-1]}
            attributes {{{marks}}} {{
            {_CONSTANTS}
            {self.body}
            return %result : {self.operands[-1]}
        }}"""


def scan(type: Any, axis: int, combine: str) -> Marked:
    element, here = type.element_type, at(type.rank, axis, f"%i{axis}")
    step = f"""%own = tensor.extract %x0[{here}] : {type}
        %is_first = arith.cmpi eq, %i{axis}, %zero : index
        %total = scf.if %is_first -> {element} {{
            scf.yield %own : {element}
        }} else {{
            %j = arith.subi %i{axis}, %one : index
            %earlier = tensor.extract %old[{at(type.rank, axis, "%j")}] : {type}
            %both = func.call {combine}(%earlier, %own) : ({element}, {element}) -> {element}
            scf.yield %both : {element}
        }}
        %new = tensor.insert %total into %old[{here}] : {type}"""
    body = f"{sizes_of('%x0', type)}\n{_for_each(type, _counts(type.rank), '%x1', step)}"
    return Marked("scan", {"axis": axis}, [type, type], body, combine)


def scatter(index: Any, source: Any, type: Any, axis: int, combine: str) -> Marked:
    element, there = type.element_type, at(type.rank, axis, "%place")
    step = f"""%given = tensor.extract %x0[{_broadcast(index)}] : {index}
        %place = arith.index_cast %given : {index.element_type} to index
        %is_inside = arith.cmpi ult, %place, %n{axis} : index
        %new = scf.if %is_inside -> {type} {{
            %update = tensor.extract %x1[{_broadcast(source)}] : {source}
            %earlier = tensor.extract %old[{there}] : {type}
            %both = func.call {combine}(%earlier, %update) : ({element}, {element}) -> {element}
            %written = tensor.insert %both into %old[{there}] : {type}
            scf.yield %written : {type}
        }} else {{
            scf.yield %old : {type}
        }}"""
    counts = _counts(type.rank)
    counts[axis] = f"%u{axis}"
    lines = (
        sizes_of("%x2", type),
        sizes_of("%x0", index, "%u"),
        _for_each(type, counts, "%x2", step),
    )
    return Marked("scatter", {"axis": axis}, [index, source, type], "\n".join(lines), combine)


def sort(type: Any, positions: Any, axis: int, unsigned: bool, descending: bool) -> Marked:
    """An element's place is the number of those that precede it."""
    element, rank, loops = type.element_type, type.rank, loops_of(type.rank)
    places = ir.RankedTensorType.get(type.shape, positions.element_type)

    def less(name: str, a: str, b: str) -> str:
        if not isinstance(element, ir.FloatType):
            return f"{name} = arith.cmpi {'su'[unsigned]}lt, {a}, {b} : {element}"
        return f"""{name}.or_nan = arith.cmpf ult, {a}, {b} : {element}
            {name}.is_number = arith.cmpf ord, {a}, {a} : {element}
            {name} = arith.andi {name}.or_nan, {name}.is_number : i1"""

    own, other = ("%a1", "%a0") if descending else ("%a0", "%a1")
    count = f"""{indices(rank + 1)}
        {less("%ahead", other, own)}
        {less("%behind", own, other)}
        %earlier = arith.cmpi ult, %i{rank}, %i{axis} : index
        %differs = arith.ori %ahead, %behind : i1
        %before = arith.select %differs, %ahead, %earlier : i1
        %more = arith.extui %before : i1 to i64
        %y = arith.addi %old, %more : i64"""
    invert = f"""%rank = tensor.extract %places[{at(rank, axis, f"%i{axis}")}] : {places}
        %place = arith.index_cast %rank : i64 to index
        %is_wanted = arith.cmpi ult, %place, %k{axis} : index
        %new = scf.if %is_wanted -> {positions} {{
            %from = arith.index_cast %i{axis} : index to i64
            %written = tensor.insert %from into %old[{at(rank, axis, "%place")}] : {positions}
            scf.yield %written : {positions}
        }} else {{
            scf.yield %old : {positions}
        }}"""
    compared = [
        ("%x0", type, loops),
        ("%x0", type, [*loops[:axis], f"d{rank}", *loops[axis + 1 :]]),
    ]
    lines = [
        sizes_of("%x0", type),
        sizes_of("%x1", positions, "%k"),
        "%none = arith.constant 0 : i64",
        filled("%zeros", places, "%none"),
        generic("%places", compared, places, loops, count, start="%zeros"),
        _for_each(positions, _counts(rank), "%x1", invert),
    ]
    options = {"axis": axis, "unsigned": unsigned, "descending": descending}
    return Marked("sort", options, [type, positions], "\n".join(lines))


def _for_each(type: Any, counts: list[str], start: str, step: str) -> str:
    """Loops over %i0, %i1, … that make %result. `step` makes the tensor %new of %old."""
    names = ["%result", *(f"%after{loop}" for loop in range(1, len(counts))), "%new"]
    carried = [start, *(f"%before{loop}" for loop in range(1, len(counts))), "%old"]
    for loop in reversed(range(len(counts))):
        step = f"""{names[loop]} = scf.for %i{loop} = %zero to {counts[loop]} step %one
            iter_args({carried[loop + 1]} = {carried[loop]}) -> {type} {{
            {step}
            scf.yield {names[loop + 1]} : {type}
        }}"""
    return step


def _counts(rank: int) -> list[str]:
    return [f"%n{loop}" for loop in range(rank)]


def _broadcast(type: Any) -> str:
    return join("%zero" if size == 1 else f"%i{loop}" for loop, size in enumerate(type.shape))
