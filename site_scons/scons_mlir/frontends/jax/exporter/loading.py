"""From the user's file to a function and its example."""

import contextlib
import importlib
import importlib.machinery
import os
import random
import re
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np

from scons_mlir.frontends.pytorch.exporter.refusal import Refusal, source_lines

_RETURN = "Return the function, then its example inputs: `return predict, (jnp.ones((1, 8)),)`."
_MOST_LINES = 12
#: It names our wrapper of the user's function.
_ABOUT_TRACING = re.compile(r"The error occurred while tracing the function forward at .*")


@dataclass
class Example:
    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    #: A jax.ShapeDtypeStruct for each array, if some sizes are open.
    shapes: list[Any] = field(default_factory=list)


def load(file: Path, function: str, arguments: dict[str, Any], root: Path) -> Example:
    os.chdir(file.parent)
    random.seed(0)
    np.random.seed(0)
    with running_model(f"{file} could not be imported"):
        module = _import(file, root)
    if not callable(getattr(module, function, None)):
        raise Refusal(
            f"{file} has no function '{function}'. Define one that returns a JAX function and "
            "example inputs, or name another with function=."
        )
    with running_model(f"{function}() failed"):
        returned = getattr(module, function)(**arguments)
    if not isinstance(returned, tuple | list) or len(returned) < 2 or not callable(returned[0]):
        first = returned[0] if isinstance(returned, tuple | list) and returned else returned
        raise Refusal(f"{function}() returned {type(first).__name__}. {_RETURN}")
    example = Example(returned[0])
    for part in returned[1:]:
        leaves = jax.tree.leaves(part)
        if leaves and all(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in leaves):
            example.shapes = leaves
        elif isinstance(part, Mapping):
            example.keywords |= part
        elif example.keywords:
            raise Refusal(
                f"{function}() returned a dict, which is taken for keyword arguments, before other "
                "inputs. Put the positional ones in a tuple: `return predict, (parameters, x)`."
            )
        else:
            example.arguments += tuple(part) if type(part) in (tuple, list) else (part,)
    if example.shapes and not (example.arguments or example.keywords):
        raise Refusal(f"{function}() returned only the shapes of its inputs. {_RETURN}")
    return example


@contextlib.contextmanager
def running_model(what: str) -> Iterator[None]:
    """An error becomes a refusal, with the model's own lines and none of JAX's."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        own = traceback.StackSummary.extract(each for each in frames if _is_own(each[0]))
        said = _ABOUT_TRACING.sub("", f"{type(error).__name__}: {error}").splitlines()
        lines = [f"{what}:", *source_lines("".join(own.format())), *said[:_MOST_LINES]]
        if isinstance(error, ModuleNotFoundError):
            lines.append("The toolchain has JAX, NumPy and SciPy. For more, use python=.")
        raise Refusal("\n".join(filter(None, lines))) from None


def _is_own(frame: types.FrameType) -> bool:
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package not in ("jax", "jaxlib", "scons_mlir")


def _import(file: Path, root: Path) -> types.ModuleType:
    """As a part of its package, if it is in one."""
    top = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
    sys.path[:] = [str(top), *sys.path, str(file.parent), str(root)]
    if top != file.parent:
        return importlib.import_module(".".join(file.relative_to(top).with_suffix("").parts))
    module = types.ModuleType(file.stem + "_model" * (file.stem in sys.modules))
    module.__file__, sys.modules[module.__name__] = str(file), module
    importlib.machinery.SourceFileLoader(module.__name__, str(file)).exec_module(module)
    return module
