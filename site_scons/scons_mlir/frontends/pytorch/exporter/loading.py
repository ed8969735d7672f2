"""From the user's file to a module and its example, or to a saved program."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import logging
import os
import random
import re
import sys
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .refusal import Refusal, blaming

#: The name of a model's only entry.
ENTRY = "forward"
#: The submodule whose method is an entry.
OWNER = "scons_mlir_owner"
_RETURN = "Return the module, then its example inputs: `return Net(), (torch.randn(1, 8),)`."
#: How a saved program names the class of a nested input or output.
_SAVED_CLASS = re.compile(rb'\\"type\\": \\"(\w[\w.]*)\.\w+\\"')


@dataclass
class Example:
    #: A torch.nn.Module, or an ExportedProgram.
    model: Any
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    dynamic_shapes: Any = None
    #: By a parameter that callers may leave out: the number that then fills it.
    defaults: dict[str, int] = field(default_factory=dict)
    #: Whether each input's first axis is the batch.
    batched: bool = False

    @property
    def is_module(self) -> bool:
        return isinstance(self.model, torch.nn.Module)


def from_script(
    file: Path, function: str, arguments: dict[str, Any], root: Path
) -> dict[str, Example]:
    """By the names of the entries."""
    os.chdir(file.parent)
    _seed()
    with blaming(f"{file} could not be imported"):
        module = _import(file, root)
    if not callable(getattr(module, function, None)):
        own = [n for n, f in vars(module).items() if _is_function_of(module, f)]
        raise Refusal(
            f"{file} has no function '{function}'. Define one that returns a module and example "
            f"inputs, or name another with function=. It has: {', '.join(own) or 'none'}."
        )
    with blaming(f"{function}() failed"):
        returned = getattr(module, function)(**arguments)
    if not isinstance(returned, Mapping) or not returned:
        return {ENTRY: _interpret(returned, f"{function}()")}
    for name in returned:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
            raise Refusal(f"{function}() returned the entry {name!r}. Name it as a function.")
    return {name: _interpret(each, f"{function}()['{name}']") for name, each in returned.items()}


def from_saved(file: Path) -> Example:
    if not zipfile.is_zipfile(file):
        raise Refusal(f"{file} is truncated, or torch.export.save did not write it. Save it again.")
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs what it then raises
    advice = (
        f"This is PyTorch {torch.__version__}. Check that torch.export.save wrote it, or name "
        "the interpreter that did in python=."
    )
    with blaming(f"{file} could not be loaded", advice), file.open("rb") as opened:
        _import_saved_classes(file)
        program = torch.export.load(opened)
    _seed()
    return _from_program(program)


def _seed() -> None:
    """The same file gives the same export, even where its weights and examples are random."""
    random.seed(0)
    torch.manual_seed(0)
    if importlib.util.find_spec("numpy"):
        importlib.import_module("numpy").random.seed(0)


def _import(file: Path, root: Path) -> ModuleType:
    top, names = file.parent, [file.stem]
    while (top / "__init__.py").is_file() and top.name.isidentifier():
        top, names = top.parent, [top.name, *names]
    sys.path.insert(0, str(top))
    sys.path += [str(file.parent), str(root)]
    if len(names) > 1:
        return importlib.import_module(".".join(names))
    name = file.stem if file.stem not in sys.modules else f"{file.stem}_model"
    loader = importlib.machinery.SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _is_function_of(module: ModuleType, value: object) -> bool:
    return inspect.isfunction(value) and value.__module__ == module.__name__


def _interpret(returned: Any, call: str) -> Example:
    if isinstance(returned, torch.export.ExportedProgram):
        return _from_program(returned)
    if not isinstance(returned, tuple | list) or len(returned) < 2:
        raise Refusal(f"{call} returned {type(returned).__name__}. {_RETURN}")
    module, *parts = returned
    if inspect.ismethod(module) and isinstance(module.__self__, torch.nn.Module):
        module = _module_of(module)
    if not isinstance(module, torch.nn.Module):
        raise Refusal(f"{call} returned {type(module).__name__}, not a module. {_RETURN}")
    module.eval()  # it returns what train() does, and many an override of that returns nothing
    example = Example(module)
    for position, part in enumerate(parts):
        if part is None:
            continue
        if isinstance(part, SimpleNamespace):
            _set_options(example, vars(part), call)
        elif position and _is_dynamic_shapes(part):
            example.dynamic_shapes = part
        elif isinstance(part, Mapping):
            example.keywords |= part
        elif isinstance(part, tuple | list):
            example.arguments += tuple(part)
        elif isinstance(part, torch.Tensor):
            example.arguments += (part,)
        else:
            raise Refusal(
                f"{call} returned {type(part).__name__} for the example inputs. Give a "
                "tensor, a tuple of arguments or a dict of keyword arguments."
            )
    return example


def _module_of(method: Any) -> Any:
    """torch.export takes only a module's forward()."""
    module = torch.nn.Module()
    module.add_module(OWNER, method.__self__)
    module.forward = method
    return module


def _set_options(example: Example, options: dict[str, Any], call: str) -> None:
    for name, value in options.items():
        if not isinstance(value, {"defaults": dict, "batched": bool}.get(name, ())):
            raise Refusal(
                f"{call} returned the option {name}={value!r}. There are defaults, a dict "
                "from parameters to numbers, and batched, a bool."
            )
        setattr(example, name, value)


def _is_dynamic_shapes(part: object) -> bool:
    kinds = {type(leaf).__module__ for leaf in pytree.tree_leaves(part) if leaf is not None}
    return not kinds or "torch.export.dynamic_shapes" in kinds


def _import_saved_classes(file: Path) -> None:
    """A library registers its classes of outputs, such as ModelOutput, when it is imported."""
    with zipfile.ZipFile(file) as archive:
        graphs = [name for name in archive.namelist() if re.search(r"models/[^/]*\.json$", name)]
        modules = {name for graph in graphs for name in _SAVED_CLASS.findall(archive.read(graph))}
    for name in sorted(modules):
        importlib.import_module(name.decode())


def _from_program(program: Any) -> Example:
    if program.example_inputs:
        arguments, keywords = program.example_inputs
        return Example(program, tuple(arguments), dict(keywords))
    inputs = zip(
        program.graph.find_nodes(op="placeholder"), program.graph_signature.input_specs, strict=True
    )
    leaves = [_made_up(node.meta["val"]) for node, spec in inputs if spec.target is None]
    arguments, keywords = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    return Example(program, tuple(arguments), dict(keywords))


def _made_up(like: Any) -> Any:
    if not isinstance(like, torch.Tensor):
        return like
    sizes = [size if isinstance(size, int) else size.node.hint or 2 for size in like.shape]
    values = torch.randn(sizes) if like.is_floating_point() else torch.randint(0, 2, sizes)
    return values.to(like.dtype)
