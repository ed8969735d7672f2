"""Moves all work on tensor data into kernels, one function for each distinct kernel.

This comes after bufferization, because only then are all copies and strides known.
"""

import functools
import hashlib
import itertools
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import KERNEL, VIEWS, alignment, underlying
from scons_mlir.analysis.kernel import WIDEST_LOAD, Kernel
from scons_mlir.analysis.whole import KIND
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Builder, Module, Op, Shaped, Value, linalg, users_in
from scons_mlir.ir.builder import declaration
from scons_mlir.ir.rewriting import host_blocks, replace_ops
from scons_mlir.ir.writer import write
from scons_mlir.passes.lift import lift
from scons_mlir.passes.pieces import PIECE
from scons_mlir.passes.scheduled import lift_scheduled

#: The name of the module that holds them.
LIBRARY = "kernels"
#: That of a module which holds kernels that are already written.
WHOLE_KERNELS = "scons_mlir.whole_kernels"


def split_kernels(module: Module) -> None:
    written = [op for op in module.ops if op.symbol == WHOLE_KERNELS]
    module.ops = [op for op in module.ops if op not in written]
    kernels = {kernel.symbol: kernel for op in written for kernel in op.body.ops}
    declarations: dict[str, Op] = {}
    for function in module.functions():
        scheduled = lift_scheduled(function)
        splitter = _Splitter(function, kernels, declarations)
        calls = [call for block in host_blocks(function) for call in splitter.split(block).items()]
        for place, kernel, passed in scheduled:
            name = splitter.name(kernel, kernel.string(KIND) or "scheduled")
            calls.append((place, call_kernel(name, passed, declarations)))
        replace_ops(function, dict(calls))
    library, taken = LIBRARY, {op.symbol for op in module.ops}
    while library in taken:
        library += "_"
    module.ops += [*declarations.values(), Module.of(kernels.values(), library).root]


def keep_program(module: Module) -> None:
    module.ops.remove(kernel_library(module))


def keep_kernels(module: Module) -> None:
    blocks = kernel_library(module).blocks()
    kernels = sorted((op for block in blocks for op in block.ops), key=lambda op: op.symbol)
    module.root, module.resources = Module.of(kernels).root, ""


def kernel_library(module: Module) -> Op:
    for op in module.ops:
        if op.name == "builtin.module" and op.symbol.rstrip("_") == LIBRARY:
            return op
    raise UserError(f"the input has no `module @{LIBRARY}`. This stage must follow 'split'.")


