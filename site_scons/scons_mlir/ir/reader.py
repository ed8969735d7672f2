"""Reads what `mlir-opt --mlir-print-op-generic` prints, relying on its one op per line."""

import functools
import re
from collections import defaultdict

from scons_mlir.ir.model import Block, Module, Op, Value
from scons_mlir.ir.syntax import STRING, Attributes, read_dictionary, read_signature
from scons_mlir.system.collector import collect_seldom

_ALIAS = re.compile(STRING + r"|[#!][A-Za-z_][\w.]*")
_LABEL = re.compile(r"\^\w+")
_ARGUMENT = re.compile(r"(?:\(|, )(%\w+): ")
#: With those that rewrites add.
_OBJECTS_PER_LINE = 16

#: What follows an op's operands: properties, attributes, and result types unless regions open.
_Tail = tuple[Attributes, Attributes, tuple[str, ...] | None]


def parse(text: str) -> Module:
    operations, mark, resources = text.partition("\n{-#")
    collect_seldom(_OBJECTS_PER_LINE * operations.count("\n"))
    root = _Reader().read(operations)
    root.regions[0] = root.regions[0] or [Block()]
    return Module(root, mark + resources)


class _Values(dict[str, Value]):
    """By name. Blocks need not be printed in the order they run, so a use may come first."""

    def __init__(self) -> None:
        self.used_early: set[str] = set()

    def __missing__(self, name: str) -> Value:
        self.used_early.add(name)
        return self.setdefault(name, Value(""))

    def define(self, name: str, type: str, producer: Op | None = None) -> Value:
        if name in self.used_early:
            self.used_early.remove(name)
            value = self[name]
            value.type, value.producer = type, producer
        else:
            value = self[name] = Value(type, producer)
        return value


class _Reader:
    def __init__(self) -> None:
        self.open_ops = [Op("file", regions=[[]])]
        self.labels: list[defaultdict[str, Block]] = [defaultdict(Block)]
        self.aliases: dict[str, str] = {}
        self.values = _Values()
        # A model's layers repeat, so most are seen many times.
        expand = functools.partial(expand_aliases, self.aliases)
        self.expand = functools.cache(expand)
        self.tail = functools.cache(lambda text: _read_tail(expand(text)))

    def read(self, text: str) -> Op:
        for line in filter(None, map(str.strip, text.split("\n"))):
            first = line[0]
            if first == "%" or first == '"':
                self._start_op(line)
            elif first == "^":
                self._start_block(line)
            elif line.startswith("})"):
                self._finish_op(line)
            elif line == "}, {":
                self.open_ops[-1].regions.append([])
                self.labels[-1] = defaultdict(Block)
            elif first in "#!":
                name, _, meaning = line.partition(" = ")
                self.aliases[name] = self.expand(meaning)
            else:
                raise _not_generic(line)
        return self.open_ops[0].body.ops[0]

    def _start_block(self, line: str) -> None:
        label, *arguments = _ARGUMENT.split(line.rpartition("):")[0]) if "(%" in line else [""]
        block = self.labels[-1][label or _LABEL.findall(line)[0]]
        types = map(self.expand, arguments[1::2])
        block.arguments += map(self.values.define, arguments[::2], types)
        self.open_ops[-1].regions[-1].append(block)

    def _start_op(self, line: str) -> None:
        results, _, rest = line.partition('"')
        name, is_generic, rest = rest.partition('"(')
        if not is_generic:
            raise _not_generic(line)
        operands, _, rest = rest.partition(")")
        successors = []
        if rest[0] == "[":
            labels, _, rest = rest[1:].partition("]")
            successors = [self.labels[-1][label] for label in labels.split(", ")]
        properties, attributes, types = self.tail(rest)
        values = self.values
        used = [values[operand] for operand in operands.split(", ")] if operands else []
        op = Op(name, used, [], properties.copy(), attributes.copy(), [], successors)
        if types and len(types) == 1:
            op.results.append(values.define(results[: -len(" = ")], types[0], op))
        elif results:
            names = _result_names(results[: -len(" = ")])
            pairs = zip(names, types or [""] * len(names), strict=True)
            op.results += [values.define(name, type, op) for name, type in pairs]
        region = self.open_ops[-1].regions[-1]
        if not region:
            region.append(Block())
        region[-1].ops.append(op)
        if types is None:
            op.regions.append([])
            self.open_ops.append(op)
            self.labels.append(defaultdict(Block))

    def _finish_op(self, line: str) -> None:
        self.labels.pop()
        op, (_, attributes, types) = self.open_ops.pop(), self.tail(line[2:])
        op.attributes.update(attributes)
        for result, type in zip(op.results, types or (), strict=True):
            result.type = type


def _not_generic(line: str) -> ValueError:
    return ValueError(f"not in MLIR's generic form: {line[:80]}")


def expand_aliases(aliases: dict[str, str], text: str) -> str:
    if not aliases or ("#" not in text and "!" not in text):
        return text
    return _ALIAS.sub(lambda word: aliases.get(word[0], word[0]), text)


def _result_names(text: str) -> list[str]:
    names = []
    for group in text.split(", "):
        name, _, count = group.partition(":")
        names += [f"{name}#{i}" for i in range(int(count))] if count else [name]
    return names


@functools.lru_cache(maxsize=4096)  # the next stage reads most of them again
def _read_tail(text: str) -> _Tail:
    properties: Attributes = {}
    attributes: Attributes = {}
    at = 0
    if text.startswith(" <{"):
        properties, at = read_dictionary(text, 2)
        at += 1
    if text.startswith(" ({", at):
        return properties, attributes, None
    if text.startswith(" {", at):
        attributes, at = read_dictionary(text, at + 1)
    return properties, attributes, read_signature(text[at + len(" : ") :])[1]
