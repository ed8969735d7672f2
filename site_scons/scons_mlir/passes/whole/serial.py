"""Code that reads and writes single elements, as one kernel on one thread.

On the host, each element would cost a transfer. The kernel's body is a function on memrefs, which
returns the number of the first assert that failed.
"""

import functools
from collections.abc import Mapping, Sequence

from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.analysis.whole import Whole
from scons_mlir.ir import Block, Body, Builder, Module, Number, Op, Value, linalg, tensors, users_in
from scons_mlir.ir.arith import DIVISIONS
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.types import as_memref, is_float, is_signless
from scons_mlir.passes.check_kernels import NO_FAULT
from scons_mlir.passes.divisions import guard_division
from scons_mlir.passes.whole.kind import Calls, Kind
from scons_mlir.passes.whole.lines import inline

_ACCESSES = frozenset(["tensor.extract", "tensor.insert", "tensor.from_elements"])
_LOOPS = ("scf.for", "scf.while")
_ON_TENSORS = (*_ACCESSES, *_LOOPS, "tensor.dim", "scf.if", "scf.yield", "scf.condition")
_ON_SCALARS = ("arith.", "math.", "cf.assert")
#: The transfers that a kernel must save, and the most ops that it takes: each may add a parameter.
_FEWEST_SAVED, _LONGEST = 4, 96


def keep_elements_on_device(module: Module) -> None:
    for function in filter(_may_gain, module.functions()):
        as_inserts = functools.partial(_as_inserts, users_in(function))
        rewrite_ops(function, as_inserts, "tensor.from_elements", within=open_blocks)
        gatherer = _Gatherer(Calls(module), function)
        for block in open_blocks(function):
            if block not in gatherer.moved:
                gatherer.gather(block)
        function.substitute(gatherer.replaced)


def _may_gain(function: Op) -> bool:
    """Most models read no element or only a few, such as a position."""
    found = [
        (op, block) for block in open_blocks(function) for op in block.ops if op.name in _ACCESSES
    ]
    count = sum(len(op.operands) if op.name == "tensor.from_elements" else 1 for op, _ in found)
    return count >= _FEWEST_SAVED or any(block is not function.body for _, block in found)


def _as_inserts(users: Mapping[Value, Sequence[Op]], build: Builder, op: Op) -> Value | None:
    """The sizes of a reshape stay, for the host to read."""
    if len(op.operands) < _FEWEST_SAVED or any(
        u.name == "tensor.reshape" for u in users[op.result]
    ):
        return None
    tensor, sizes = build.empty(op.result.type, []), build.sizes(op.result)
    for number, element in enumerate(op.operands):
        at = build.number(number).digits(sizes)
        tensor = build.make("tensor.insert", tensor.type, element, tensor, *at)
    return tensor


class _Gatherer:
    def __init__(self, calls: Calls, function: Op) -> None:
        self.calls, self.users = calls, users_in(function)
        self.replaced: dict[Value, Value] = {}
        #: The blocks that kernels have taken.
        self.moved: set[Block] = set()

    def gather(self, block: Block) -> None:
        """A run has accesses and what follows from them. It ends where another op needs it."""
        build, run, made = Builder(), list[Op](), set[Value]()
        for op in block.ops:
            follows = bool(made) and not made.isdisjoint(op.captures())
            is_last = op is block.ops[-1]
            joins = not is_last and _is_plain(op) and (follows or bool(op.named(*_ACCESSES)))
            if is_last or (len(run) == _LONGEST if joins else follows):
                self._place(build, run)
                run, made = [], set()
            (run if joins else build.ops).append(op)
            made.update(op.results if joins else ())
        block.ops = build.ops

    def _place(self, build: Builder, run: list[Op]) -> None:
        inside = {inner for op in run for inner in op.walk()}
        results = [v for op in run for v in op.results if not inside.issuperset(self.users[v])]
        saved = sum(op.name in _ACCESSES for op in inside) - sum(not v.is_tensor for v in results)
        loops = (inner for op in run for inner in op.named(*_LOOPS))
        if saved >= _FEWEST_SAVED or any(loop.named(*_ACCESSES) for loop in loops):
            try:
                new = _Kernel(run, results).call(self.calls.at(build))
            except _NotInPlace:
                pass
            else:
                self.replaced.update(zip(results, new, strict=True))
                self.moved.update(block for op in inside for block in op.blocks())
                return
        build.ops += run


