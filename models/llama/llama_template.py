"""A chat template, cut into pieces that the executable can join without Jinja.

The pieces are learnt by rendering marked messages, and then checked against the template on awkward
ones. The runtime's `Chat` joins them as `Form.render` does.
"""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NoReturn

#: By turn and role. The system prompt is in turn 0, and the last turn has no answer.
Messages = dict[tuple[int, str], str]

_MARK = re.compile("\ue000([a-z]+)([0-9]+)\ue000")  # private-use characters, which no template has
_NOUNS = {"system": "the system prompt", "user": "the prompt", "assistant": "an answer"}
_AWKWARD = '\n\n \u3000<a "B"> & {c}\\\n\n\td\r\né \n\n'
#: These tell the fields of a date apart, padded or not, and today's from those of the days around.
_MOMENTS = [
    datetime(2025, 1, 1, 4, 5, 6),
    datetime(2026, 12, 31, 19, 47, 38),
    datetime(1987, 6, 15, 12, 0, 59),
    datetime(2029, 9, 5, 0, 30, 0),
]
#: What a template may cut from a date. The longer of two that start alike comes first.
_FIELDS = "%Y %B %A %^B %^A %b %a %^b %^a %j %y %m %d %H %I %M %S %p %-m %-d %-H %-I %e"
_LEAP_YEAR = [datetime(2024, 1, 1) + timedelta(days=n, seconds=n * 233) for n in range(366)]
#: What is stripped from one end of a message.
_BLANKS = {"": "", "newlines": "\n", "spaces": None}


class NotCoveredError(Exception):
    """Completes the sentence "The chat template ..."."""


class Template:
    """Renders as transformers does."""

    def __init__(self, text: str, special_tokens: dict[str, str]) -> None:
        import jinja2  # first, to wait for another stage that is importing it
        import jinja2.sandbox
        from jinja2 import nodes

        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False} | options
        )
        # These tags only mark the answers for training.
        for tag, inert in (("endgeneration", "endif"), ("generation", "if true")):
            text = re.sub(rf"(\{{%-?\s*){tag}(\s*-?%\}})", rf"\1{inert}\2", text)
        try:
            tree = environment.parse(text)
            self._template = environment.from_string(text, special_tokens)
        except jinja2.TemplateError as error:
            raise NotCoveredError(f"cannot be rendered: {error}") from None

        def strings(within: Sequence[nodes.Node]) -> list[str]:
            values = (each.value for each in within if isinstance(each, nodes.Const))
            return sorted({value for value in values if isinstance(value, str) and value})

        def arguments(*names: str) -> list[str]:
            calls = [c for c in tree.find_all(nodes.Call) if getattr(c.node, "attr", "") in names]
            filters = [each for each in tree.find_all(nodes.Filter) if each.name in names]
            given = [each.args for each in calls] + [each.args for each in filters]
            return strings([each[0] for each in given if each])

        def members(within: nodes.Node) -> list[str]:
            tests = within.find_all(nodes.Compare)
            return strings([test.expr for test in tests if test.ops[0].op in ("in", "notin")])

        self.separators = arguments("split", "rsplit", "partition", "rpartition")
        sought = {*members(tree), *self.separators, *arguments("replace", "find", "count")}
        starts, ends = arguments("startswith"), arguments("endswith")
        pairs = set(itertools.product(starts, ends))
        for both in tree.find_all(nodes.And):
            pairs.update(itertools.permutations(members(both), 2))
        #: What the template may look for in a message: each a text, or two together.
        self.sought: list[tuple[str, ...]] = [(each,) for each in sorted({*sought, *starts, *ends})]
        self.sought += sorted(pairs)
        #: Those that it has given to strftime_now so far.
        self.date_formats: dict[str, None] = {}

    def render(self, messages: Messages, now: datetime = _MOMENTS[0]) -> str:
        def raise_exception(message: str) -> NoReturn:
            raise ValueError(message)

        def strftime_now(format: str) -> str:
            self.date_formats[format] = None
            return now.strftime(format)

        try:
            return self._template.render(
                messages=[{"role": role, "content": text} for (_, role), text in messages.items()],
                add_generation_prompt=True,
                tools=None,
                documents=None,
                raise_exception=raise_exception,
                strftime_now=strftime_now,
            )
        except Exception as error:  # a template is a program, and may fail in any way
            raise NotCoveredError(f"cannot be rendered: {str(error).rstrip('.')}") from None


