"""Lowers the tm_tensor ops that torch-mlir leaves, on tensors, so that they can become kernels.

Each becomes a call of a function that is written as text, and is inlined afterwards.
"""

from collections.abc import Callable, Iterable
from typing import Any

from torch_mlir import ir

from .building import made_by, ops_in

_GREATER = {"arith.cmpf": (2, 3, 9, 10), "arith.cmpi": (4, 5, 8, 9)}  # numbers of predicates
_UNSIGNED = (6, 7, 8, 9)


class _Unsupported(Exception):
    pass


def lower_leftovers(module: Any, refuse: Callable[[Any, str], Exception]) -> None:
    writers = {"scan": _scan, "scatter": _scatter, "sort": _sort, "attention": _attention}
    ops = [op for op in ops_in(module, "tm_tensor.") if op.name != "tm_tensor.yield"]
    for number, op in enumerate(ops):
        kind = op.name.removeprefix("tm_tensor.")
        name = f"{kind}.{number}"
        try:
            if kind not in writers:
                raise _Unsupported(f"torch-mlir leaves it as {op.name}")
            body, results = writers[kind](op, f"@{name}.region")
        except _Unsupported as error:
            raise refuse(op.location, str(error)) from None
        with op.location:
            _replace(module, op, name, body, results)


def _replace(module: Any, op: Any, name: str, body: str, results: list[str]) -> None:
    """The body has the op's operands as %x0, %x1, …. Results that it leaves out are unused."""
    types = [result.type for result in op.results][: len(results)]
    parameters = _join(f"%x{n}: {operand.type}" for n, operand in enumerate(op.operands))
    text = f"""func.func private @{name}({parameters}) -> ({_join(types)}) {{
        {body}
        return {_join(results)} : {_join(types)}
    }}"""
    if region := next(iter(op.regions), None):
        block = region.blocks[0]
        taken, given = (_join(v.type for v in vs) for vs in (block.arguments, _yielded(block)))
        text += f"func.func private @{name}.region({taken}) -> ({given})"
    parsed = ir.Module.parse(text)  # its ops do not keep it alive
    functions = list(parsed.body)
    if region:
        _move_body(region.blocks[0], functions[1])
    for function in functions:
        module.body.append(function)
    callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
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


def _scan(op: Any, combine: str) -> tuple[str, list[str]]:
    """In log2(n) parallel steps: each element takes in the one that is 1, 2, 4, … before it."""
    if not op.attributes["inclusive"].value or any(op.results[1].uses):
        raise _Unsupported("only an inclusive tm_tensor.scan without its total is supported")
    type, dim = op.operands[0].type, op.attributes["dimension"].value
    element, loops = type.element_type, _loops(type.rank)
    step = f"""{_indices(type.rank)}
        %has_earlier = arith.cmpi uge, %i{dim}, %distance : index
        %back = arith.subi %i{dim}, %distance : index
        %j = arith.select %has_earlier, %back, %i{dim} : index
        %earlier = tensor.extract %sums[{_at(type.rank, dim, "%j")}] : {type}
        %both = func.call {combine}(%earlier, %a0) : ({element}, {element}) -> {element}
        %y = arith.select %has_earlier, %both, %a0 : {element}"""
    return (
        f"""{_sizes("%x0", type)}
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        %bits = arith.constant 64 : index
        %some = arith.maxui %n{dim}, %one : index
        %last = arith.subi %some, %one : index
        %wide = arith.index_cast %last : index to i64
        %leading = math.ctlz %wide : i64
        %spare = arith.index_cast %leading : i64 to index
        %steps = arith.subi %bits, %spare : index
        %scanned = scf.for %step = %zero to %steps step %one iter_args(%sums = %x0) -> {type} {{
            %distance = arith.shli %one, %step : index
            {_generic("%next", [("%sums", type, loops)], type, loops, step)}
            scf.yield %next : {type}
        }}""",
        ["%scanned"],
    )


