"""Run-time checks of an entry's sizes. A graph is right only for those that it was traced for."""

import ast
import functools
import operator
import re
from collections.abc import Callable
from typing import Any

import sympy
import torch

from .graph import Graph
from .linalg.pointwise import floor_divide, remainder
from .linalg.scalars import Scalar, require, where
from .linalg.tensors import Tensor
from .refusal import Refusal
from .tracing import Entry

_SIZE = re.compile(r"inputs\[(\d+)\]\.size\(\)\[(\d+)\]")
#: By its name in Python's syntax tree or library: what a guard's operator does.
_OPERATORS: dict[str, Callable[..., Scalar]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": lambda a, b: a.to(torch.float64) / b,
    "FloorDiv": floor_divide,
    "Mod": remainder,
    "Pow": lambda a, b: a.apply("math.powf" if a.is_float else "math.ipowi", b),
    "USub": operator.neg,
    "Eq": Scalar.eq,
    "NotEq": Scalar.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
    "And": operator.and_,
    "Or": operator.or_,
    "Not": operator.invert,
    "abs": abs,
    "max": Scalar.maximum,
    "min": Scalar.minimum,
    "float": lambda a: a.to(torch.float64),
    "trunc": lambda a: a.to(torch.int64),
    "sqrt": lambda a: a.to(torch.float64).sqrt(),
    "floor": lambda a: a.to(torch.float64).floor().to(torch.int64),
    "ceil": lambda a: a.to(torch.float64).apply("math.ceil").to(torch.int64),
    "round": lambda a: a.to(torch.float64).apply("math.roundeven").to(torch.int64),
}


def check_sizes(graph: Graph, traced: Entry, arguments: list[Any]) -> None:
    names = list(graph.inputs)
    inputs = zip(arguments, graph.inputs.values(), strict=False)
    sizes = [Tensor(argument, like.dtype).sizes() for argument, like in inputs]
    known: dict[Any, tuple[Scalar, str]] = {}
    for number, (name, like) in enumerate(graph.inputs.items()):
        for dim, size in enumerate(sizes[number]):
            if not isinstance(size, Scalar):
                continue
            what, expression = f"dimension {dim} of {name}", like.shape[dim].node.expr
            most = getattr(graph.ranges.get(expression), "upper", None)
            check_range(size, traced.least_sizes.get((number, dim), 0), most, what)
            check_relation(size, expression, what, known)
    for guard in traced.guards:
        spelled = _SIZE.sub(lambda found: f"{names[int(found[1])]}.shape[{found[2]}]", guard)
        try:
            holds = _evaluate(ast.parse(guard, mode="eval").body, sizes)
        except (KeyError, TypeError):
            raise Refusal(
                f"the model was traced only for {spelled}, which cannot be checked. Export it "
                "with static sizes."
            ) from None
        require(holds, f"the model was traced only for {spelled}")


def check_range(size: Scalar, least: int, most: Any, what: str) -> None:
    if least > 0:
        require(size >= least, f"{what} must be at least {least}")
    if isinstance(most, sympy.Integer):
        require(size <= most, f"{what} must be at most {most}")


def check_relation(size: Scalar, expression: Any, what: str, known: dict[Any, Any]) -> None:
    """torch.export lets a size be a symbol times a number, plus a number."""
    if len(expression.free_symbols) != 1:
        return
    (symbol,) = expression.free_symbols
    factor, offset = expression.coeff(symbol), expression.subs(symbol, 0)
    if expression != factor * symbol + offset:
        return
    formula = str(expression.subs(symbol, sympy.Symbol("n")))
    if symbol not in known and expression == symbol:
        known[symbol] = size, what
        return
    if symbol in known:
        root, origin = known[symbol]
        rule = f"equal {origin}" if expression == symbol else f"be {formula}, where n is {origin}"
    else:
        root, rule = (size - offset) / factor, f"be {formula} for some n"
        known[symbol] = root, f"such that {what} is {formula}"
    require(size.eq(root * factor + offset), f"{what} must {rule}")


def _evaluate(node: Any, sizes: list[Any]) -> Scalar:
    if found := _SIZE.fullmatch(ast.unparse(node)):
        return Scalar.of(sizes[int(found[1])][int(found[2])], torch.int64)
    match node:
        case ast.Constant(value):
            kinds = {bool: torch.bool, int: torch.int64, float: torch.float64}
            return Scalar.of(value, kinds[type(value)])
        case ast.IfExp(test, chosen, otherwise):
            return where(*(_evaluate(each, sizes) for each in (test, chosen, otherwise)))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            name, parts = type(op).__name__, [left, right]
        case ast.UnaryOp(op, operand):
            name, parts = type(op).__name__, [operand]
        case ast.BoolOp(op, parts):
            name = type(op).__name__
        case ast.Call(function, parts):
            name = ast.unparse(function).rpartition(".")[2].rpartition("sym_")[2]
        case _:
            raise KeyError(node)
    operands = [_evaluate(part, sizes) for part in parts]
    dtype = functools.reduce(torch.promote_types, (each.dtype for each in operands))
    first, *others = (each.to(dtype) for each in operands)
    return functools.reduce(_OPERATORS[name], others, first) if others else _OPERATORS[name](first)
