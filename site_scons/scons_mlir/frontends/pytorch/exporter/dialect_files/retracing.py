"""From a call to graphs of basic operators, as `torch.export` would make them but far quicker."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.export import _trace, exported_program
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ..decompositions import decomposition_table
from ..graph import ONLY_ABOUT_TYPES, require_supported
from ..refusal import Refusal
from .meanings import evaluate
from .reading import Call
from .symbols import Symbols

aten = torch.ops.aten


class Selects(Refusal):
    """The operator's result has a size that depends on values."""


@functools.cache
def _tables() -> Any:
    return exported_program._split_decomp_table_to_cia_and_python_decomp(decomposition_table())


@contextlib.contextmanager
def decomposing() -> Iterator[dict[Any, Any]]:
    """Installs the rules for composite operators, and gives the table of the others."""
    composite, table = _tables()
    with (
        _trace._ignore_backend_decomps(),
        exported_program._override_composite_implicit_decomp(composite),
        enable_python_dispatcher(),
    ):
        yield table


def retrace(call: Call, table: dict[Any, Any]) -> tuple[Any, Any]:
    """A graph that checks the sizes of the inputs, or None, and a graph that computes."""
    symbols = Symbols(call.inputs)
    function = functools.partial(evaluate, call)

    def trace() -> Any:
        pure = dispatch_functionalize(function, FunctionalTensorMode())
        return _trace_on(symbols, lambda *inputs: pure(*inputs), table)

    module = trace()
    if (
        symbols.replacements or symbols.equal_sizes()
    ):  # the first trace found that some sizes are fixed or equal
        module = trace()
    for node in module.graph.nodes:
        if node.target in ONLY_ABOUT_TYPES:
            module.graph.erase_node(node)
    module.graph.eliminate_dead_code()
    for node in module.graph.nodes:
        if _selects(node):
            raise Selects("Its shape depends on values. Mask the whole tensor, with aten.where.")
        node.meta["torch_fn"] = node.name, call.name
        require_supported(node)
    return _checks(call, symbols), module


def _trace_on(symbols: Symbols, function: Any, table: dict[Any, Any]) -> Any:
    with symbols.mode, symbols.ignore_fresh_unbacked_symbols():
        return make_fx(function, table)(*symbols.settled_inputs())


def _selects(node: Any) -> bool:
    if node.target == aten.index.Tensor:
        indices = (index.meta["val"] for index in node.args[1] if index is not None)
        return any(index.dtype in (torch.bool, torch.uint8) for index in indices)
    return torch.Tag.dynamic_output_shape in getattr(node.target, "tags", ())


def _checks(call: Call, traced: Symbols) -> Any:
    if not (conditions := traced.conditions()):
        return None

    def check(*inputs: Any) -> tuple[()]:
        given = (n for x in inputs for n in (x.shape if torch.is_tensor(x) else [x]))
        numbers = dict(
            zip(traced.symbols, (n for n in given if not isinstance(n, int)), strict=True)
        )
        for condition in conditions:
            holds = sympy_interp(PythonReferenceAnalysis, numbers, condition)
            aten._assert_scalar(holds, f"the sizes do not fit {call.name}")
        return ()

    module = _trace_on(Symbols(call.inputs), check, {})
    module.graph.eliminate_dead_code()
    return module