def _scatter(op: Any, combine: str) -> tuple[str, list[str]]:
    """A kernel cannot write where an index says, so each element looks through the updates."""
    updates, indices, type = (operand.type for operand in op.operands)
    element, rank = type.element_type, type.rank
    indexed = list(op.attributes["dimension_map"])
    first_sliced = rank - (updates.rank - 1)
    lines = [_indices(rank + 1), "%inside0 = arith.constant true"]
    for dim in range(rank):
        start = f"%start{dim} = arith.constant 0 : index"
        if dim in indexed:  # torch-mlir passes on those that count from the end
            start = f"""%at{dim} = arith.index_cast %a{indexed.index(dim)}
                    : {indices.element_type} to index
                %is_negative{dim} = arith.cmpi slt, %at{dim}, %zero : index
                %wrapped{dim} = arith.addi %at{dim}, %n{dim} : index
                %start{dim} = arith.select %is_negative{dim}, %wrapped{dim}, %at{dim} : index
                %is_valid{dim} = arith.cmpi ult, %start{dim}, %n{dim} : index
                cf.assert %is_valid{dim}, "index out of range in an indexed write"
                """
        extent = f"%u{dim - first_sliced + 1}" if dim >= first_sliced else "%one"
        lines += [
            start,
            f"%offset{dim} = arith.subi %i{dim}, %start{dim} : index",
            f"%fits{dim} = arith.cmpi ult, %offset{dim}, {extent} : index",
            f"%inside{dim + 1} = arith.andi %inside{dim}, %fits{dim} : i1",
            f"%j{dim} = arith.select %fits{dim}, %offset{dim}, %zero : index",
        ]
    place = _join([f"%i{rank}", *(f"%j{dim}" for dim in range(first_sliced, rank))])
    lines += [
        f"%update = tensor.extract %x0[{place}] : {updates}",
        f"%new = func.call {combine}(%update, %old) : ({element}, {element}) -> {element}",
        f"%y = arith.select %inside{rank}, %new, %old : {element}",
    ]
    columns = [("%x1", indices, [f"d{rank}", str(column)]) for column in range(len(indexed))]
    return (
        f"""{_sizes("%x0", updates, "%u")}
        {_sizes("%x2", type)}
        %zero = arith.constant 0 : index
        %one = arith.constant 1 : index
        {_generic("%all", columns, type, _loops(rank), chr(10).join(lines), start="%x2")}
        """,
        ["%all"],
    )


def _sort(op: Any, _: str) -> tuple[str, list[str]]:
    """An element's place is the number of those before it. It is stable, and NaN is greatest."""
    comparison, *rest = op.regions[0].blocks[0]
    if comparison.name not in _GREATER or len(rest) != 1:
        raise _Unsupported("only a tm_tensor.sort by one comparison is supported")
    predicate = comparison.attributes["predicate"].value
    type, dim = op.operands[0].type, op.attributes["dimension"].value
    element, rank, loops = type.element_type, type.rank, _loops(type.rank)
    along = [*loops[:dim], f"d{rank}", *loops[dim + 1 :]]
    places = ir.RankedTensorType.get(type.shape, ir.IntegerType.get_signless(64), loc=op.location)

    def less(name: str, a: str, b: str) -> str:
        if comparison.name == "arith.cmpi":
            return f"{name} = arith.cmpi {'su'[predicate in _UNSIGNED]}lt, {a}, {b} : {element}"
        return f"""{name}.or_nan = arith.cmpf ult, {a}, {b} : {element}
            {name}.is_number = arith.cmpf ord, {a}, {a} : {element}
            {name} = arith.andi {name}.or_nan, {name}.is_number : i1"""

    own, other = ("%a1", "%a0") if predicate in _GREATER[comparison.name] else ("%a0", "%a1")
    count = f"""{_indices(rank + 1)}
        {less("%ahead", other, own)}
        {less("%behind", own, other)}
        %earlier = arith.cmpi ult, %i{rank}, %i{dim} : index
        %differs = arith.ori %ahead, %behind : i1
        %before = arith.select %differs, %ahead, %earlier : i1
        %more = arith.extui %before : i1 to i64
        %y = arith.addi %old, %more : i64"""
    invert = f"""{_indices(rank + 1)}
        %here = arith.index_cast %i{dim} : index to i64
        %from = arith.index_cast %i{rank} : index to i64
        %arrives = arith.cmpi eq, %a0, %here : i64
        %more = arith.select %arrives, %from, %none : i64
        %y = arith.addi %old, %more : i64"""
    compared = [("%x0", type, loops), ("%x0", type, along)]
    lines = [
        _sizes("%x0", type),
        "%none = arith.constant 0 : i64",
        _filled("%zeros", places, "%none"),
        _generic("%places", compared, places, loops, count, start="%zeros"),
        _generic("%origins", [("%places", places, along)], places, loops, invert, start="%zeros"),
    ]
    for n, operand in enumerate(op.operands):
        take = f"""{_indices(rank)}
            %j = arith.index_cast %a0 : i64 to index
            %y = tensor.extract %x{n}[{_at(rank, dim, "%j")}] : {operand.type}"""
        lines += [_generic(f"%sorted{n}", [("%origins", places, loops)], operand.type, loops, take)]
    return "\n".join(lines), [f"%sorted{n}" for n in range(len(op.operands))]


