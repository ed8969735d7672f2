"""From PyTorch's graph to the torch dialect, keeping what PyTorch knows of dynamic sizes."""

import itertools
import math
import operator
from typing import Any

import sympy
import torch
from torch_mlir import ir
from torch_mlir.extras.fx_importer import FxImporter, GraphNodeImporter

from .building import index_constant, make
from .graph import describe, written_name
from .linalg import LOWERINGS, ORIGIN, Scalar, Tensor, is_supported
from .linalg.tensors import empty, tensor_type
from .loading import ENTRY
from .lowering import cannot_lower
from .refusal import Refusal, blaming
from .sizes import as_torch_number, compute, is_ours, number, type_of

aten = torch.ops.aten
#: On values, these do nothing where the shape stays the same.
_COPIES = {aten.clone.default, aten.alias.default, aten.expand.default, aten.view.default}
_DTYPES = {"i1": torch.bool, "i64": torch.int64, "f64": torch.float64}
_SIGNLESS = {f"{sign}i{bits}": f"i{bits}" for sign in "su" for bits in (8, 16, 32, 64)}


def import_graph(graph_module: Any, context: Any) -> Any:
    """A module of one function."""
    importer = FxImporter(context=context, graph_node_importer_cls=_Importer)
    with blaming("torch-mlir cannot take one of the model's inputs, weights or results"):
        importer.import_graph_module(graph_module, func_name=ENTRY)
    with importer.module.context:
        for function in importer.module.body:
            # PyTorch has settled what broadcasts, so a dynamic size of one needs no test.
            function.attributes["torch.assume_strict_symbolic_shapes"] = ir.UnitAttr.get()
    return importer.module