@dataclass(frozen=True)
class Date:
    format: str
    #: From today.
    days: int

    def at(self, now: datetime) -> str:
        return (now + timedelta(self.days)).strftime(self.format)


@dataclass(frozen=True)
class Slot:
    """Where a message goes, and what is taken from it first."""

    role: str
    left: str = ""
    right: str = ""
    #: If a message has this, as in </think>, only what follows the last one is kept.
    cut: str = ""
    #: What is then stripped from that.
    cut_left: str = ""
    cut_right: str = ""

    def fill(self, text: str) -> str:
        text = text.lstrip(_BLANKS[self.left]).rstrip(_BLANKS[self.right])
        if self.cut and self.cut in text:
            text = text.rpartition(self.cut)[2]
            return text.lstrip(_BLANKS[self.cut_left]).rstrip(_BLANKS[self.cut_right])
        return text


Piece = str | Date | Slot


@dataclass(frozen=True)
class Exclusion:
    """Messages that the pieces would get wrong: those with all these texts, or else blank ones."""

    role: str
    texts: tuple[str, ...]


@dataclass
class Form:
    """The pieces of the first turn, of each in the middle, and of the last, which may be alone."""

    first: list[Piece] = field(default_factory=list)
    middle: list[Piece] = field(default_factory=list)
    last: list[Piece] = field(default_factory=list)
    exclusions: list[Exclusion] = field(default_factory=list)

    def sections(self, turns: int) -> list[list[Piece]]:
        return [self.first, *[self.middle] * (turns - 2), self.last][-turns:]

    def render(self, messages: Messages, now: datetime = _MOMENTS[0]) -> str:
        def text(turn: int, piece: Piece) -> str:
            if isinstance(piece, Slot):
                return piece.fill(messages[_key(turn, piece.role)])
            return piece.at(now) if isinstance(piece, Date) else piece

        sections = enumerate(self.sections(max(messages)[0] + 1))
        return "".join(text(turn, piece) for turn, section in sections for piece in section)


def learn(template: Template, has_system: bool, has_history: bool) -> Form:
    """Raises NotCoveredError if no pieces reproduce the template."""
    marked = _marked(has_system, 3 if has_history else 1)
    form = _cut(template, marked)
    for key in marked:
        _learn_slot(template, form, marked, key)
    for now in _LEAP_YEAR if template.date_formats else ():
        if not _agrees(template, form, marked, now):
            raise NotCoveredError("computes with today's date in a way that is not covered")
    for turns in (2, 3, 4, 5, 12) if has_history else (1,):
        marks = _marked(has_system, turns)
        awkward = {key: f"{_AWKWARD}{mark}{_AWKWARD * 20}" for key, mark in marks.items()}
        for messages in (marks, awkward, dict.fromkeys(marks, "a")):
            if not _agrees(template, form, messages):
                raise NotCoveredError("frames a message by its number or by what it says")
    samples = [marked, _marked(has_system, 2)] if has_history else [marked]
    form.exclusions = list(_exclusions(template, form, samples))
    return form


def _key(turn: int, role: str) -> tuple[int, str]:
    return (0 if role == "system" else turn, role)


def _marked(has_system: bool, turns: int) -> Messages:
    keys = [*[(0, "system")] * has_system, *itertools.product(range(turns), ("user", "assistant"))]
    return {(turn, role): f"\ue000{role}{turn}\ue000" for turn, role in keys[:-1]}


def _agrees(
    template: Template, form: Form, messages: Messages, now: datetime = _MOMENTS[0]
) -> bool:
    try:
        return form.render(messages, now) == template.render(messages, now)
    except NotCoveredError:
        return False


