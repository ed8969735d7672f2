"""Takes the calls that `analysis.whole` describes through the stages. Each kind has a file here."""

from collections.abc import Sequence
from dataclasses import dataclass

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.whole import BODY, KIND, Whole, operands_of, options_of
from scons_mlir.errors import UserError, suggestion
from scons_mlir.ir import Body, Builder, Module, Op, Value
from scons_mlir.ir.rewriting import host_blocks, replace_ops, rewrite_ops
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.ir.types import is_memref
from scons_mlir.passes.split import WHOLE_KERNELS, call_kernel
from scons_mlir.passes.whole import scan, scatter, serial, sort
from scons_mlir.passes.whole.kernel import at_any_strides, likeness, make_kernel, narrowest_view
from scons_mlir.passes.whole.kind import Calls, Kind, Threads

KINDS = {kind.name: kind for kind in (*scan.KINDS, *scatter.KINDS, *serial.KINDS, *sort.KINDS)}


def drop_plain_bodies(module: Module) -> None:
    """No pass can then look into the calls. One that a script has bufferized is inlined."""
    for function in _marked(module).values():
        function.properties.pop("no_inline", None)
        if any(map(is_memref, function.signature[0])):
            function.attributes.clear()
        else:
            _kind(function)  # a wrong name is reported while the file is still the user's own
            function.regions = [[]]


@dataclass(frozen=True)
class Divide:
    """Replaces each call whose kind can be divided. A back end may do it before 'group' does."""

    threads: Threads

    def __call__(self, module: Module) -> None:
        marked = _marked(module)
        if not any(_kind(function).divide for function in marked.values()):
            return
        calls = Calls(module)

        def divide(build: Builder, call: Op) -> Sequence[Value] | None:
            function = marked.get(call.callee)
            if not function or not (rule := _kind(function).divide):
                return None
            body = calls.functions.get(function.string(BODY))
            whole = Whole(*operands_of(call), options_of(function), body)
            return rule(calls.at(build), whole, self.threads)

        rewrite_ops(module.root, divide, "func.call", within=host_blocks)
        called = {call.callee for call in module.root.named("func.call")}
        module.ops = [op for op in module.ops if KIND not in op.attributes or op.symbol in called]


def drop_unused_calls(module: Module) -> None:
    """Such as those that 'hoist' has copied into a setup. To upstream, a call has side effects."""
    if not _marked(module):
        return
    used: set[Value] = set()

    def keeps(op: Op) -> bool:
        is_pure = op.name in ("func.call", Generic.NAME) or op.name.startswith("tensor.")
        if is_pure and op.results and used.isdisjoint(op.results) and not op.named("cf.assert"):
            return False
        for block in () if is_pure else op.blocks():
            block.ops = [inner for inner in block.ops[::-1] if keeps(inner)][::-1]
        used.update(op.captures() if is_pure else op.operands)
        return True

    for function in module.functions():
        if len(function.regions[0]) == 1:
            keeps(function)


def describe_accesses(module: Module) -> None:
    """Gives each marked function a body and attributes that tell bufferization what it touches."""
    for function in _marked(module).values():
        taken, returned = function.signature
        body, count = Body(*taken), len(taken) - len(returned)
        body.yielding(*body.arguments[count:], by="func.return")
        written = quote("read-write" if _kind(function).updates else "write")
        given = [*map(_read, body.arguments[:count])]
        given += [{"bufferization.access": written} for _ in returned]
        made = body.function(function.symbol, given)
        function.regions, function.properties = made.regions, function.properties | made.properties


def _read(input: Value) -> Attributes:
    """With any strides, so that no slice is copied for it."""
    if not input.is_tensor:
        return {}
    layout = at_any_strides(input.shaped.rank)
    return {"bufferization.access": quote("read"), "bufferization.buffer_layout": layout}


def write_whole_kernels(module: Module) -> None:
    """After bufferization. `split_kernels` takes the kernels from the module that this adds."""
    if not (marked := _marked(module)):
        return
    others = {op.symbol: op for op in module.functions() if op.symbol not in marked}
    kernels: dict[str, Op] = {}
    made: dict[tuple[object, ...], str] = {}
    declarations: dict[str, Op] = {}
    for entry in others.values():
        calls = [call for call in entry.named("func.call") if call.callee in marked]
        written: dict[Value, Value] = {}
        for call in calls:
            pairs = zip(call.results, operands_of(call)[1], strict=True)
            written.update({result: written.get(buffer, buffer) for result, buffer in pairs})
        entry.substitute(written)
        new = {}
        for call in calls:
            build, function = Builder(), marked[call.callee]
            passed = [narrowest_view(build, value) for value in call.operands]
            if (key := (function, *map(likeness, passed))) not in made:
                body = others.get(function.string(BODY))
                kernel = make_kernel(_kind(function), function, body, passed)
                made[key] = kernels.setdefault(kernel.symbol, kernel).symbol
            new[call] = [*build.ops, *call_kernel(made[key], passed, declarations)]
        replace_ops(entry, new)
    kept = [op for op in module.ops if op.symbol not in marked and not _is_private_function(op)]
    module.ops = [*kept, *declarations.values(), Module.of(kernels.values(), WHOLE_KERNELS).root]


def _is_private_function(op: Op) -> bool:
    """All but the bodies of kinds have been inlined."""
    return op.name == "func.func" and op.string("sym_visibility") == "private"


def _marked(module: Module) -> dict[str, Op]:
    return {op.symbol: op for op in module.ops if KIND in op.attributes}


def _kind(function: Op) -> Kind:
    if (name := function.string(KIND)) not in KINDS:
        raise UserError(
            f"@{function.symbol} has the unknown {KIND} '{name}'. {suggestion(name, list(KINDS))}"
        )
    return KINDS[name]
