"""Replaces the ops that the reader has kept. On the way it inlines calls and drops signs."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from scons_mlir import ir
from scons_mlir.analysis.generic import Generic
from scons_mlir.errors import UserError
from scons_mlir.frontends.stablehlo import sizes
from scons_mlir.frontends.stablehlo.operators import PATTERNS
from scons_mlir.frontends.stablehlo.view import KEPT, Operator
from scons_mlir.ir import Block, Body, Builder, Module, Op, Shaped, Value, attributes, linalg
from scons_mlir.ir.syntax import STRING, Attributes, items, read_dictionary, unquote
from scons_mlir.ir.syntax import write_dictionary as write
from scons_mlir.ir.types import is_float, is_tensor, signless
from scons_mlir.job import Job
from scons_mlir.passes.whole.kind import Calls

#: What stands for a constant that an export has taken out.
_WEIGHT = f"{KEPT}weight"
#: The first argument of an export for several platforms. The first platform's code is taken.
_PLATFORM = '"_platform_index"'
_BOOLEANS = re.compile(r'dense<"0x(\w++)"> : (tensor<[\dx]*xi1>)')


def lower(text: str) -> Module:
    """From what the reader writes."""
    old = ir.parse(_BOOLEANS.sub(_as_bits, text))
    new = Module.of([])
    new.resources = old.resources
    lowerer = _Lowerer(old, Calls(new))
    given = (text or "" for op in old.walk() for text in (op.properties | op.attributes).values())
    symbols = (
        re.findall(rf"@(?:{STRING}|[\w.$-]+)", t) for t in given if t.startswith(("@", "[@"))
    )
    called = {unquote(symbol) for found in symbols for symbol in found}
    entries = [
        lowerer.entry(function)
        for function in old.functions()
        if function.string("sym_visibility") != "private" and function.symbol not in called
    ]
    new.ops = [*entries, *new.ops]
    return new


def finish(job: Job, module: Module) -> bytes:
    text = job.opt(module, ["canonicalize", "cse", "symbol-dce"], toolchain="new")
    module.discard()
    return text


def _as_bits(found: re.Match[str]) -> str:
    """jaxlib's MLIR gives each a byte."""
    octets = np.frombuffer(bytes.fromhex(found[1]), np.uint8)
    if len(octets) != Shaped.of(found[2]).static_elements:
        return found[0]
    return f'dense<"0x{np.packbits(octets != 0, bitorder="little").tobytes().hex()}"> : {found[2]}'