def _cut(template: Template, marked: Messages) -> Form:
    """A turn ends with its answer."""
    texts = [template.render(marked, now) for now in _MOMENTS]
    for (_, role), mark in marked.items():
        if mark not in texts[0]:
            raise NotCoveredError(f"drops or rewrites {_NOUNS[role]}")
    formats = [*template.date_formats, *_FIELDS.split()] if template.date_formats else []
    dates = [Date(format, days) for format in formats for days in (0, -1, 1)]
    sections: list[list[Piece]] = [[]]
    for piece in _pieces(texts, dates):
        if isinstance(piece, re.Match):
            role, turn = piece[1], int(piece[2])
            if _key(len(sections) - 1, role) != (turn, role):
                raise NotCoveredError("repeats or reorders the turns")
            sections[-1].append(Slot(role))
            sections += [[]] * (role == "assistant")
        elif isinstance(piece, str) and sections[-1] and isinstance(sections[-1][-1], str):
            sections[-1][-1] += piece
        else:
            sections[-1].append(piece)
    return Form(sections[0], sections[1], sections[2]) if sections[1:] else Form(last=sections[0])


def _pieces(texts: list[str], dates: list[Date]) -> Iterator[str | Date | re.Match[str]]:
    """Reads what each of the moments gave side by side. Where they differ, there is a date."""
    spelt = {date: [date.at(now) for now in _MOMENTS] for date in dates}
    varying = [(date, values) for date, values in spelt.items() if len(set(values)) > 1]
    while any(texts):
        mark = _MARK.match(texts[0])
        same = (
            (mark, [mark[0]] * len(texts)) if mark else (texts[0][:1], [texts[0][:1]] * len(texts))
        )
        for piece, values in (*varying, same):
            if any(values) and all(map(str.startswith, texts, values)):
                yield piece
                texts = list(map(str.removeprefix, texts, values))
                break
        else:
            raise NotCoveredError("computes with today's date in a way that is not covered")


def _learn_slot(template: Template, form: Form, marked: Messages, key: tuple[int, str]) -> None:
    """Makes one message awkward, and takes the simplest edit that explains the result."""
    role = key[1]
    places = [
        (section, at)
        for turn, section in enumerate(form.sections(max(marked)[0] + 1))
        for at, piece in enumerate(section)
        if piece == Slot(role) and _key(turn, role) == key
    ]

    def choose(slots: Sequence[Slot], *texts: str) -> Slot | None:
        for slot in slots:
            for section, at in places:
                section[at] = slot
            if all(_agrees(template, form, marked | {key: text}) for text in texts):
                return slot
        return None

    ends = list(itertools.product(_BLANKS, repeat=2))
    plain = choose([Slot(role, left, right) for left, right in ends], _AWKWARD)
    if not plain:
        raise NotCoveredError(f"changes {_NOUNS[role]} other than by trimming it")
    for cut in template.separators:
        cutting = [replace(plain, cut=cut, cut_left=left, cut_right=right) for left, right in ends]
        texts = (cut.join([_AWKWARD] * count) for count in (1, 2, 3))
        if choose([plain, *cutting], *texts) not in (plain, None):
            return
    choose([plain])


def _exclusions(template: Template, form: Form, samples: list[Messages]) -> Iterator[Exclusion]:
    """Tries in each message what the template looks for, such as /no_think."""
    # Whether an answer loses its thoughts may depend on another message.
    cut = next((each.cut for each in form.middle if isinstance(each, Slot) and each.cut), "")
    for sample in list(samples) if cut else ():
        thinking = sample | {key: f"a{cut}b" for key in sample if key[1] == "assistant"}
        samples = samples + [thinking] * _agrees(template, form, thinking)
    for role, texts in itertools.product(_NOUNS, [(), *template.sought]):
        text = " a ".join(texts)
        probes = [text, f"a {text}", f"{text} b", f"a {text} b"] if texts else ["", " \n"]
        places = [(sample, key) for sample in samples for key in sample if key[1] == role]
        changed = (sample | {key: probe} for sample, key in places for probe in probes)
        if not all(_agrees(template, form, messages) for messages in changed):
            yield Exclusion(role, texts)
