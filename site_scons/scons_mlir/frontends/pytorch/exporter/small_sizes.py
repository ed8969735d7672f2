"""torch.export traces a dynamic size as if it were at least 2, and then accepts 0 and 1."""

import itertools
from collections.abc import Iterator
from typing import Any

import sympy
import torch
from torch.utils import _pytree as pytree

from .buffers import State
from .calling import tensors_in, traced_inputs
from .guards import hold
from .loading import Example
from .paths import path_of

#: Of an element and of its result's largest. The two may sum in other orders.
_TOLERANCE, _HALF_TOLERANCE = 1e-4, 2e-2
#: Or one masked logit would hide every other difference.
_LARGEST_SCALE = 100.0

#: An input's number and one of its dimensions.
Axis = tuple[int, int]


def limit_small_sizes(
    example: Example, program: Any, guards: list[str], given: Any, state: State
) -> tuple[dict[Axis, int], list[str]]:
    """Where the graph starts to serve, and guards against sizes that fail only together.

    `given` is the example, with no tensor in it twice.
    """
    by_symbol: dict[Any, dict[Axis, Any]] = {}
    for number, like in enumerate(traced_inputs(program)):
        for dim, size in enumerate(like.shape):
            if isinstance(size, torch.SymInt) and len(size.node.expr.free_symbols) == 1:
                (symbol,) = size.node.expr.free_symbols
                by_symbol.setdefault(symbol, {})[number, dim] = size.node.expr

    def sizes_at(values: dict[Any, int]) -> dict[Axis, int]:
        return {axis: int(size.subs(values)) for s in values for axis, size in by_symbol[s].items()}

    added: list[str] = []

    def fails(values: dict[Any, int]) -> bool:
        cut = _cut(given, sizes_at(values))
        return hold(guards + added, cut) and (
            not _serves(example, program, cut, state) or _branches(example, given, cut, state)
        )

    least: dict[Axis, int] = {}
    starts = {symbol: _least_declared(example, program, symbol) for symbol in by_symbol}
    for symbol, own in by_symbol.items():
        for small in range(starts[symbol], 2):
            if fails({symbol: small}):
                starts[symbol] = small + 1
        for axis, size in sizes_at({symbol: starts[symbol]}).items():
            least[axis] = max(size, _least_declared(example, program, own[axis]))
    for values in filter(fails, _small_together(starts)):
        sizes = sizes_at(values).items()
        added.append(" or ".join(f"inputs[{n}].size()[{dim}] != {s}" for (n, dim), s in sizes))
    return least | dict.fromkeys(_declared_as_two(example, *given), 2), added


def _small_together(starts: dict[Any, int]) -> Iterator[dict[Any, int]]:
    """Each pair of symbols, and then all. Every subset would take too many runs."""
    small = {symbol: range(start, 2) for symbol, start in starts.items() if start < 2}
    for pair in itertools.combinations(small, 2):
        for values in itertools.product(*(small[symbol] for symbol in pair)):
            yield dict(zip(pair, values, strict=True))
    if len(small) > 2:
        yield dict.fromkeys(small, 1)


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


def _cut(given: Any, sizes: dict[Axis, int]) -> Any:
    tensors = tensors_in(given)
    for (number, dim), size in sizes.items():
        tensors[number] = tensors[number].narrow(dim, 0, max(0, size))
    cut = iter(tensors)
    return pytree.tree_map_only(torch.Tensor, lambda _: next(cut), given)


def _serves(example: Example, program: Any, cut: Any, state: State) -> bool:
    """Whether the graph, with the shapes that it was traced with, does what the model does."""

    @state.undoing()
    def run(function: Any, is_graph: bool, given: Any) -> list[Any]:
        arguments, keywords = pytree.tree_map_only(torch.Tensor, copy_of, given)
        if is_graph:
            results = function(*program._graph_module_flat_inputs(arguments, keywords))
            specs = program.graph_signature.output_specs
            results = [x for x, spec in zip(results, specs, strict=True) if spec.target is None]
        else:
            results = function(*arguments, **keywords)
        seen = tensors_in((results, arguments, keywords))  # it may have written to those
        return [each.clone() for each in seen] + state.values()

    traced = _AsTraced(program.graph_module)
    model = example.model if example.is_module else traced.module
    values = tensors_in([node.meta.get("val") for node in program.graph.nodes])
    has_halves = any(x.dtype in (torch.float16, torch.bfloat16) for x in values)
    tolerance = _HALF_TOLERANCE if has_halves else _TOLERANCE
    varied = [pytree.tree_map_only(_is_filler, _random_like, cut)]
    for given in [cut, *(varied if any(map(_is_filler, tensors_in(cut))) else ())]:
        try:
            got = run(traced.run, True, given)
        except Exception:
            return traced.stopped_at_run_time_check or given is not cut
        try:
            expected = run(model, not example.is_module, given)
        except Exception:
            return given is not cut  # it may reject values that we made up
        if len(expected) != len(got) or not all(
            _agree(*pair, tolerance) for pair in zip(expected, got, strict=True)
        ):
            return False
    return True


def _branches(example: Example, given: Any, cut: Any, state: State) -> bool:
    """Whether the model's own code goes another way. That may show only on other inputs."""

    @state.undoing()
    def path(inputs: Any) -> object:
        arguments, keywords = pytree.tree_map_only(torch.Tensor, copy_of, inputs)
        return path_of(lambda: example.model(*arguments, **keywords))

    # Twice, as a model may fill a cache whenever a size changes.
    return (
        example.is_module
        and (small := path(cut)) is not None
        and all(small != path(given) for _ in range(2))
    )


def _is_filler(value: Any) -> bool:
    """Zeros or ones, on which two branches often agree."""
    if not torch.is_tensor(value) or not value.is_floating_point() or not value.numel():
        return False
    return bool((value == 0).all() or (value == 1).all())


def _random_like(tensor: Any) -> Any:
    return torch.rand(tensor.shape, generator=torch.Generator().manual_seed(0)).to(tensor)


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


def _agree(expected: Any, got: Any, tolerance: float) -> bool:
    if expected.is_complex() and got.is_complex():
        expected, got = (torch.view_as_real(x.resolve_conj()) for x in (expected, got))
    if expected.shape != got.shape or not expected.is_floating_point() or not expected.numel():
        return bool(torch.equal(expected, got))
    expected, got = expected.double(), got.double()
    scale = min(float(expected.nan_to_num(0, 0, 0).abs().max()), _LARGEST_SCALE)
    return bool(torch.allclose(got, expected, tolerance, tolerance * scale, equal_nan=True))
