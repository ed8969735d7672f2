"""What a kind of whole kernel declares, and how calls of one are made."""

from __future__ import annotations

import enum
import functools
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from scons_mlir.analysis.whole import BODY, KIND, OPTIONS, Whole
from scons_mlir.ir import Block, Builder, Module, Op, Value, users_in
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.syntax import quote, write_dictionary
from scons_mlir.ir.writer import write


class Threads(enum.Enum):
    #: A CPU's. Each takes long runs of neighbouring elements.
    FEW = enum.auto()
    #: A GPU's. Each takes a few elements, and neighbouring threads take neighbouring ones.
    MANY = enum.auto()


@dataclass(frozen=True)
class Kind:
    """It has at least one of `loops` and `divide`."""

    name: str
    #: Writes the kernel: loads and stores on its buffers, all in one scf.forall.
    loops: Callable[[Builder, Whole], None] | None = None
    #: Computes the results with other kinds and linalg ops, which are each a launch. It may also
    #: allocate tensors for them, and check sizes. None keeps the call.
    divide: Callable[[Calls, Whole, Threads], Sequence[Value] | None] | None = None
    #: Whether the destinations' first values matter.
    updates: bool = False


class Calls:
    """Makes calls of kinds in a module, and the functions that they need."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.functions = {op.symbol: op for op in module.ops if op.name == "func.func"}
        self.build = Builder()
        #: For a kind to remember work that its later calls in the same block can share.
        self.shared: dict[tuple[object, ...], list[Value]] = {}

    @functools.cached_property
    def users(self) -> Mapping[Value, list[Op]]:
        return users_in(self.module.root)

    def at(self, build: Builder) -> Calls:
        """Has the next calls go where a pattern builds. Each block has its own builder."""
        if build is not self.build:
            self.build, self.shared = build, {}
        return self

    def call(
        self,
        kind: Kind,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        body: Op | None = None,
        plain: Block | None = None,
        **options: int,
    ) -> list[Value]:
        """Before 'prepare', the function needs a `plain` body for other pipelines to run."""
        types = [value.type for value in outputs]
        function = declaration("", [value.type for value in inputs] + types, types)
        given = write_dictionary({name: json.dumps(value) for name, value in options.items()})
        function.attributes = {KIND: quote(kind.name), OPTIONS: given}
        function.regions = [[plain] if plain else []]
        if body:
            function.attributes[BODY] = f"@{body.symbol}"
        callee = self.define(function, kind.name).symbol
        return self.build.call(callee, *inputs, *outputs, types=types).results

    def define(self, function: Op, description: str) -> Op:
        """Adds it as a private function, unless the module has its like."""
        function.properties["sym_visibility"] = quote("private")
        digest = hashlib.sha256(write(function).encode()).hexdigest()[:8]
        function.symbol = f"scons_mlir.{description}_{digest}"
        if function.symbol not in self.functions:
            self.functions[function.symbol] = function
            self.module.ops = [*self.module.ops, function]
        return self.functions[function.symbol]