def _attention(op: Any, _: str) -> tuple[str, list[str]]:
    query, key, value, *masks, type = (operand.type for operand in op.operands)
    element = type.element_type
    if query.rank != 3:
        raise _Unsupported("only a tm_tensor.attention with one batch dimension is supported")
    scores = ir.RankedTensorType.get([*query.shape[:2], key.shape[1]], element, loc=op.location)
    loops, summed = _loops(3), ["d0", "d1", "d3"]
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
        f"""{_sizes("%x0", query, "%q")}
        {_sizes("%x1", key, "%k")}
        {_sizes("%x2", value, "%v")}
        %none = arith.constant 0 : index
        {chr(10).join(renamed)}
        %zero = arith.constant 0.0 : {element}
        %lowest = arith.constant {ir.FloatAttr.get(element, float("-inf"), loc=op.location)}
        %count = arith.index_cast %q2 : index to i64
        %depth = arith.sitofp %count : i64 to {element}
        %scale = math.rsqrt %depth : {element}
        {_filled("%no_scores", scores, "%zero")}
        {_generic("%raw", factors, scores, loops, product, start="%no_scores")}
        {_generic("%scores", to_scale, scores, loops, scaling)}
        %shares = linalg.softmax dimension(2) ins(%scores : {scores})
            outs(%no_scores : {scores}) -> {scores}
        {_filled("%nothing", type, "%zero", "%r")}
        {_generic("%mixed", shares, type, loops, product, start="%nothing")}
        """,
        ["%mixed"],
    )


def _generic(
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
        f"affine_map<({_join(_loops(len(kinds)))}) -> ({_join(used)})>"
        for used in [*(used for _, _, used in inputs), loops]
    )
    values, types, _ = zip(*inputs, strict=True)
    elements = _join(f"%a{n}: {each.element_type}" for n, each in enumerate(types))
    return f"""{"" if start else _empty(f"{name}.empty", type, "%n")}
        {name} = linalg.generic
            {{indexing_maps = [{_join(maps)}], iterator_types = [{_join(kinds)}]}}
            ins({_join(values)} : {_join(types)}) outs({start or f"{name}.empty"} : {type}) {{
        ^bb0({elements}, %old: {type.element_type}):
            {body}
            linalg.yield %y : {type.element_type}
        }} -> {type}"""


def _sizes(value: str, type: Any, prefix: str = "%n") -> str:
    return "\n".join(
        f"{prefix}.dim{dim} = arith.constant {dim} : index\n"
        f"{prefix}{dim} = tensor.dim {value}, {prefix}.dim{dim} : {type}"
        for dim in range(type.rank)
    )


def _empty(name: str, type: Any, sizes: str) -> str:
    open_sizes = (f"{sizes}{dim}" for dim in range(type.rank) if type.is_dynamic_dim(dim))
    return f"{name} = tensor.empty({_join(open_sizes)}) : {type}"


def _filled(name: str, type: Any, scalar: str, sizes: str = "%n") -> str:
    return f"""{_empty(f"{name}.empty", type, sizes)}
        {name} = linalg.fill ins({scalar} : {type.element_type})
            outs({name}.empty : {type}) -> {type}"""


def _indices(count: int) -> str:
    return "\n".join(f"%i{loop} = linalg.index {loop} : index" for loop in range(count))


def _at(rank: int, dim: int, index: str) -> str:
    return _join(index if loop == dim else f"%i{loop}" for loop in range(rank))


def _loops(count: int) -> list[str]:
    return [f"d{loop}" for loop in range(count)]


def _join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
