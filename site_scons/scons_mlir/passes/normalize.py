"""Rewrites the ops that later passes do not know, where upstream has no pattern for it."""

from collections.abc import Callable

from scons_mlir.analysis.whole import KIND
from scons_mlir.errors import UserError
from scons_mlir.ir import Block, Body, Builder, Module, Op, Shaped, Value, linalg, tensors
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.attributes import kind, mixed_lists
from scons_mlir.ir.rewriting import host_blocks, rewrite_ops
from scons_mlir.ir.types import bit_width, filled_in, signless
from scons_mlir.passes.indexed import lower_gather, lower_scatter
from scons_mlir.passes.whole.kind import Calls

_CAST = "builtin.unrealized_conversion_cast"


def normalize_ops(module: Module) -> None:
    if not module.functions():
        raise UserError("the model has no public function. Remove `private` from its entry.")
    _inline_globals(module)
    if module.root.named("tensor.bitcast"):
        rewrite_ops(module.root, _look_up_bytes, "tensor.extract")
    calls = Calls(module)

    def normalize(build: Builder, op: Op) -> Value | list[Value] | None:
        if op.name == "tensor.scatter":
            return lower_scatter(calls.at(build), op)
        is_on_tensors = all(value.is_tensor for value in op.results)
        return _LOWERINGS[op.name](build, op) if is_on_tensors else None

    rewrite_ops(module.root, normalize, "tensor.scatter", *_LOWERINGS, within=host_blocks)


def refuse_calls(module: Module) -> None:
    """After inlining. From here on, every call is to a kernel, or to what will be one."""
    whole = {op.symbol for op in module.ops if KIND in op.attributes}
    for op in (op for op in module.root.named("func.call") if op.callee not in whole):
        raise UserError(
            f"the call to {op.properties['callee']} cannot be inlined: the function is "
            "recursive or has no body. Define it in the file, without recursion."
        )


def _inline_globals(module: Module) -> None:
    values = {op.symbol: op for op in module.ops if op.name == "ml_program.global"}
    for op in module.walk() if values else ():
        if op.name in ("ml_program.global_load", "ml_program.global_load_const"):
            name = op.string("global")
            value = values[name].properties.get("value") or ""
            if not value or kind(value) == "ml_program.extern":
                raise UserError(f"'{op.name}' reads @{name}, which has no value in the file")
            op.name, op.properties = "arith.constant", {"value": value}
        elif op.name.startswith("ml_program.global_store"):
            raise UserError(
                f"'{op.name}' is not supported. Pass what changes between calls as an argument "
                "with the attribute scons_mlir.state."
            )
    module.ops = [op for op in module.ops if op.name != "ml_program.global"]


def _splat(build: Builder, op: Op) -> Value:
    destination = build.empty(op.result.type, op.operands[1:])
    return build.add(linalg.fill(op.operands[0], destination)).result


def _map(build: Builder, op: Op) -> list[Value]:
    *inputs, destination = op.operands
    if len(op.body.arguments) == len(inputs):  # MLIR 22 has that argument already
        op.body.arguments.append(Value(destination.element))
    return build.add(linalg.generic(inputs, destination, op.body)).results


def _generate(build: Builder, op: Op) -> Value:
    return _computed(build, op.body, build.empty(op.result.type, op.operands))


def _computed(build: Builder, element: Block, destination: Value) -> Value:
    """Each element from its indices, which are the block's arguments."""
    body = Body(destination.element)
    indices = {index: body.loop_index(loop) for loop, index in enumerate(element.arguments)}
    body.ops += element.ops[:-1]
    generic = build.add(linalg.generic([], destination, body.yielding(*element.ops[-1].operands)))
    generic.substitute(indices)
    return generic.result


