"""Errors for the user, with the lines of the model's own code that led to them."""

import contextlib
import json
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path

_MOST_FRAMES = 6
_MOST_LINES = 12
_FRAME = re.compile(r'File "([^"]+)", line (\d+), in (\S+)\n(?: {4}(.*))?')
_NOT_THE_MODEL = re.compile(
    r"^<|(^|-packages/)torch(_mlir)?/|/python[\d.]+/(importlib/|contextlib)"
)


class Refusal(Exception):
    """Names the cause and the next step."""

    #: Where the build looks for the outcome.
    answer: Path | None = None

    def leave(self) -> None:
        """Stands as the answer, unless the process lives to give another."""
        if self.answer:
            self.answer.write_text(json.dumps({"error": str(self)}))


@contextlib.contextmanager
def blaming(what: str, advice: str | Mapping[str, str] = "") -> Iterator[None]:
    """Turns whatever the model's code raises into a Refusal.

    A mapping has advice for the errors in which each pattern is found.
    """
    try:
        yield
    except Refusal:
        raise
    except (Exception, SystemExit) as error:
        stack = "".join(traceback.format_tb(error.__traceback__))
        said = "".join(traceback.format_exception_only(error)).strip().splitlines()
        lines = [f"{what}:", *source_lines(stack), *filter(None, said[:_MOST_LINES])]
        if isinstance(error, ModuleNotFoundError):
            lines.append("If that is an installed package, name an interpreter with it in python=.")
        elif not isinstance(advice, str):
            lines += (advice[pattern] for pattern in advice if re.search(pattern, "".join(said)))
        elif advice:
            lines.append(advice)
        raise Refusal("\n".join(lines)) from None


def source_lines(stack: str) -> list[str]:
    """The last frames of a printed stack that are in the model, innermost last."""
    lines = [
        f"  {file}:{line}: in {function}: {code}".removesuffix(": ")
        for file, line, function, code in _FRAME.findall(stack + "\n")
        if not _NOT_THE_MODEL.search(file) and not Path(file).is_relative_to(Path(__file__).parent)
    ]
    return lines[-_MOST_FRAMES:]
