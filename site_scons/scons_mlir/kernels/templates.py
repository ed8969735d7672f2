"""A schedule, and the transform-dialect text that it stands for."""

from __future__ import annotations

import contextlib
import functools
import re
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from scons_mlir.analysis.kernel import Kernel
from scons_mlir.errors import UserError
from scons_mlir.system.declarations import DeclarationError
from scons_mlir.system.shipped import PACKAGE

#: What every back end shares. An include that is not beside its template starts from here.
TEMPLATES = PACKAGE / "backends/schedules"
#: Ends a line of rendered text, and is followed by that line's number in the template.
LINE_MARK = " //@"
#: A script from upstream's tests has such comments, whose braces are not for Jinja.
_FILECHECK = re.compile(r"//[ \t]*(?:[A-Z][A-Z0-9_-]*:|expected-[a-z]+\b|.*\{#[a-z]+\.).*")


@dataclass(frozen=True)
class Schedule:
    """A template, which is the body of a sequence that takes `%kernel`, and its parameters."""

    template: Path
    #: Numbers, strings, booleans and lists of them: the tuning file stores them as JSON.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    #: Other values for `tune` to try, by parameter. It drops what fails or gives wrong numbers.
    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    #: Schedules for `tune` to try as a whole, each with its own choices.
    alternatives: Sequence[Schedule] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.template, Path):
            raise DeclarationError("a Schedule's template is a Path, such as folder / 'rows.mlir'")

    def family(self) -> Iterator[Schedule]:
        yield self
        for alternative in self.alternatives:
            yield from alternative.family()

    def change(self, parameters: Mapping[str, Any]) -> Schedule:
        return replace(self, parameters={**self.parameters, **parameters})


class Renderer:
    def __init__(self, marked: Sequence[Path] = ()) -> None:
        """The lines that come from the `marked` templates end in LINE_MARK."""
        import jinja2
        import jinja2.ext

        class MarkLines(jinja2.ext.Extension):
            def filter_stream(self, stream: Any) -> Iterator[Any]:
                is_marked = Path(stream.name) in marked
                return (_mark_lines(t) if is_marked and t.type == "data" else t for t in stream)

        found = functools.cache(lambda name, parent: str(_find(name, Path(parent))))

        class Environment(jinja2.Environment):
            def join_path(self, template: str, parent: str) -> str:
                return found(template, parent)

        self._templates = Environment(
            loader=jinja2.FunctionLoader(_load),
            undefined=jinja2.StrictUndefined,
            extensions=[MarkLines],
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )

    def text(self, schedule: Schedule, kernel: Kernel) -> str:
        def tunable(name: str, first: Any, *others: Any) -> Any:
            return schedule.parameters.get(name, first)

        return self.render(schedule.template, kernel=kernel, tunable=tunable, **schedule.parameters)

    def with_tunables(self, schedule: Schedule, kernel: Kernel) -> Schedule:
        """With the parameters that the template itself declares: `tunable("rows", 4, 8, 16)`."""
        found: dict[str, Sequence[Any]] = {}

        def tunable(name: str, first: Any, *others: Any) -> Any:
            return found.setdefault(name, [first, *others])[0]

        self.render(schedule.template, kernel=kernel, tunable=tunable, **schedule.parameters)
        first = {name: values[0] for name, values in found.items()}
        return replace(schedule.change(first), choices={**schedule.choices, **found})

    def render(self, template: Path, /, **values: Any) -> str:
        import jinja2

        try:
            return self._templates.get_template(str(template)).render(values)
        except Exception as error:  # a template's expressions may raise anything
            frames = traceback.extract_tb(error.__traceback__)
            own = {str(file) for file in (template, *included_by(template))}
            places = [f"{f.filename}:{f.lineno}" for f in frames if f.filename in own]
            said = getattr(error, "message", None) or error
            if isinstance(error, jinja2.TemplateNotFound):
                said = f"there is no file {shortened(Path(str(said)))}"
            raise UserError(f"{shortened(Path([str(template), *places][-1]))}: {said}") from None


def shortened(path: Path) -> str:
    return str(path).removeprefix(f"{Path.cwd()}/")


def included_by(template: Path) -> list[Path]:
    """The user's files that a template names in an import or an include, and those that they do."""
    import jinja2  # first, to wait for another stage that is importing it
    import jinja2.meta

    files = [template]
    for file in files:
        with contextlib.suppress(OSError, ValueError, jinja2.TemplateError):  # rendering will tell
            parsed = jinja2.Environment().parse(file.read_text("utf-8-sig"))
            names = list(jinja2.meta.find_referenced_templates(parsed))
            named = [_find(name, file) for name in names if name]
            named += file.parent.glob("*.mlir") if None in names else ()  # the name is computed
            own = {path.resolve() for path in named if path.is_file() and path.parent != TEMPLATES}
            files += own - {*files, template.resolve()}
    return sorted(files[1:])


def _find(name: str, parent: Path) -> Path:
    beside = parent.parent / name
    is_ours = (TEMPLATES / name).is_file() and (beside == parent or not beside.is_file())
    return TEMPLATES / name if is_ours else beside


def _load(name: str) -> tuple[str, str, None] | None:
    if not Path(name).is_file():
        return None
    return _FILECHECK.sub("//", Path(name).read_text("utf-8-sig")), name, None


def _mark_lines(token: Any) -> Any:
    *lines, last = token.value.split("\n")
    marked = (f"{line}{LINE_MARK}{number}\n" for number, line in enumerate(lines, token.lineno))
    return token._replace(value="".join(marked) + last)
