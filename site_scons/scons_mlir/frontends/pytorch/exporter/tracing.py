"""Runs the model on its example, and has torch.export turn it into a graph."""

import functools
import inspect
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export.graph_signature import OutputKind
from torch.utils import _pytree as pytree

from .assignments import as_writes
from .buffers import State, run_undisturbed
from .calling import describe_call, tensors_in
from .guards import guards_of
from .loading import ENTRY, Example, from_saved, from_script
from .narrowing import narrow
from .places import Place, place_of, places_in, reunite_buffers
from .priming import require_unprimed, unused_copy
from .reads import Reads
from .refusal import Refusal, blaming
from .small_sizes import Axis, copy_of, limit_small_sizes

#: By words in PyTorch's error, what to do about it.
_UNTRACEABLE = {
    r"data.dependent|DataDependent|\.numpy\(\)|data pointer": (
        "What the model does must not depend on the values in a tensor. Rewrite that line, with "
        "torch.where for example."
    ),
    r"fake tensor in the exported program": (
        "PyTorch does not trace a write through .data. Use copy_() or another operator."
    ),
    r"Constraints? violat|ConstraintViolation": (
        "A dynamic size must be free over its whole range. Narrow its Dim, or fix the size."
    ),
}


@dataclass
class Entry:
    program: Any
    #: The example's tensors, and what PyTorch itself computed from them.
    inputs: list[Any]
    outputs: list[Any]
    #: JSON for a Python module: see `describe_call`.
    call: str
    least_sizes: dict[Axis, int]
    #: Conditions on the sizes: see `guards_of`.
    guards: list[str]
    #: By its number: what each input that the example changed then held.
    changed: dict[int, Any]
    #: Of the program's stored tensors, by name, and of the buffers that the example wrote.
    places: dict[str, Place]
    written: list[Place]


@dataclass
class Traced:
    entries: dict[str, Entry]

    def save(self, folder: Path) -> None:
        """For another interpreter, which may not have the classes that nest the tensors."""
        rest = {}
        for name, entry in self.entries.items():
            signature = entry.program.module_call_graph[0].signature
            signature.in_spec = pytree.tree_structure(((0,) * signature.in_spec.num_leaves, {}))
            signature.out_spec = pytree.tree_structure((0,) * signature.out_spec.num_leaves)
            signature.forward_arg_names = None
            entry.program.example_inputs = None
            with blaming("PyTorch could not save the model's graph"):
                torch.export.save(entry.program, folder / f"{name}.pt2")
            rest[name] = [getattr(entry, each.name) for each in fields(entry)[1:]]
        torch.save([rest, str(torch.__version__)], folder / "rest.pt")

    @classmethod
    def load(cls, folder: Path) -> "Traced":
        with torch.serialization.safe_globals([Place]):
            rest, version = torch.load(folder / "rest.pt")
        advice = (
            f"PyTorch {version} wrote it, and {torch.__version__} is pinned. Use one near it, and "
            "write any custom operator with PyTorch's own."
        )
        with blaming("the pinned toolchain could not load the graph that python= made", advice):
            return cls({n: Entry(torch.export.load(folder / f"{n}.pt2"), *rest[n]) for n in rest})


def trace(request: dict[str, Any], reads: Reads) -> Traced:
    source = Path(request["source"])
    with reads.watching(source.parent):
        if source.suffix.lower() == ".pt2":
            examples = {ENTRY: from_saved(source)}
        else:
            root = Path(request["root"])
            examples = from_script(source, request["function"], request["arguments"], root)
        advice = ""
        if dtype := request["dtype"]:
            for example in examples.values():
                narrow(example, dtype)
            advice = (
                f"With export_dtype={dtype}, its weights and inputs are no longer f32. Give the "
                "tensors that it makes their type, or build without that variable."
            )
        with torch.no_grad():
            return Traced({name: _trace_entry(each, advice) for name, each in examples.items()})


def trace_example(example: Example) -> Traced:
    return Traced({ENTRY: _trace_entry(example, "")})


