"""The view of an op that the reader has kept, as a pattern sees it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from scons_mlir.errors import UserError
from scons_mlir.frontends.stablehlo.sizes import elements_of, from_elements, literals_of
from scons_mlir.ir import Block, Body, Builder, Number, Op, Value, attributes
from scons_mlir.ir.syntax import unquote
from scons_mlir.passes.whole.kind import Calls

KEPT = "builtin.kept."


class Lowerer(Protocol):
    calls: Calls
    functions: dict[str, Op]

    def inline(
        self, build: Builder, block: Block, arguments: Sequence[Value], *, on_scalars: bool = False
    ) -> list[Value]:
        """Lowers its ops, and returns what it yields."""


class Operator:
    def __init__(self, op: Op, operands: list[Value], lowerer: Lowerer) -> None:
        self.name = op.name.removeprefix(KEPT)
        self.given = op.attributes
        self.lowerer = lowerer
        self.blocks = list(op.blocks())
        #: They are lowered already, so their integers have no signs.
        self.operands = operands
        #: The types that the file gives, with their signs.
        self.inputs = [value.shaped for value in op.operands]
        self.results = [value.shaped for value in op.results]

    def integer(self, name: str) -> int:
        return attributes.integer(self.given[name])

    def integers(self, name: str, default: Sequence[int] = ()) -> list[int]:
        text = self.given.get(name) or ""
        is_dense = text.startswith("dense")
        found = list(map(int, literals_of(text))) if is_dense else attributes.integers(text)
        return found or list(default)

    def string(self, name: str) -> str:
        return unquote(self.given.get(name))

    def field(self, name: str, field: str) -> list[int]:
        """Of an attribute such as `dimension_numbers`, which leaves out what is empty or 0."""
        return attributes.integers(attributes.parameters(self.given[name]).get(field))

    def function(self, name: str) -> Block:
        """The body of the one that an attribute names."""
        return self.lowerer.functions[unquote((self.given[name] or "").strip("[]"))].body

    def apply(self, build: Builder, block: Block, *arguments: Number) -> list[Number]:
        """A region on 0-d tensors, as arithmetic on their elements."""
        inner = Builder()
        tensors = [from_elements(inner, [each.value], ()) for each in arguments]
        yielded = self.lowerer.inline(inner, block, tensors, on_scalars=True)
        results = [elements_of(inner, tensor)[0] for tensor in yielded]
        used, needed = set(results), []
        for op in reversed(inner.ops):
            if not used.isdisjoint(op.results):
                if any(result.is_tensor for result in op.results):
                    raise self.refusal("with a body that computes on whole tensors")
                used.update(op.captures())
                needed.append(op)
        build.ops += reversed(needed)
        return list(map(build.number, results))

    def isolated(self, block: Block, types: Sequence[str]) -> Body:
        """The same as a block of its own, which ends in a func.return."""
        body = Body(*types)
        body.yielding(*self.apply(body, block, *map(body.number, body.arguments)), by="func.return")
        whole, copies = Op("", regions=[[body.block]]), dict[Value, Value]()
        for value in whole.captures():
            if not (constant := value.made_by("arith.constant")):
                raise self.refusal("with a body that uses a value from outside it")
            body.ops.insert(0, constant.clone(copies))
        whole.substitute(copies)
        return body

    def refusal(self, detail: str = "") -> UserError:
        what = f"'{self.name}' {detail}".strip()
        place = self.string("place").removeprefix(f"{Path.cwd()}/")
        return UserError(
            f"{place}: {what} is not supported.\nWrite that line with other operators."
        )


#: It returns the op's new results. Their types may know more sizes than the old ones, or fewer.
Pattern = Callable[[Builder, Operator], Value | Sequence[Value]]