class _Lowerer:
    def __init__(self, module: Module, calls: Calls) -> None:
        self.calls = calls
        self.functions = {function.symbol: function for function in module.functions()}
        self._values: dict[Value, Value] = {}
        self._open_blocks: list[Block] = []
        self._on_scalars = False
        self._weights: dict[str, Value] = {}

    def entry(self, function: Op) -> Op:
        body, arguments, self._weights = Body(), [], {}
        described = [
            read_dictionary(each)[0] for each in items(function.properties.get("arg_attrs"))
        ]
        for position, old in enumerate(function.body.arguments):
            given = described[position] if described else {}
            if given.get("jax.global_constant") == _PLATFORM:
                arguments.append(sizes.from_elements(body, [body.constant(0, old.element)], ()))
            else:
                taken = body.parameter(old.type, _ours(given))
                arguments.append(body.cast("tensor.bitcast", taken, _signless(old.type)))
        results = self.inline(body, function.body, arguments)
        cast = functools.partial(body.cast, "tensor.bitcast")
        body.yielding(*map(cast, results, function.signature[1]), by="func.return")
        weights = {
            old: body.parameter(old.type, {"scons_mlir.weight": name})
            for name, old in self._weights.items()
        }
        entry = body.function(function.symbol)
        entry.substitute(weights)
        entry.attributes = _ours(function.attributes)
        returned = [
            _ours(read_dictionary(x)[0]) for x in items(function.properties.get("res_attrs"))
        ]
        if any(returned):
            entry.properties["res_attrs"] = f"[{', '.join(map(write, returned))}]"
        return entry

    def inline(
        self, build: Builder, block: Block, arguments: Sequence[Value], *, on_scalars: bool = False
    ) -> list[Value]:
        if block in self._open_blocks:
            raise UserError("a function calls itself. Write the recursion as a loop.")
        if block.ops[-1].successors:
            raise UserError("a function has several blocks. Use stablehlo.while or stablehlo.case.")
        self._open_blocks.append(block)
        outside, self._on_scalars = self._on_scalars, self._on_scalars or on_scalars
        self._values.update(zip(block.arguments, arguments, strict=True))
        for op in block.ops[:-1]:
            for old, new in zip(op.results, self._lower(build, op), strict=True):
                self._values[old] = build.cast("tensor.cast", new, _signless(old.type))
        self._on_scalars = outside
        self._open_blocks.pop()
        return [self._values[value] for value in block.ops[-1].operands]

    def _lower(self, build: Builder, op: Op) -> Sequence[Value]:
        operands = [self._values[value] for value in op.operands]
        if op.name == _WEIGHT:
            weight = self._weights.setdefault(op.attributes["name"] or "", Value(op.result.type))
            return [build.cast("tensor.bitcast", weight, _signless(weight.type))]
        if op.name.startswith(KEPT):
            operator = Operator(op, operands, self)
            if operator.name not in PATTERNS:
                raise operator.refusal()
            new = PATTERNS[operator.name](build, operator)
            return [new] if isinstance(new, Value) else new
        if op.name == "func.call":
            if op.callee not in self.functions:
                raise UserError(f"@{op.callee} is called, and has no body. Add it to the file.")
            return self.inline(build, self.functions[op.callee].body, operands)
        if op.name in ("builtin.unrealized_conversion_cast", "tensor.bitcast") and (
            operands[0].type == _signless(op.result.type)
        ):
            return operands
        if (
            op.name == "tensor.dim"
            and (axis := attributes.constant_integer(operands[1])) is not None
        ):
            return [build.index(sizes.sizes_of(build, operands[0])[axis])]
        if op.name == "tensor.extract" and len(operands) == 1:
            return sizes.elements_of(build, operands[0])
        if op.name == linalg.GENERIC:
            return self._generic(build, op.clone(self._values))
        return self._copy(build, op, operands)

    def _copy(self, build: Builder, op: Op, operands: list[Value]) -> list[Value]:
        def copy(block: Block) -> Block:
            body = Body(*(_signless(value.type) for value in block.arguments))
            yielded, end = self.inline(body, block, body.arguments), block.ops[-1]
            self._copy(body, end, yielded)
            return body.block

        results = [Value(_signless(value.type)) for value in op.results]
        regions = [list(map(copy, region)) for region in op.regions]
        new = Op(op.name, operands, results, dict(op.properties), dict(op.attributes), regions)
        return build.add(new).results

    def _generic(self, build: Builder, op: Op) -> list[Value]:
        """Integers that follow from sizes and counters stay on the host."""
        generic = Generic(op)
        known = [
            not v.is_tensor or (not v.shaped.rank and sizes.is_on_host(v)) for v in generic.inputs
        ]
        is_scalar = not op.results[0].shaped.rank and not any(
            v.shaped.rank for v in generic.inputs if v.is_tensor
        )
        is_integer = not any(is_float(value.element) for value in op.values)
        if is_scalar and (self._on_scalars or (all(known) and is_integer)):
            elements = (sizes.scalar_of(build, v) if v.is_tensor else v for v in generic.inputs)
            values = dict(zip(op.body.arguments, elements, strict=False))
            build.ops += [inner.clone(values) for inner in op.body.ops[:-1]]
            yielded = (values.get(value, value) for value in op.body.ops[-1].operands)
            return [sizes.from_elements(build, [value], ()) for value in yielded]
        for position, value in enumerate(generic.inputs):
            if known[position] and value.made_by("tensor.from_elements"):
                op.operands[position] = sizes.scalar_of(build, value)
        return build.add(op).results


def _signless(type: str) -> str:
    if not is_tensor(type):
        return type
    return Shaped(Shaped.of(type).sizes, signless(Shaped.of(type).element)).tensor


def _ours(given: Attributes) -> Attributes:
    """The others describe JAX's devices and trees."""
    return {name: text for name, text in given.items() if name.startswith("scons_mlir.")}