class _Splitter:
    def __init__(self, function: Op, kernels: dict[str, Op], declarations: dict[str, Op]) -> None:
        self.arguments = set(function.body.arguments)
        self.users = users_in(function)
        self.kernels = kernels
        self.declarations = declarations
        #: A kernel's name, and which of a group's captured values its call passes.
        self.lifted: dict[Hashable, tuple[str, list[int]]] = {}

    def split(self, block: Block) -> dict[Op, list[Op]]:
        calls: dict[Op, list[Op]] = {}
        touching = (op for op in block.ops if _touches_data(op))
        for _, neighbours in itertools.groupby(touching, lambda op: op.attributes.get(KERNEL, op)):
            ops = [op for op in neighbours if op.name in (Generic.NAME, "memref.copy")]
            for group in self._safe_groups(ops):
                calls |= {op: [] for op in group}
                calls[group[-1]] = self._call(group)
        return calls

    def _safe_groups(self, ops: list[Op]) -> list[list[Op]]:
        """Bufferization assumed that each op ends before the next starts. In a kernel none does."""
        reduction = next((op for op in ops if Generic.of(op) and Generic(op).reductions), None)
        if not reduction:
            return [[op] for op in ops]
        position = ops.index(reduction)
        start, finish = ops[:position], ops[position + 1 :]
        accumulator = reduction.operands[-1]
        if start and start[0].operands[-1] is not accumulator:
            return [[op] for op in ops]
        if finish and not self._can_finish(ops[:-1], finish[0]):
            return [ops[:-1], finish]
        return [ops]

    def _can_finish(self, earlier: list[Op], finish: Op) -> bool:
        accumulator = earlier[-1].operands[-1]
        written, users = finish.operands[-1], self.users[accumulator]
        read = [value for op in earlier for value in op.captures() if value.is_memref]
        return (
            len(earlier) > 1
            and accumulator.made_by("memref.alloc") is not None
            and all(op in (*earlier, finish) or op.name == "memref.dim" for op in users)
            and Generic(finish).inputs.count(accumulator) == 1
            and not any(self._may_alias(written, value) for value in read)
        )

    def _may_alias(self, first: Value, second: Value) -> bool:
        roots = underlying(first), underlying(second)
        own = ("memref.alloc", "memref.get_global")
        known = (root in self.arguments or root.made_by(*own) for root in roots)
        return roots[0] is roots[1] or not all(known)

    def _likeness(self, ops: list[Op]) -> tuple[Hashable, list[Value]]:
        """All that `lift` looks at, so that it runs once however many layers repeat a group."""
        captured = list(dict.fromkeys(value for op in ops for value in op.captures()))
        numbers = defaultdict(
            itertools.count(len(captured)).__next__, zip(captured, itertools.count())
        )
        parts: list[Hashable] = [self._outside(value, ops[-1]) for value in captured]
        for op in ops:
            for inner in op.flattened():
                defined = inner.defined
                parts += (
                    (inner.name, *inner.properties.items()),
                    tuple(inner.attributes.items()) if inner is not op else (),
                    tuple(map(numbers.__getitem__, inner.operands + defined)),
                    tuple([value.type for value in defined]),
                )
        return tuple(parts), captured

    def _outside(self, value: Value, last: Op) -> Hashable:
        if not value.is_memref:
            constant = value.made_by("arith.constant")
            return value.type, constant and constant.properties["value"]
        shaped = value.shaped
        overlaps = tuple(self._may_alias(written, value) for written in Generic(last).outputs)
        return shaped.sizes, shaped.element, shaped.layout, alignment(value, WIDEST_LOAD), overlaps

    def name(self, function: Op, description: str = "") -> str:
        text = write(function)
        if text not in self.kernels:
            name_by_text(function, description or Kernel.of(function).description)
            self.kernels[text] = function
        return self.kernels[text].symbol

    def _call(self, ops: list[Op]) -> list[Op]:
        ops = list(map(_as_generic, ops))
        likeness, captured = self._likeness(ops)
        if likeness not in self.lifted:
            function, passed = lift(ops, self._may_alias)
            self.lifted[likeness] = self.name(function), [captured.index(v) for v in passed]
        name, positions = self.lifted[likeness]
        return call_kernel(name, [captured[position] for position in positions], self.declarations)


def name_by_text(function: Op, description: str) -> None:
    function.symbol = f"{description}_{hashlib.sha256(write(function).encode()).hexdigest()[:8]}"


def call_kernel(name: str, passed: list[Value], declarations: dict[str, Op]) -> list[Op]:
    """The first call of a kernel declares it."""
    build = Builder()
    operands = [_forget_offset(build, value) for value in passed]
    if name not in declarations:
        declarations[name] = declaration(name, [value.type for value in operands])
    types = declarations[name].signature[0]
    build.call(name, *(_as_declared(build, *pair) for pair in zip(operands, types, strict=True)))
    return build.ops


def _as_generic(op: Op) -> Op:
    return linalg.copy(op.operands[0], op.operands[1]) if op.name == "memref.copy" else op


def _touches_data(op: Op) -> bool:
    if op.name in (*VIEWS, "memref.dim"):
        return False
    return bool(op.regions) or op.name == PIECE or any(value.is_memref for value in op.operands)


def _as_declared(build: Builder, value: Value, type: str) -> Value:
    """Buffers of different shapes share a kernel if its merged loops walk them alike."""
    if value.type == type:
        return value
    shaped = value.shaped
    base, offset, *extents = build.strided_metadata(value)
    known = shaped.sizes + shaped.strides
    open_extents = [extent for extent, n in zip(extents, known, strict=True) if n is None]
    return build.reinterpret(base, Shaped.of(type), [offset, *open_extents])


def _forget_offset(build: Builder, value: Value) -> Value:
    """The offset is no part of a kernel, so slices of one large buffer share their kernels."""
    if not value.is_memref:
        return value
    return build.cast("memref.cast", value, _at_any_offset(value.type))


@functools.lru_cache(maxsize=4096)
def _at_any_offset(type: str) -> str:
    return replace(Shaped.of(type), offset=None).memref
