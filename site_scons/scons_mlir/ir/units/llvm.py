"""Units of LLVM IR as LLVM prints it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from scons_mlir.ir.units import COMPANION, Indivisible, Item, gather

_GLOBAL = r'@"[^"\n]*"|@[-\w$.]+'
_ENTITY = re.compile(
    r"(?P<head>(?:source_filename|target|[%$]\S+ =) .*\n)"
    r"|(?:attributes )?(?P<number>[#!]\d+) = (?P<meaning>.*)\n"
    r"|(?P<list>![\w.]+) = !\{(?P<members>.*)\}\n"
    rf"|(?=@|define |declare )[^@\n]*(?P<name>{_GLOBAL}).*\n(?:(?<=\{{\n)(?:(?!\}}\n).*\n)*+\}}\n)?"
    r"|(?:;.*)?\n"
)
#: Or a string, which holds none. A search skips quickly to a pattern's first set of letters.
_REFERENCE = re.compile(r'[@#!"](?:(?<=")[^"\n]*"|(?<=@)(?:"[^"\n]*"|[-\w$.]+)|(?<=[#!])\d+)')
_IS_LOCAL = re.compile(r"(define|@\S+ =) (internal|private) ")


class _File:
    def __init__(self, text: str) -> None:
        self.head: list[str] = []
        #: Attribute groups and metadata.
        self.numbered: dict[str, str] = {}
        self.lists: dict[str, list[str]] = {}
        self.items: list[Item] = []
        at = 0
        while at < len(text):
            if not (entity := _ENTITY.match(text, at)):
                raise Indivisible
            at = entity.end()
            if entity["head"]:
                self.head.append(entity[0])
            elif entity["number"]:
                self.numbered[entity["number"]] = entity["meaning"]
            elif entity["list"]:
                self.lists[entity["list"]] = _references(entity["members"])
            elif entity["name"]:
                self.items.append(_item(entity["name"], entity[0]))
        listed = (self.numbered.get(n) for members in self.lists.values() for n in members)
        names_code = any("@" in meaning and _globals(meaning) for meaning in self.numbered.values())
        if names_code or any(meaning is None or _references(meaning) for meaning in listed):
            raise Indivisible


class _Writer:
    """Numbers attribute groups and metadata anew, in the order in which they are used."""

    def __init__(self) -> None:
        self.head: dict[str, None] = {}
        self.texts: list[str] = []
        self.lists: dict[str, dict[str, str]] = {}
        self.numbered: dict[str, list[str]] = {"#": [], "!": []}

    def add(self, file: _File, items: Iterable[Item], renamed: dict[str, str]) -> None:
        def rename(word: str) -> str:
            if word not in renamed and word[0] in self.numbered:
                if word not in file.numbered:
                    raise Indivisible
                defined = self.numbered[word[0]]
                position = len(defined)
                renamed[word] = f"{word[0]}{position}"
                defined.append("")
                defined[position] = _replaced(file.numbered[word], rename)
            return renamed.get(_bare(word) if word[0] == "@" else word, word)

        self.head |= dict.fromkeys(file.head)
        for name, members in file.lists.items():
            listed = self.lists.setdefault(name, {})
            listed |= {
                file.numbered[n]: rename(n) for n in members if file.numbered[n] not in listed
            }
        self.texts += (_replaced(item.text, rename) for item in items)

    def __str__(self) -> str:
        groups = (f"attributes #{n} = {text}\n" for n, text in enumerate(self.numbered["#"]))
        lists = (f"{name} = !{{{', '.join(of.values())}}}\n" for name, of in self.lists.items())
        nodes = (f"!{n} = {text}\n" for n, text in enumerate(self.numbered["!"]))
        return "\n".join(["".join(self.head), *self.texts, "".join([*groups, *lists, *nodes])])


def divide(text: str, size: int) -> list[str]:
    file, units = _File(text), []
    for items in gather(file.items, size) or [[]]:
        (writer := _Writer()).add(file, items, {})
        units.append(str(writer))
    return units


def join(units: Sequence[str]) -> str:
    """Each keeps its own copy of what only it can see, such as a table from libdevice."""
    files, writer = list(map(_File, units)), _Writer()
    seen: Counter[str] = Counter()
    declared: set[str] = set()
    for file in files:
        kept, renamed = [], dict[str, str]()
        for item in file.items:
            name = _globals(item.text[: item.text.index("\n")])[0]
            if item.is_copied and name in declared:
                continue
            if seen[name] and not _IS_LOCAL.match(item.text):
                raise Indivisible
            renamed |= {name: f'@"{name}.unit{seen[name]}"'} if seen[name] else {}
            declared |= {name} if item.is_copied else set()
            seen[name] += 1
            kept.append(item)
        writer.add(file, kept, renamed)
    return str(writer)


def _item(symbol: str, text: str) -> Item:
    if symbol[1].isdigit():
        raise Indivisible
    name = _bare(symbol).removeprefix(COMPANION)
    return Item(name, text, frozenset(_globals(text)), text.startswith("declare "))


def _bare(symbol: str) -> str:
    return symbol[1:].strip('"')


def _references(text: str) -> list[str]:
    return [word for word in _REFERENCE.findall(text) if word[0] != '"']


def _globals(text: str) -> list[str]:
    return [_bare(word) for word in _references(text) if word[0] == "@"]


def _replaced(text: str, rename: Callable[[str], str]) -> str:
    return _REFERENCE.sub(lambda found: found[0] if found[0][0] == '"' else rename(found[0]), text)
