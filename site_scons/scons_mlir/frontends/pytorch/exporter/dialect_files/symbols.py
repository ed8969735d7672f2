"""Stand-ins for a call's inputs. The dialect gives no example of a dynamic size."""

from typing import Any

import sympy
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import (
    GuardOnDataDependentSymNode,
    ShapeEnv,
    constrain_range,
)

from .reading import Like

_TYPICAL_SIZE = 1024


class Symbols(ShapeEnv):  # type: ignore[misc]
    """Where PyTorch must branch on one, it takes the branch for large sizes and records that."""

    def __init__(self, likes: list[Like]) -> None:
        super().__init__()
        self.mode = FakeTensorMode(shape_env=self, allow_non_fake_inputs=True)
        #: For the dynamic sizes and the numbers, in order.
        self.symbols: list[Any] = []
        with self.mode, self.ignore_fresh_unbacked_symbols():
            self.inputs = [self._stand_in(like) for like in likes]

    def _stand_in(self, like: Like) -> Any:
        if like.sizes is None:
            kind = {torch.int64: "int", torch.float64: "float", torch.bool: "bool"}[like.dtype]
            return self._new(kind)
        sizes = [self._new("int") if size is None else size for size in like.sizes]
        for size in sizes:
            constrain_range(size, min=0)
        return torch.empty(sizes, dtype=like.dtype)

    def _new(self, kind: str) -> Any:
        number = getattr(self, f"create_unbacked_sym{kind}")()
        self.symbols.append(number.node.expr)
        return number

    def evaluate_sym_node(self, sym_node: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().evaluate_sym_node(sym_node, *arguments, **options)
        except GuardOnDataDependentSymNode:
            claim = sym_node.expr
            typical = claim.xreplace(dict.fromkeys(self.symbols, sympy.Integer(_TYPICAL_SIZE)))
            if typical is not sympy.true and typical is not sympy.false:
                raise
            self.guard_or_defer_runtime_assert(claim if typical else sympy.Not(claim), "")
            return typical

    def settled_inputs(self) -> list[Any]:
        """With a number for each size that can have only one value. Equal ones share a symbol."""

        sizes = (size for x in self.inputs if torch.is_tensor(x) for size in x.shape)
        by_symbol = {size.node.expr: size for size in sizes if not isinstance(size, int)}
        for first, second in self.equal_sizes():
            if first in by_symbol and second in by_symbol:
                old, new = by_symbol[second], by_symbol[first]
                by_symbol = {key: new if size is old else size for key, size in by_symbol.items()}

        def settled(size: Any) -> Any:
            if isinstance(size, int) or size.node.expr.is_Integer:
                return int(size)
            return by_symbol[size.node.expr]

        with self.mode:
            return [
                x.new_empty(list(map(settled, x.shape))) if torch.is_tensor(x) else x
                for x in self.inputs
            ]

    def equal_sizes(self) -> list[Any]:
        claims = (claim for claim in self.conditions() if isinstance(claim, sympy.Eq))
        return [claim.args for claim in claims if all(side.is_Symbol for side in claim.args)]

    def conditions(self) -> list[Any]:
        """What has been assumed of the inputs. PyTorch asks about ones only to choose strides."""
        claims = (each.expr for some in self.deferred_runtime_asserts.values() for each in some)
        return [
            claim
            for claim in dict.fromkeys(claims)
            if claim.free_symbols <= set(self.symbols)
            and not (isinstance(claim, sympy.Ne) and claim.rhs == 1)
        ]
