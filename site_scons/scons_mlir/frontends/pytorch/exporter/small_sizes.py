"""torch.export traces a dynamic size as if it were at least 2, and then accepts 0 and 1."""

from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from .calling import tensors_in, traced_inputs
from .guards import hold
from .loading import Example

#: Of a result's largest element. The two may sum in other orders.
_TOLERANCE = 2e-2

#: An input's number and one of its dimensions.
Axis = tuple[int, int]


def least_sizes(example: Example, program: Any, guards: list[str], given: Any) -> dict[Axis, int]:
    """Where the graph starts to serve. `given` is the example, with no tensor in it twice."""
    sizes = {
        (number, dim): size.node.expr
        for number, like in enumerate(traced_inputs(program))
        for dim, size in enumerate(like.shape)
        if isinstance(size, torch.SymInt) and len(size.node.expr.free_symbols) == 1
    }
    least: dict[Axis, int] = {}
    for symbol in {symbol for size in sizes.values() for symbol in size.free_symbols}:
        own = {axis: size for axis, size in sizes.items() if size.has(symbol)}
        start = _least_declared(example, program, symbol)
        for small in range(start, 2):
            cut = _cut(given, {axis: size.subs(symbol, small) for axis, size in own.items()})
            if hold(guards, cut) and not _serves(example, program, cut):
                start = small + 1
        for axis, size in own.items():
            least[axis] = max(
                int(size.subs(symbol, start)), _least_declared(example, program, size)
            )
    return least | dict.fromkeys(_declared_as_two(example, *given), 2)


def _least_declared(example: Example, program: Any, size: Any) -> int:
    """PyTorch writes 2 for any size, and a program's own module() then accepts 0."""
    bounds = program.range_constraints.get(size)
    lower = int(bounds.lower) if bounds is not None and bounds.lower.is_Integer else 0
    return lower if lower > 2 else min(lower, 1) if example.is_module else 0


def _declared_as_two(example: Example, arguments: Any, keywords: Any) -> list[Axis]:
    """Those whose Dim does say min=2."""
    shapes = example.dynamic_shapes
    found: list[Axis] = []
    numbers = {id(tensor): n for n, tensor in enumerate(tensors_in((arguments, keywords)))}

    def says_two(dim: Any) -> bool:
        return bool(getattr(dim, "min", None) == 2)

    def note(_: Any, tensor: Any, shape: Any) -> None:
        if torch.is_tensor(tensor):
            dims = shape.items() if isinstance(shape, dict) else enumerate(shape or ())
            found.extend((numbers[id(tensor)], n % tensor.ndim) for n, d in dims if says_two(d))

    if any(map(says_two, pytree.tree_leaves(shapes))):
        from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path

        named = _combine_args(example.model, arguments, keywords)
        inputs = named if isinstance(shapes, dict) else type(shapes)(named.values())
        _tree_map_with_path(note, inputs, shapes, tree_name="inputs")
    return found


def _cut(given: Any, sizes: dict[Axis, Any]) -> Any:
    tensors = tensors_in(given)
    for (number, dim), size in sizes.items():
        tensors[number] = tensors[number].narrow(dim, 0, max(0, int(size)))
    cut = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(cut), given)


def _serves(example: Example, program: Any, cut: Any) -> bool:
    """Whether the graph, with the shapes that it was traced with, does what the model does."""

    def run(function: Any, is_graph: bool) -> list[Any]:
        arguments, keywords = pytree.tree_map_only(torch.Tensor, copy_of, cut)
        if is_graph:
            results = function(*program._graph_module_flat_inputs(arguments, keywords))
            specs = program.graph_signature.output_specs
            results = [x for x, spec in zip(results, specs, strict=True) if spec.target is None]
        else:
            results = function(*arguments, **keywords)
        return tensors_in(results)

    traced = _AsTraced(program.graph_module)
    try:
        got = run(traced.run, True)
    except Exception:
        return traced.stopped_at_run_time_check
    try:
        expected = run(example.model, False) if example.is_module else run(traced.module, True)
    except Exception:
        return False
    return len(expected) == len(got) and all(map(_agree, expected, got))


def copy_of(tensor: Any) -> Any:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


class _AsTraced(torch.fx.Interpreter):  # type: ignore[misc]
    """Gives each result its traced shape, as compiled code does: squeeze keeps a dynamic size."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self._sizes: dict[Any, Any] = {}
        #: Then the rest of the example is at fault, and other inputs of this size may do.
        self.stopped_at_run_time_check = False

    def run_node(self, node: Any) -> Any:
        try:
            result = super().run_node(node)
        except Exception as error:
            self.stopped_at_run_time_check = "assert" in str(node.target) or (
                "index" in str(error) and any(map(self._holds_indices, node.all_input_nodes))
            )
            raise
        if not torch.is_tensor(like := node.meta.get("val")) or not torch.is_tensor(result):
            return result
        traced = [sympy.Integer(n) if isinstance(n, int) else n.node.expr for n in like.shape]
        if node.op == "placeholder":
            for size, given in zip(traced, result.shape, strict=True):
                for symbol in size.free_symbols:  # a size is at most a * symbol + b
                    value = (given - size.subs(symbol, 0)) / size.coeff(symbol)
                    self._sizes.setdefault(symbol, value)
            return result
        shape = [size.xreplace(self._sizes) for size in traced]
        if all(size.is_Integer for size in shape) and shape != list(result.shape):
            return result.reshape([abs(int(size)) for size in shape])
        return result

    def _holds_indices(self, node: Any) -> bool:
        return getattr(self.env[node], "dtype", None) in (torch.int32, torch.int64)


def _agree(expected: Any, got: Any) -> bool:
    if expected.shape != got.shape or not expected.is_floating_point() or not expected.numel():
        return bool(torch.equal(expected, got))
    scale = float(expected.nan_to_num(0, 0, 0).abs().max())
    return bool(torch.allclose(got, expected, 0, _TOLERANCE * scale, equal_nan=True))
