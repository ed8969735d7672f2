"""Lowers the tm_tensor ops that torch-mlir leaves, and the exporter's own stand-ins for such.

Each becomes a call of a function that is written as text, and is inlined afterwards.
"""

import math
from collections.abc import Callable
from typing import Any

from torch_mlir import ir

from . import whole
from .building import made_by, ops_in
from .linalg.reductions import STAND_IN, write_combiner
from .texts import at, empty, filled, generic, indices, join, loops_of, sizes_of

_GREATER = {"arith.cmpf": (2, 3, 9, 10), "arith.cmpi": (4, 5, 8, 9)}  # numbers of predicates
_UNSIGNED = (6, 7, 8, 9)


class _Unsupported(Exception):
    pass


class _Function:
    """What replaces an op. It has the op's operands as %x0, %x1, …."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: The symbol of the op's region, as a function.
        self.region = f"@{name}.region"
        #: The text of the other functions that it calls.
        self.callees = ""

    def call(self, result: str, marked: whole.Marked, *operands: str) -> str:
        self.callees += marked.text(symbol := f"@{self.name}.whole")
        return f"{result} = func.call {symbol}({join(operands)}) : {marked.type}"


def stand_ins(module: Any) -> list[Any]:
    return [op for op in ops_in(module, STAND_IN) if "kind" in op.attributes]


def lower_leftovers(module: Any, refuse: Callable[[Any, str], Exception]) -> None:
    writers = {"scan": _scan, "scatter": _scatter, "sort": _sort, "attention": _attention}
    ops = [op for op in ops_in(module, "tm_tensor.") if op.name != "tm_tensor.yield"]
    writers[STAND_IN] = _stand_in
    for number, op in enumerate(ops + stand_ins(module)):
        kind = op.name.removeprefix("tm_tensor.")
        name = op.attributes["kind"].value if kind == STAND_IN else kind
        function = _Function(f"{name}.{number}")
        with op.location:
            try:
                if kind not in writers:
                    raise _Unsupported(f"torch-mlir leaves it as {op.name}")
                body, results = writers[kind](op, function)
            except _Unsupported as error:
                raise refuse(op.location, str(error)) from None
            _replace(module, op, function, body, results)


def _replace(module: Any, op: Any, function: _Function, body: str, results: list[str]) -> None:
    """Results that the body leaves out are unused."""
    types = [result.type for result in op.results][: len(results)]
    parameters = join(f"%x{n}: {operand.type}" for n, operand in enumerate(op.operands))
    text = f"""{function.callees}
    func.func private @{function.name}({parameters}) -> ({join(types)}) {{
        {body}
        return {join(results)} : {join(types)}
    }}"""
    if region := next(iter(op.regions), None):
        block = region.blocks[0]
        taken, given = (join(v.type for v in vs) for vs in (block.arguments, _yielded(block)))
        text += f"func.func private {function.region}({taken}) -> ({given})"
    elif "combine" in op.attributes:
        element = types[0].element_type
        text += f"func.func private {function.region}({element}, {element}) -> {element}"
    parsed = ir.Module.parse(text)  # its ops do not keep it alive
    functions = list(parsed.body)
    if region:
        _move_body(region.blocks[0], functions[-1])
    elif "combine" in op.attributes:
        write_combiner(op, functions[-1])
    for each in functions:
        module.body.append(each)
    callee = {"callee": ir.FlatSymbolRefAttr.get(function.name)}
    call = ir.Operation.create(
        "func.call", types, list(op.operands), callee, ip=ir.InsertionPoint(op)
    )
    for old, new in zip(op.results, call.results, strict=False):
        old.replace_all_uses_with(new)
    op.erase()


def _yielded(block: Any) -> list[Any]:
    return list(list(block)[-1].operands)


def _move_body(block: Any, function: Any) -> None:
    for op in list(block):
        for position, operand in enumerate(op.operands):
            if constant := made_by(operand, "arith.constant"):  # which may be outside
                op.operands[position] = constant.clone(ir.InsertionPoint(op)).result
    end = list(block)[-1]
    ir.Operation.create("func.return", [], _yielded(block), ip=ir.InsertionPoint(end))
    end.erase()
    block.append_to(function.regions[0])


def _stand_in(op: Any, function: _Function) -> tuple[str, list[str]]:
    given = {name: op.attributes[name].value for name in op.attributes}
    types, axis = [operand.type for operand in op.operands], given["axis"]
    if given["kind"] == "sort":
        marked = whole.sort(types[0], types[1], axis, given["unsigned"], given["descending"])
    elif given["kind"] == "scan":
        marked = whole.scan(types[0], axis, function.region)
    else:
        marked = whole.scatter(types[0], types[1], types[2], axis, function.region)
    return function.call("%y", marked, *(f"%x{n}" for n in range(len(types)))), ["%y"]


def _scan(op: Any, function: _Function) -> tuple[str, list[str]]:
    if not op.attributes["inclusive"].value or any(op.results[1].uses):
        raise _Unsupported("only an inclusive tm_tensor.scan without its total is supported")
    marked = whole.scan(op.operands[0].type, op.attributes["dimension"].value, function.region)
    return function.call("%y", marked, "%x0", "%x1"), ["%y"]


def _scatter(op: Any, function: _Function) -> tuple[str, list[str]]:
    """Each element of the updates gets its own place in the flattened result."""
    updates, points, type = (operand.type for operand in op.operands)
    element, indexed = type.element_type, list(op.attributes["dimension_map"])
    first_sliced, i64 = type.rank - (updates.rank - 1), ir.IntegerType.get_signless(64)
    lines = [indices(updates.rank), "%place0 = arith.constant 0 : index"]
    for dim in range(type.rank):
        start = f"%start{dim} = arith.constant 0 : index"
        if dim in indexed:  # torch-mlir passes on those that count from the end
            start = f"""%at{dim} = arith.index_cast %a{indexed.index(dim)}
                    : {points.element_type} to index
                %is_negative{dim} = arith.cmpi slt, %at{dim}, %place0 : index
                %wrapped{dim} = arith.addi %at{dim}, %m{dim} : index
                %start{dim} = arith.select %is_negative{dim}, %wrapped{dim}, %at{dim} : index"""
        within = f"%i{dim - first_sliced + 1}" if dim >= first_sliced else "%place0"
        lines += [
            start,
            f"%j{dim} = arith.addi %start{dim}, {within} : index",
            f"%is_valid{dim} = arith.cmpi ult, %j{dim}, %m{dim} : index",
            f'cf.assert %is_valid{dim}, "index out of range in an indexed write"',
            f"%row{dim} = arith.muli %place{dim}, %m{dim} : index",
            f"%place{dim + 1} = arith.addi %row{dim}, %j{dim} : index",
        ]
    lines += [f"%y = arith.index_cast %place{type.rank} : index to i64"]
    columns = [("%x1", points, ["d0", str(column)]) for column in range(len(indexed))]
    places = ir.RankedTensorType.get(updates.shape, i64)
    types = {"%places": places, "%x0": updates, "%x2": type}
    flat = {name: _flattened(each) for name, each in types.items()}
    axes = {name: [list(range(each.rank))] for name, each in types.items()}
    collapses = (
        f"{n}.flat = tensor.collapse_shape {n} {axes[n]} : {types[n]} into {flat[n]}"
        if types[n].rank > 1
        else f"{n}.flat = tensor.cast {n} : {types[n]} to {flat[n]}"
        for n in types
    )
    sizes = join(f"%m{d}" if type.is_dynamic_dim(d) else type.shape[d] for d in range(type.rank))
    expansion = f"tensor.expand_shape %all {axes['%x2']} output_shape [{sizes}] : {flat['%x2']}"
    combine = f"@{function.name}.combine"
    function.callees += f"""
    func.func private {combine}(%old: {element}, %new: {element}) -> {element} {{
        %y = func.call {function.region}(%new, %old) : ({element}, {element}) -> {element}
        return %y : {element}
    }}"""
    marked = whole.scatter(flat["%places"], flat["%x0"], flat["%x2"], 0, combine)
    lines = [
        sizes_of("%x0", updates),
        sizes_of("%x2", type, "%m"),
        generic("%places", columns, places, loops_of(updates.rank), "\n".join(lines)),
        *collapses,
        function.call("%all", marked, *(f"{name}.flat" for name in types)),
        f"%shaped = {expansion} into {type}" * (type.rank > 1),
    ]
    return "\n".join(lines), ["%shaped" if type.rank > 1 else "%all"]


def _flattened(type: Any) -> Any:
    size = math.prod(type.shape) if type.has_static_shape else ir.ShapedType.get_dynamic_size()
    return ir.RankedTensorType.get([size], type.element_type)


def _sort(op: Any, function: _Function) -> tuple[str, list[str]]:
    comparison, *rest = op.regions[0].blocks[0]
    if comparison.name not in _GREATER or len(rest) != 1:
        raise _Unsupported("only a tm_tensor.sort by one comparison is supported")
    predicate = comparison.attributes["predicate"].value
    type, dim = op.operands[0].type, op.attributes["dimension"].value
    rank, loops = type.rank, loops_of(type.rank)
    places = ir.RankedTensorType.get(type.shape, ir.IntegerType.get_signless(64))
    unsigned = comparison.name == "arith.cmpi" and predicate in _UNSIGNED
    marked = whole.sort(type, places, dim, unsigned, predicate in _GREATER[comparison.name])
    lines = [
        sizes_of("%x0", type),
        empty("%room", places, "%n"),
        function.call("%origins", marked, "%x0", "%room"),
    ]
    for n, operand in enumerate(op.operands):
        take = f"""{indices(rank)}
            %j = arith.index_cast %a0 : i64 to index
            %y = tensor.extract %x{n}[{at(rank, dim, "%j")}] : {operand.type}"""
        lines += [generic(f"%sorted{n}", [("%origins", places, loops)], operand.type, loops, take)]
    return "\n".join(lines), [f"%sorted{n}" for n in range(len(op.operands))]


def _attention(op: Any, _: _Function) -> tuple[str, list[str]]:
    query, key, value, *masks, type = (operand.type for operand in op.operands)
    element = type.element_type
    if query.rank != 3:
        raise _Unsupported("only a tm_tensor.attention with one batch dimension is supported")
    scores = ir.RankedTensorType.get([*query.shape[:2], key.shape[1]], element, loc=op.location)
    loops, summed = loops_of(3), ["d0", "d1", "d3"]
    sizes = {
        "%n": ("%q0", "%q1", "%k1"),
        "%r": ("%q0", "%q1", "%v2"),
    }
    product = f"%p = arith.mulf %a0, %a1 : {element}\n%y = arith.addf %old, %p : {element}"
    masking = f"%y = arith.addf %scaled, {'%a1' if masks else '%zero'} : {element}"
    if masks and str(masks[0].element_type) == "i1":
        masking = f"%y = arith.select %a1, %scaled, %lowest : {element}"
    scaling = f"%scaled = arith.mulf %a0, %scale : {element}\n{masking}"
    to_scale = [("%raw", scores, loops), *(("%x3", mask, loops) for mask in masks)]
    factors = [("%x0", query, summed), ("%x1", key, ["d0", "d2", "d3"])]
    shares = [("%shares", scores, summed), ("%x2", value, ["d0", "d3", "d2"])]
    renamed = (
        f"{prefix}{dim} = arith.addi {size}, %none : index"
        for prefix, group in sizes.items()
        for dim, size in enumerate(group)
    )
    return (
        f"""{sizes_of("%x0", query, "%q")}
        {sizes_of("%x1", key, "%k")}
        {sizes_of("%x2", value, "%v")}
        %none = arith.constant 0 : index
        {chr(10).join(renamed)}
        %zero = arith.constant 0.0 : {element}
        %lowest = arith.constant {ir.FloatAttr.get(element, float("-inf"), loc=op.location)}
        %count = arith.index_cast %q2 : index to i64
        %depth = arith.sitofp %count : i64 to {element}
        %scale = math.rsqrt %depth : {element}
        {filled("%no_scores", scores, "%zero")}
        {generic("%raw", factors, scores, loops, product, start="%no_scores")}
        {generic("%scores", to_scale, scores, loops, scaling)}
        %shares = linalg.softmax dimension(2) ins(%scores : {scores})
            outs(%no_scores : {scores}) -> {scores}
        {filled("%nothing", type, "%zero", "%r")}
        {generic("%mixed", shares, type, loops, product, start="%nothing")}
        """,
        ["%mixed"],
    )