class _Importer(GraphNodeImporter):  # type: ignore[misc]
    def import_nodes(self, nodes: Any, **options: Any) -> None:
        try:
            super().import_nodes(self._following(nodes), **options)
        except Refusal:
            raise
        except Exception as error:  # it raises many kinds
            raise cannot_lower(describe(self._node), str(error)) from None

    def _following(self, nodes: Any) -> Any:
        for self._node in nodes:
            if is_ours(self._node):
                with ir.Location.name(self._node.name, context=self._c):
                    self.bind_node_value(self._node, compute(self._node, self.resolve_node_value))
            else:
                yield self._node

    def _import_torch_op_overload(self, loc: Any, node: Any, concrete_target: Any = None) -> None:
        """Each op is located by its node's name, so that a failure can be traced back."""
        with ir.Location.name(self._node.name, context=self._c) as named:
            if self._lower(node):
                pass
            elif node.target in _COPIES and _sizes(node) == _sizes(node.args[0]):
                self.bind_node_value(node, self.resolve_node_value(node.args[0]))
            elif node.target == aten.view.default and (
                groups := view_groups(_sizes(node.args[0]), _sizes(node))
            ):
                self.bind_node_value(node, self._view(node, *groups))
            else:
                super()._import_torch_op_overload(named, node, concrete_target)

    def _lower(self, node: Any) -> bool:
        """Straight to linalg, if the operator and its types are among those that `linalg` takes."""
        result = node.meta.get("val")
        values = [result, *(used.meta.get("val") for used in node.all_input_nodes)]
        if not all(is_supported(value.dtype) for value in values if torch.is_tensor(value)):
            return False
        if (
            torch.is_tensor(result)
            and all(n.is_Integer for n in _sizes(node))
            and 0 in _sizes(node)
        ):
            made = empty(list(map(int, _sizes(node))), result.dtype)
        elif node.target in LOWERINGS:
            arguments, options = torch.fx.map_arg((node.args, node.kwargs), self._operand)
            ORIGIN.set(written_name(node) or node.target._opname)
            made = LOWERINGS[node.target](result, *arguments, **options)
        else:
            return False
        if isinstance(made, Tensor):
            value = make("tensor.cast", [made.value], _builtin_type(node))
            typed = self._cc.node_val_to_type(node)
            self.bind_node_value(node, make("torch_c.from_builtin_tensor", [value], typed))
        elif isinstance(made, Scalar):
            self.bind_node_value(node, as_torch_number(made.to(_DTYPES[type_of(node)]).value))
        return made is not NotImplemented

    def _operand(self, node: Any) -> Tensor | Scalar:
        if torch.is_tensor(like := node.meta["val"]):
            given = self._import_argument(ir.Location.current, node)
            return Tensor(
                make("torch_c.to_builtin_tensor", [given], _builtin_type(node)), like.dtype
            )
        type = type_of(node)
        return Scalar(number(node, type, self.resolve_node_value), _DTYPES[type])

    def _view(self, node: Any, merged: list[list[int]], split: list[list[int]]) -> Any:
        """As a collapse and an expansion. torch-mlir uses tensor.reshape, which never fuses."""
        source, wanted = node.args
        before, after = _sizes(source), _sizes(node)
        result_type = self._cc.node_val_to_type(node)
        element = str(result_type).rpartition("],")[2].removesuffix(">")

        def typed(sizes: list[Any]) -> Any:
            spelled = "".join(f"{size if size.is_Integer else '?'}x" for size in sizes)
            return ir.Type.parse(f"tensor<{spelled}{_SIGNLESS.get(element, element)}>")

        value = make("torch_c.to_builtin_tensor", [self.resolve_node_value(source)], typed(before))
        if len(merged) < len(before):
            middle = [math.prod(before[d] for d in group) for group in merged]
            value = make("tensor.collapse_shape", [value], typed(middle), reassociation=str(merged))
        if len(split) < len(after):
            open_sizes = [
                self._size(wanted, dim, group, value, position)
                for position, group in enumerate(split)
                for dim in group
                if not after[dim].is_Integer
            ]
            dynamic = ir.ShapedType.get_dynamic_size()
            static = ", ".join(str(size if size.is_Integer else dynamic) for size in after)
            value = make(
                "tensor.expand_shape",
                [value, *open_sizes],
                typed(after),
                reassociation=str(split),
                static_output_shape=f"array<i64: {static}>",
            )
        return make("torch_c.from_builtin_tensor", [value], result_type)

    def _size(self, wanted: list[Any], dim: int, group: list[int], whole: Any, at: int) -> Any:
        """A size of a view, which may have been left as -1."""
        if wanted[dim] != -1:
            given = number(wanted[dim], "i64", self.resolve_node_value)
            return make("arith.index_cast", [given], ir.IndexType.get())
        size = make("tensor.dim", [whole, index_constant(at)], ir.IndexType.get())
        for other in group:
            if other != dim:
                size = make("arith.divui", [size, self._size(wanted, other, group, whole, at)])
        return size


def _sizes(node: Any) -> list[Any]:
    shape = node.meta["val"].shape
    return [sympy.Integer(size) if isinstance(size, int) else size.node.expr for size in shape]


def _builtin_type(node: Any) -> Any:
    return tensor_type(list(node.meta["val"].shape), node.meta["val"].dtype)


def view_groups(*sides: list[Any]) -> tuple[list[list[int]], list[list[int]]] | None:
    """The dimensions before and after, in runs that have as many elements as each other."""
    products = [list(map(sympy.expand, itertools.accumulate(s, operator.mul))) for s in sides]
    if not all(products) or products[0][-1] in (0, 1):
        return None
    totals = (1, products[0][-1], products[1][-1])
    shared = [p for p in dict.fromkeys(products[0]) if p in products[1] and p not in totals]
    merged, split = (
        [
            list(range(start, end))
            for start, end in itertools.pairwise(
                [0, *(side.index(p) + 1 for p in shared), len(side)]
            )
        ]
        for side in products
    )
    are_static = [
        [all(sizes[dim].is_Integer for dim in group) for group in groups]
        for sizes, groups in zip(sides, (merged, split), strict=True)
    ]
    return (merged, split) if are_static[0] == are_static[1] else None