def _is_plain(root: Op) -> bool:
    for op in root.walk():
        on_tensors = op.name in _ON_TENSORS and op.name != "tensor.from_elements"
        if not on_tensors and not op.name.startswith(_ON_SCALARS):
            return False
        for value in op.values:
            element = value.element if on_tensors and value.is_tensor else value.type
            if not (is_signless(element) or element == "index" or is_float(element)):
                return False
    return True


class _NotInPlace(Exception):
    """Some tensor is used after it has been written to, so one buffer cannot hold both."""


class _Kernel:
    """Rewrites a copy of the ops, so that each tensor that they write to is one buffer."""

    def __init__(self, run: list[Op], results: list[Value]) -> None:
        holder = Op("", regions=[[Block([], [*run, Op("", results)])]]).clone()
        rewrite_ops(holder, guard_division, *DIVISIONS)
        self.outside = set(holder.captures())
        self.body = Body()
        self.fault = self.body.allocate("memref<i32>", "memref.alloca")
        self.body.store(self.body.constant(NO_FAULT, "i32"), self.fault)
        self.messages = list(dict.fromkeys(op.string("msg") for op in holder.named("cf.assert")))
        #: By the value outside, the parameter that stands for it.
        self.inputs: dict[Value, Value] = {}
        #: By a parameter, the tensor that it starts as.
        self.starts: dict[Value, Value] = {}
        #: For each tensor that a buffer now holds: that buffer, and the loops around its making.
        self.held: dict[Value, tuple[Value, int]] = {}
        #: The buffers of those that have been overwritten, which still have their sizes.
        self.former: dict[Value, Value] = {}
        *ops, end = holder.body.ops
        self.body.ops += self._lowered(ops, 0, is_top=True)
        #: For each result, the parameter that ends up holding it.
        self.results = [
            self._take(v, 0) if v.is_tensor else Value(f"memref<{v.type}>") for v in end.operands
        ]
        for value, buffer in zip(end.operands, self.results, strict=True):
            if not value.is_tensor:
                self.body.store(value, buffer)

    def call(self, calls: Calls) -> list[Value]:
        body, build = self.body, calls.build
        body.yielding(body.load(self.fault), by="func.return")
        holder, constants = Op("", regions=[[body.block]]), Builder()
        scalars: dict[Value, Value] = {}
        for value in (v for v in holder.captures() if v in self.outside):
            if constant := value.made_by("arith.constant"):
                constants.add(constant.clone(scalars))
            else:
                scalars[value] = self.inputs[value] = Value(value.type)
        holder.substitute(scalars)
        body.ops[:0] = constants.ops
        cells = {
            v: tensors.empty(build, [], v.element) for v in self.results if v not in self.starts
        }
        outputs = self.starts | cells
        body.arguments += [*self.inputs.values(), *outputs]
        function = calls.define(body.function(""), "elements")
        flag = [tensors.empty(build, [], "i32")] if self.messages else []
        made = calls.call(SERIAL, [*self.inputs], [*outputs.values(), *flag], function)
        if flag:
            self._report(build, made[-1])
        new = dict(zip(outputs, made, strict=False))
        return [build.load(new[v]) if v in cells else new[v] for v in self.results]

    def _report(self, build: Builder, code: Value) -> None:
        """As the asserts of a linalg op, for which the host need not wait."""
        check = Body("i32", "i32")
        for number, message in enumerate(self.messages):
            check.require(check.compare("ne", check.arguments[0], number), message)
        build.add(linalg.generic([code], code, check.yielding(check.arguments[0])))

    def _lowered(self, ops: list[Op], loops: int, *, is_top: bool = False) -> list[Op]:
        build = Builder()
        for op in ops:
            if op.name == "cf.assert":
                number = build.constant(self.messages.index(op.string("msg")), "i32")
                with build.only_if(self._is_sound(build) & ~build.number(op.operands[0])):
                    build.store(number, self.fault)
            elif op.name == "tensor.insert":
                element, tensor, *indices = op.operands
                buffer = self._take(tensor, loops, may_start=is_top)
                self.held[op.result] = buffer, loops
                with build.only_if(self._is_sound(build)):
                    build.store(element, buffer, *indices)
            elif op.name == "tensor.extract":
                read, skip = Body(), Body()
                element = read.load(self._buffer(op.operands[0]), *op.operands[1:])
                branches = (read, element), (skip, skip.constant(0, element.type))
                regions = [[body.yielding(value, by="scf.yield")] for body, value in branches]
                build.add(Op("scf.if", [self._is_sound(build).value], op.results, regions=regions))
            elif op.name == "tensor.dim":
                tensor, axis = op.operands
                buffer = self.former.get(tensor) or self._buffer(tensor)
                build.add(Op("memref.dim", [buffer, axis], op.results))
            else:
                if op.regions:
                    self._lower_regions(op, loops, is_top)
                build.add(op)
        return build.ops

    def _lower_regions(self, op: Op, loops: int, is_top: bool) -> None:
        """A loop or a branch must hand on the same buffers on every way through it."""
        given = [self._take(v, loops, may_start=is_top) for v in op.operands if v.is_tensor]
        inner, before = loops + (op.name in _LOOPS), self.held
        kept, handed = set(before), list[list[Value]]()
        for block in op.blocks():
            self.held = dict(before)
            received = [value for value in block.arguments if value.is_tensor]
            for value, buffer in zip(received, handed[-1] if handed else given, strict=False):
                self.held[value] = buffer, inner
            *ops, end = block.ops
            build = Builder(self._lowered(ops, inner))
            handed.append([self._take(v, inner) for v in end.operands if v.is_tensor])
            kept &= self.held.keys()
            if end.name == "scf.condition":  # after a fault it might never end
                end.operands[0] = (self._is_sound(build) & end.operands[0]).value
            end.operands, block.arguments = _scalars(end.operands), _scalars(block.arguments)
            block.ops = [*build.ops, end]
        if handed[-1] != (given if op.name in _LOOPS else handed[0]):
            raise _NotInPlace
        self.held = {value: before[value] for value in kept}
        results = (value for value in op.results if value.is_tensor)
        self.held.update((v, (buffer, loops)) for v, buffer in zip(results, handed[0], strict=True))
        op.operands, op.results = _scalars(op.operands), _scalars(op.results)

    def _is_sound(self, build: Builder) -> Number:
        return build.number(build.load(self.fault)).equals(NO_FAULT)

    def _buffer(self, tensor: Value) -> Value:
        if tensor in self.outside:
            return self.inputs.setdefault(tensor, Value(as_memref(tensor.type)))
        if tensor not in self.held:
            raise _NotInPlace
        return self.held[tensor][0]

    def _take(self, tensor: Value, loops: int, *, may_start: bool = False) -> Value:
        """Its buffer, which no longer holds it afterwards."""
        if may_start and tensor in self.outside:
            self.starts[buffer := Value(as_memref(tensor.type))] = tensor
            return buffer
        if tensor not in self.held or self.held[tensor][1] != loops:
            raise _NotInPlace
        return self.former.setdefault(tensor, self.held.pop(tensor)[0])


def _scalars(values: list[Value]) -> list[Value]:
    return [value for value in values if not value.is_tensor]


def _run(build: Builder, serial: Whole) -> None:
    """The last output is for the fault's number, if the body has no parameter for it."""
    assert serial.body
    operands, count = [*serial.inputs, *serial.outputs], len(serial.body.body.arguments)
    code = inline(build, serial.body, *operands[:count])
    for flag in operands[count:]:
        build.store(code, flag)


SERIAL = Kind("serial", _run, updates=True)
KINDS = [SERIAL]
