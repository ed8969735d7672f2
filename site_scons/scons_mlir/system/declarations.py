"""Mistakes in what an SConscript declares, reported at the line that has them."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import ParamSpec, TypeVar

from scons_mlir.errors import UserError, suggestion
from scons_mlir.system.shipped import PACKAGE

_P = ParamSpec("_P")
_R = TypeVar("_R")
#: These stand between a user's call and the check that fails.
_BETWEEN = re.compile(
    r"scons_mlir\.(stage\.\w+|graph|backends|engine\.cxx|ir\.rewriting|system\.declarations)"
    r"|SCons\.Util\.envs|dataclasses"
)


class DeclarationError(UserError, SystemExit):
    """An exit is the one exception that SCons lets out of an SConscript without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(_callers_line() + message)
        self.code = f"error: {self}"


def checking_arguments(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Turns a call that does not fit the function's parameters into a DeclarationError."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(function)
        def checking(*arguments: _P.args, **options: _P.kwargs) -> _R:
            if hasattr(function, "passes_options_to"):
                known = [parameter.name for parameter in _parameters(function)]
                for option in options.keys() - known:
                    raise DeclarationError(_unknown(name, option, known))
            try:
                return function(*arguments, **options)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise  # the call fitted
                raise DeclarationError(_misfit(name, function, error)) from None

        return checking

    return decorate


def passing_options_to(
    taker: Callable[..., object],
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """For a function whose `**options` are another's keyword-only parameters."""

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        function.passes_options_to = taker  # type: ignore[attr-defined]
        return function

    return decorate


def checking_fields(cls: type[_R]) -> type[_R]:
    """The same for a dataclass, whose __init__ has no line to decorate."""
    cls.__init__ = checking_arguments(cls.__name__)(cls.__init__)  # type: ignore[method-assign]
    return cls


def _misfit(name: str, function: Callable[..., object], error: TypeError) -> str:
    parameters = _parameters(function)
    if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
        return _unknown(name, unknown[1], [parameter.name for parameter in parameters])
    usage = [p.name if p.default is p.empty else f"{p.name}=" for p in parameters]
    fault = "lacks an argument" if "missing" in str(error) else "has an argument too many"
    return f"this call {fault}. Write {name}({', '.join(usage)})."


def _unknown(name: str, argument: str, known: list[str]) -> str:
    return f"{name} has no argument '{argument}'. {suggestion(argument, known)}"


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    own = list(inspect.signature(function).parameters.values())[1:]
    if not (taker := getattr(function, "passes_options_to", None)):
        return own
    return own[:-1] + [each for each in _parameters(taker) if each.kind is each.KEYWORD_ONLY]


def _callers_line() -> str:
    frame: FrameType | None = sys._getframe(1)
    while frame and _BETWEEN.fullmatch(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    if not frame or Path(frame.f_code.co_filename).is_relative_to(PACKAGE):
        return ""
    return f"{frame.f_code.co_filename}:{frame.f_lineno}: "