def _trace_entry(example: Example, advice: str) -> Entry:
    if any(x.layout != torch.strided for x in tensors_in((example.arguments, example.keywords))):
        raise Refusal(
            "the model takes a sparse tensor, which cannot be exported. Pass a dense one."
        )
    inputs = tensors_in(_copy_of_inputs(example))
    if not example.is_module:
        reunite_buffers(example.model)
    with blaming("the model failed on its example inputs", advice):
        model = example.model if example.is_module else example.model.module()
        calls: list[_Call] = []

        def run() -> list[Any]:
            calls.append(_call(model, example, inputs))
            return [*tensors_in(calls[-1].leaves), *calls[-1].changed.values()]

        unused = unused_copy(model) if example.is_module else None
        state = run_undisturbed(model, run)
        if unused is not None and state.is_primed and not state.left_behind:
            require_unprimed(model, unused, state, functools.partial(_on_other_values, example))
    first = calls[0]
    with state.undoing():
        program = _export(example, state) if example.is_module else example.model
    written = [place_of(each.current) for each in state.buffers]
    reunite_buffers(program, written)
    if example.is_module:
        state.require_nothing_else_in(program)
    specs = [s for s in program.graph_signature.output_specs if s.kind == OutputKind.USER_OUTPUT]
    computed = [type(spec.arg).__name__ != "ConstantArgument" for spec in specs]
    leaves = zip(first.leaves, computed, strict=True)
    outputs = [torch.as_tensor(leaf) for leaf, is_computed in leaves if is_computed]
    if not (outputs or first.writes_inputs or state.buffers):
        raise Refusal("the model returns no tensor, so there is nothing to compile")
    call = describe_call(example, program, first.result, computed)
    guards = guards_of(example, program, _copy_of_inputs(example))
    least, together = limit_small_sizes(example, program, guards, _copy_of_inputs(example), state)
    places = places_in(program), written
    return Entry(program, inputs, outputs, call, least, guards + together, first.changed, *places)


def _on_other_values(example: Example, model: Any, of_integers: bool) -> list[Any]:
    arguments, keywords = given = _copy_of_inputs(example)
    for tensor in tensors_in(given):
        if tensor.is_floating_point() or tensor.is_complex():
            tensor += torch.rand_like(tensor)
        elif of_integers:
            tensor ^= torch.ones_like(tensor)  # a neighbour, so that an index mostly stays in range
    return tensors_in(model(*arguments, **keywords))


class _Call(NamedTuple):
    result: Any
    #: Copies, as a result may be a buffer, which is then restored.
    leaves: list[Any]
    changed: dict[int, Any]
    writes_inputs: bool


def _call(model: Any, example: Example, inputs: list[Any]) -> _Call:
    arguments, keywords = _copy_of_inputs(example)
    given = tensors_in((arguments, keywords))
    memory = [tensor.untyped_storage() for tensor in given]
    result = model(*arguments, **keywords)
    leaves = [x.detach().clone() if torch.is_tensor(x) else x for x in pytree.tree_leaves(result)]
    return _Call(result, leaves, _changed(inputs, given, memory), any(x._version for x in given))


def _changed(before: list[Any], after: list[Any], memory: list[Any]) -> dict[int, Any]:
    changed = {}
    for number, (old, new) in enumerate(zip(before, after, strict=True)):
        if (old.shape, old.stride(), old.dtype) != (new.shape, new.stride(), new.dtype):
            raise Refusal(
                f"the model changes the shape, strides or type of input {number} in place, which "
                "a caller's array cannot follow. Write x = x.t() for x.t_(), and so on."
            )
        bits = (each.reshape(-1).view(torch.uint8) for each in (old, new))
        if new.untyped_storage() is not memory[number] or not torch.equal(*bits):
            changed[number] = new.detach()
    return changed


def _copy_of_inputs(example: Example) -> Any:
    """The model may write to them, and export would take one tensor given twice for one input."""
    return pytree.tree_map_only(torch.Tensor, copy_of, (example.arguments, example.keywords))


def _export(example: Example, state: State) -> Any:
    options = {"dynamic_shapes": example.dynamic_shapes, "strict": False}
    # What it assumes of dynamic sizes is then checked in the graph, and not only by Python.
    deferring = "prefer_deferred_runtime_asserts_over_guards"
    if deferring in inspect.signature(torch.export.export).parameters:
        options[deferring] = True
    with (
        blaming("torch.export could not trace the model", _UNTRACEABLE),
        as_writes(example.model, [each.slot for each in state.buffers]),
    ):
        return torch.export.export(example.model, *_copy_of_inputs(example), **options)
