"""The one driver of rewrites. It visits each op once, and never what a pattern has built."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, overload

from scons_mlir.errors import UserError
from scons_mlir.ir import Number
from scons_mlir.ir.builder import Builder
from scons_mlir.ir.model import Block, Module, Op, Value
from scons_mlir.system.declarations import DeclarationError

_Matched = TypeVar("_Matched")
Replacement = Value | Number | Sequence[Value | Number]
#: It builds in front of an op, and returns what replaces the op's results, or None to keep the op.
#: The operands that it sees are the old ones: uses are replaced once all ops have been visited.
Pattern = Callable[[Builder, _Matched], Replacement | None]
Rewrite = Callable[[Module], None]
Scope = Callable[[Op], Iterator[Block]]
_Step = Callable[[Builder, Op, Value], Value]
_NAME = operator.attrgetter("name")


def all_blocks(root: Op, skipping: tuple[str, ...] = ()) -> Iterator[Block]:
    """Each before those within it. They may be edited in turn."""
    waiting: list[Op | Block] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Op):
            for region in item.regions[::-1]:
                waiting += region[::-1]
            continue
        for op in item.ops[::-1]:
            if op.regions and not op.name.startswith(skipping):
                waiting.append(op)
        yield item


def inner_blocks_first(root: Op) -> Iterator[Block]:
    """For a pattern that moves an op's body out of it."""
    return reversed(list(all_blocks(root)))


def host_blocks(root: Op) -> Iterator[Block]:
    """Of a function, or of a module's functions: all but the bodies of linalg ops."""
    for function in Module(root).functions() if root.name == "builtin.module" else [root]:
        yield from all_blocks(function, skipping=("linalg.",))


def device_blocks(root: Op) -> Iterator[Block]:
    for op in root.body.ops:
        yield from all_blocks(op) if op.name == "gpu.module" else ()


def rewrite_ops(root: Op, pattern: Pattern[Op], *names: str, within: Scope = all_blocks) -> None:
    """On the ops of these names, or without any on all."""
    replaced: dict[Value, Value] = {}
    wanted = frozenset(names)
    for block in within(root):
        if wanted and wanted.isdisjoint(map(_NAME, block.ops)):
            continue
        build = Builder()
        for op in block.ops:
            new = pattern(build, op) if not wanted or op.name in wanted else None
            if new is None:
                build.ops.append(op)
            elif new is not op.results:
                pairs = zip(op.results, _values(new, op), strict=True)
                replaced.update((old, value) for old, value in pairs if old is not value)
        block.ops = build.ops
    for old in replaced:
        while replaced[old] in replaced:
            replaced[old] = replaced[replaced[old]]
    root.substitute(replaced)


def _values(new: Replacement, op: Op) -> list[Value]:
    given = new if isinstance(new, Sequence) else [new]
    values = [each.value if isinstance(each, Number) else each for each in given]
    if len(values) != len(op.results) or not all(isinstance(each, Value) for each in values):
        raise UserError(
            f"a pattern on '{op.name}' must return its {len(op.results)} new result(s) as values, "
            "or None to keep the op"
        )
    return values


def replace_ops(root: Op, new: Mapping[Op, Sequence[Op]]) -> None:
    """For changes that are planned first. Nothing may use the results of the ops that go."""
    for block in all_blocks(root):
        if not new.keys().isdisjoint(block.ops):
            block.ops = [each for op in block.ops for each in new.get(op, [op])]


def carry(
    block: Block, value: Value, step: _Step, matters: Callable[[Op], bool], through: Sequence[str]
) -> Value:
    """Threads a value through the ops that matter, and into these loops and branches.

    `step` adds what replaces such an op, and returns the next value. This returns the last.
    """
    build = Builder()
    for op in block.ops:
        if not matters(op):
            build.ops.append(op)
        elif op.name not in through or any(len(region) > 1 for region in op.regions):
            value = step(build, op, value)
        else:
            is_loop = op.name in ("scf.for", "scf.while")
            op.operands += [value] * is_loop
            op.regions = [region or [Block([], [Op("scf.yield")])] for region in op.regions]
            for inner in op.blocks():
                first = Value(value.type) if is_loop else value
                inner.arguments += [first] * is_loop
                inner.ops[-1].operands.append(carry(inner, first, step, matters, through))
            op.results.append(value := Value(value.type, op))
            build.add(op)
    block.ops = build.ops
    return value


@overload
def rewrite(*kinds: str, within: Scope = ...) -> Callable[[Pattern[Op]], Rewrite]: ...
@overload
def rewrite(
    view: type[_Matched], /, *, within: Scope = ...
) -> Callable[[Pattern[_Matched]], Rewrite]: ...
def rewrite(*kinds: Any, within: Scope = all_blocks) -> Callable[[Pattern[Any]], Rewrite]:
    """Makes a step for a stage's passes of a pattern on ops of these names, or on a view."""
    view: Any = kinds[0] if kinds and hasattr(kinds[0], "NAME") else None
    names = [view.NAME] if view else kinds
    if not all(isinstance(name, str) and "." in name for name in names):
        raise DeclarationError('rewrite takes names of ops, as in @rewrite("math.exp"), or Generic')

    def decorate(pattern: Pattern[Any]) -> Rewrite:
        try:
            inspect.signature(pattern).bind("build", "op")
        except TypeError:
            raise DeclarationError("a pattern takes two arguments: a Builder and an op") from None

        def apply(module: Module) -> None:
            if names and within is all_blocks and not module.root.named(*names):
                return  # far sooner than by way of every block
            viewing = (lambda build, op: pattern(build, view(op))) if view else pattern
            rewrite_ops(module.root, viewing, *names, within=within)

        return functools.update_wrapper(apply, pattern)

    return decorate