def _pad(build: Builder, op: Op) -> Value | None:
    """Upstream also computes the padding where the source goes, and an index may be bad there."""
    if not op.named("tensor.extract", "cf.assert", *DIVISIONS):
        return None
    source, element = op.operands[0], op.result.element
    lows, highs = mixed_lists(op, "low", "high")
    sizes, test = build.sizes(source), Body(*op.body.arguments)
    inside = test.constant("true", "i1")
    for index, low, size in zip(op.body.arguments, lows, sizes, strict=True):
        inside = test.binary("andi", inside, (test.number(index) - low).below(size).value)
    unused = test.constant(0, element)
    padding = [*op.body.ops[:-1], Op("scf.yield", op.body.ops[-1].operands)]
    branches = [[Block([], [Op("scf.yield", [unused])])], [Block([], padding)]]
    chosen = test.add(Op("scf.if", [inside], [Value(element)], regions=branches))
    block = test.yielding(chosen.result, by="tensor.yield")
    whole = [(build.number(a) + b + c).held for a, b, c in zip(lows, sizes, highs, strict=True)]
    around = _computed(build, block, tensors.empty(build, whole, element))
    bounds = [(low, size, 1) for low, size in zip(lows, sizes, strict=True)]
    padded = tensors.insert_slice(build, source, around, bounds)
    return build.cast("tensor.cast", padded, op.result.type)


def _poison(build: Builder, op: Op) -> Value:
    """What lift-cf-to-scf passes along the paths that do not use a value."""
    open_sizes = [build.constant(0) for n in op.result.shaped.sizes if n is None]
    return build.empty(op.result.type, open_sizes)


def _bitcast(build: Builder, op: Op) -> Value:
    source, new = op.operands[0], op.result.shaped
    old = source.element if source.is_tensor else None
    if len(op.operands) > 1 or not old or bit_width(old) != bit_width(new.element):
        raise UserError(f"'{op.name}' from {source.type} to {new.tensor} has no meaning")
    body = Body(old, new.element)
    bits = body.cast(_CAST, body.arguments[0], signless(old))
    bits = body.cast("arith.bitcast", bits, signless(new.element))
    destination = tensors.empty_like(build, source, Shaped(source.shaped.sizes, new.element).tensor)
    cast = linalg.generic([source], destination, body.yielding(body.cast(_CAST, bits, new.element)))
    return build.cast("tensor.cast", build.add(cast).result, new.tensor)


def _look_up_bytes(build: Builder, extract: Op) -> Value | None:
    """Or each call would first copy a whole table of unsigned bytes, to drop their sign."""
    cast = extract.operands[0].made_by("tensor.bitcast")
    if not cast or (cast.operands[0].element, cast.result.element) != ("ui8", "i8"):
        return None
    return build.cast(_CAST, build.load(cast.operands[0], *extract.operands[1:]), "i8")


def _reshape(build: Builder, op: Op) -> Value:
    """memref.reshape would read its shape through a device address."""
    source, shape = op.operands
    old, new = source.shaped, op.result.shaped
    if old.rank == 0:
        source = tensors.expand(build, source, [], [1])
    elif old.rank > 1:
        source = tensors.collapse(build, source, [list(range(old.rank))])
    axes = [list(range(new.rank))]
    source = build.cast("tensor.cast", source, new.collapsed(axes).tensor)
    given = [build.as_index(build.load(shape, n)) for n in axes[0] if new.sizes[n] is None]
    if new.rank < 2:
        return source if new.rank else tensors.collapse(build, source, [])
    expanded = tensors.expand(build, source, axes, filled_in(new.sizes, given))
    return build.cast("tensor.cast", expanded, new.tensor)


_LOWERINGS: dict[str, Callable[[Builder, Op], Value | list[Value] | None]] = {
    "linalg.map": _map,
    "tensor.bitcast": _bitcast,
    "tensor.gather": lower_gather,
    "tensor.generate": _generate,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
    "tensor.splat": _splat,
    "ub.poison": _poison,
    _CAST: _bitcast,
}
