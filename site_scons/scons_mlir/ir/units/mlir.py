"""Units of a module as mlir-opt prints it."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from scons_mlir.ir.reader import expand_aliases
from scons_mlir.ir.units import Indivisible, Item, gather

_ALIAS = re.compile(r"([#!][A-Za-z_][\w.]*) = (.*)\n")
_NAME = r'@([\w$.-]+|"[^"\n]*")'
_SYMBOL = re.compile(_NAME)
_DEFINITION = re.compile(rf" *([\w.]+) [\w ]*(?:\"\w+\" )?(?:constant )?{_NAME}")
_FILE = re.compile(r"(module (?:attributes \{.*\} )?\{\n)((?s:.*\n))\}\n*")
_HOLDER = re.compile(r"  (gpu\.)?module @.*\{\n")
_FUNCTIONS = ("func.func", "llvm.func", "transform.named_sequence")
#: Resources and distinct attributes are numbered across a whole file.
_NUMBERED = ("{-#", "distinct[")

_ANY = "!transform.any_op"
_MAIN = "__transform_main"


def divide(text: str) -> list[str]:
    head, items = read(text)
    main = next((item for item in items if item.name == _MAIN), None)
    sequences = {item.name for item in items if main and item.scope == main.scope} - {_MAIN}
    if not main:
        return [write(head, unit) for unit in gather(items)]
    if main.text != _main(sorted(sequences)) or len(items) == 1:
        raise Indivisible
    items.remove(main)
    return [  # the interpreter takes the first entry point, and users' scripts have their own
        write(head, [main._replace(text=_main(_names(unit, main.scope))), *unit])
        for unit in gather(items)
    ]


def join(units: Sequence[str]) -> str:
    heads, held = zip(*map(read, units), strict=True)
    items = {(item.name, item.scope): item for unit in held for item in unit}
    if len(set(heads)) > 1 or any(items[i.name, i.scope] != i for unit in held for i in unit):
        raise Indivisible  # a pass has given two different things one name
    scopes = {item.scope: None for unit in held for item in unit}
    if len({scope.split()[1] for scope in scopes if scope}) < len(list(filter(None, scopes))):
        raise Indivisible
    return write(heads[0], [items[key] for key in sorted(items)], scopes)


def side_by_side(units: Iterable[str]) -> str:
    """For one run of mlir-opt."""
    return f"module {{\n{''.join(units)}}}\n"


def apart(printed: str) -> list[str]:
    """The inverse, of what mlir-opt has printed without aliases."""
    if not (whole := _FILE.fullmatch(printed)):
        raise Indivisible
    return [unit[2:].replace("\n  ", "\n") for unit in _ops(whole[2], "  ")]


def read(text: str) -> tuple[str, list[Item]]:
    """The module's first line, and what it and the modules in it define."""
    whole = _FILE.fullmatch(_without_aliases(text))
    if not whole or any(mark in text for mark in _NUMBERED):
        raise Indivisible
    items = []
    for op in _ops(whole[2], "  "):
        if not (holder := _HOLDER.match(op)):
            items.append(_item(op, ""))
        elif op.endswith("\n  }\n"):
            inside = _ops(op[holder.end() : -len("  }\n")], "    ")
            items += (_item(each, holder[0]) for each in inside)
        else:
            raise Indivisible
    if not items:
        raise Indivisible
    return whole[1], items


def write(head: str, items: Iterable[Item], scopes: Iterable[str] = ("",)) -> str:
    texts: dict[str, list[str]] = {scope: [] for scope in scopes}
    for item in items:
        texts.setdefault(item.scope, []).append(item.text)
    parts = (f"{scope}{''.join(held)}" + "  }\n" * bool(scope) for scope, held in texts.items())
    return f"{head}{''.join(parts)}}}\n"


def _without_aliases(text: str) -> str:
    aliases: dict[str, str] = {}
    start = 0
    while alias := _ALIAS.match(text, start):
        aliases[alias[1]], start = expand_aliases(aliases, alias[2]), alias.end()
    return expand_aliases(aliases, text[start:])


def _ops(body: str, indent: str) -> Iterator[str]:
    starts = [found.start() for found in re.finditer(rf'\n{indent}[a-z"%]', f"\n{body}")]
    if body and starts[:1] != [0]:
        raise Indivisible
    return (body[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _item(text: str, scope: str) -> Item:
    if not (defined := _DEFINITION.match(text)):
        raise Indivisible
    is_copied = defined[1] in _FUNCTIONS and "gpu.kernel" not in text[: text.index("\n")]
    return Item(defined[2], text, frozenset(_SYMBOL.findall(text)), is_copied, scope)


def _names(items: Iterable[Item], scope: str) -> list[str]:
    return [item.name for item in items if item.scope == scope]


def _main(names: Iterable[str]) -> str:
    """The entry point of schedules that gives each function to the sequence of its name."""
    steps = "".join(
        f'  %{n} = transform.structured.match ops{{["func.func"]}} attributes '
        f'{{sym_name = "{name}"}} in %arg0 : ({_ANY}) -> {_ANY}\n'
        f"  transform.include @{name} failures(propagate) (%{n}) : ({_ANY}) -> ()\n"
        for n, name in enumerate(names)
    )
    head = f"transform.named_sequence @{_MAIN}(%arg0: {_ANY} {{transform.readonly}}) {{\n"
    return textwrap.indent(f"{head}{steps}  transform.yield \n}}\n", "    ")
