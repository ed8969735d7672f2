"""Reads what `mlir-opt --mlir-print-op-generic` prints, relying on its one op per line."""

import functools
import re
from collections import defaultdict

from scons_mlir.ir.model import Block, Module, Op, Value
from scons_mlir.ir.syntax import STRING, Attributes, read_dictionary, read_signature, split
from scons_mlir.system.collector import collect_seldom

_HEAD = re.compile(r'(?:(%[^"]*) = )?"([^"]+)"\(([^)]*)\)(?:\[([^\]]*)\])?')
_ALIAS = re.compile(STRING + r"|[#!][A-Za-z_][\w.]*")
_LABEL = re.compile(r"\^\w+")

#: What follows an op's operands: properties, attributes, and result types unless regions open.
_Tail = tuple[Attributes, Attributes, tuple[str, ...] | None]


def parse(text: str) -> Module:
    operations, mark, resources = text.partition("\n{-#")
    reader = _Reader()
    collect_seldom()
    for line in operations.split("\n"):
        if line := line.strip():
            reader.read(line)
    root = reader.open_ops[0].body.ops[0]
    root.regions[0] = root.regions[0] or [Block()]
    return Module(root, mark + resources)


class _Reader:
    def __init__(self) -> None:
        self.open_ops = [Op("file", regions=[[]])]
        self.labels: list[defaultdict[str, Block]] = [defaultdict(Block)]
        self.aliases: dict[str, str] = {}
        self.values: dict[str, Value] = {}
        self.used_early: set[str] = set()
        # A model's layers repeat, so most are seen many times.
        self._tail = functools.cache(lambda text: _read_tail(self._expand(text)))

    def read(self, line: str) -> None:
        if line[0] in "#!":
            name, _, meaning = line.partition(" = ")
            self.aliases[name] = self._expand(meaning)
        elif line[0] == "^":
            self._start_block(self._expand(line))
        elif line == "}, {":
            self.open_ops[-1].regions.append([])
            self.labels[-1] = defaultdict(Block)
        elif line.startswith("})"):
            self.labels.pop()
            self._finish(self.open_ops.pop(), self._tail(line[2:]))
        else:
            self._start_op(line)

    def _start_block(self, line: str) -> None:
        label = _LABEL.findall(line)[0]
        block = self.labels[-1][label]
        if line[len(label)] == "(":
            for argument in split(line, len(label))[0]:
                name, _, type = argument.partition(": ")
                block.arguments.append(self._define(name))
                block.arguments[-1].type = type
        self.open_ops[-1].regions[-1].append(block)

    def _start_op(self, line: str) -> None:
        head = _HEAD.match(line)
        if not head:
            raise ValueError(f"not in MLIR's generic form: {line[:80]}")
        results, name, operands, successors = head.groups()
        tail = self._tail(line[head.end() :])
        op = Op(
            name,
            [self._use(operand) for operand in operands.split(", ")] if operands else [],
            self._define_results(results) if results else [],
            dict(tail[0]),
        )
        if successors:
            op.successors = [self.labels[-1][label] for label in successors.split(", ")]
        region = self.open_ops[-1].regions[-1]
        if not region:
            region.append(Block())
        region[-1].ops.append(op)
        if tail[2] is None:
            op.regions.append([])
            self.open_ops.append(op)
            self.labels.append(defaultdict(Block))
        else:
            self._finish(op, tail)

    def _finish(self, op: Op, tail: _Tail) -> None:
        op.attributes = dict(tail[1])
        for result, type in zip(op.results, tail[2] or (), strict=True):
            result.type = type

    def _expand(self, text: str) -> str:
        return _ALIAS.sub(lambda word: self.aliases.get(word[0], word[0]), text)

    def _define_results(self, text: str) -> list[Value]:
        values = []
        for group in text.split(", "):
            name, _, count = group.partition(":")
            names = [f"{name}#{i}" for i in range(int(count))] if count else [name]
            values += [self._define(name) for name in names]
        return values

    def _define(self, name: str) -> Value:
        if name in self.used_early:
            self.used_early.remove(name)
        else:
            self.values[name] = Value("")
        return self.values[name]

    def _use(self, name: str) -> Value:
        if name not in self.values:  # blocks need not be printed in the order they run
            self.values[name] = Value("")
            self.used_early.add(name)
        return self.values[name]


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
