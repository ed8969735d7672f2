"""Keeps bufferization's time linear.

For each use of a tensor, its analysis visits all uses of all tensors that may share the buffer. It
does not look through bufferization.to_tensor, so a crowded buffer is opened as many tensors.
"""

from collections import defaultdict
from collections.abc import Iterable

from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import STATE, described_arguments, is_public
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, Value, tensors, users_in
from scons_mlir.ir.rewriting import replace_ops

#: Uses of one tensor, or ops that write one after another to one buffer.
_CROWD = 64
#: The writes that a cut chain has in each piece, whose cost grows with the cube of that.
_PIECE = 8
_MOST_VIEWS = 8


def reopen_crowded_buffers(module: Module) -> None:
    for function in module.functions():
        _Reopener(function).run()


class _Reopener:
    def __init__(self, function: Op) -> None:
        self.function = function
        self.users = {
            value: [op for op in users if op.name != "tensor.dim"]
            for value, users in users_in(function).items()
            if value.is_tensor
        }
        self.blocks = dict.fromkeys(open_blocks(function))
        self.home = {op: block for block in self.blocks for op in block.ops}
        described = described_arguments(function) if is_public(function) else {}
        self.read_only = {value for value, given in described.items() if STATE not in given}
        #: For each tensor that has a buffer to itself: the tensor.empty, and the writes since.
        self.origins: dict[Value, tuple[Op, int]] = {}
        self.allocated: dict[Op, Value] = {}
        #: The tensors that each user opens anew, with their buffers unless they are views.
        self.shared: dict[Value, Value | None] = {}
        self.before = defaultdict[Op, Builder](Builder)
        self.after = defaultdict[Op, Builder](Builder)

    def run(self) -> None:
        for op in self.home:
            self._trace(op)
        lengths = dict(self.origins.values())
        for value, (empty, writes) in self.origins.items():
            if lengths[empty] > _CROWD and 0 < writes < lengths[empty] and not writes % _PIECE:
                self._hand_on(value, self._store(value))
        for value, users in self.users.items() if self.blocks else ():
            if len(users) > _CROWD:
                self._share(value)
        for op in self.home if self.shared else ():
            self._give_own_tensors(op)
        new = {
            op: [*self.before[op].ops, op, *self.after[op].ops] for op in self.before | self.after
        }
        replace_ops(self.function, new)

    def _trace(self, op: Op) -> None:
        """Follows a new buffer through the ops that write to it in turn."""
        if op.name == "tensor.empty" and not op.result.shaped.space:
            self.origins[op.result] = op, 0
        for old, new in _writes(op):
            if old in self.origins and len(self.users[old]) == 1:
                empty, writes = self.origins[old]
                if self.home[empty] is self.home[op]:
                    self.origins[new] = empty, writes + 1

    def _share(self, value: Value) -> None:
        views: list[Value] = []
        while len(views) < _MOST_VIEWS and (op := value.made_by(*tensors.VIEWS)):
            views.append(value)
            value = op.operands[0]
        opened = value.made_by("bufferization.to_tensor")
        is_strided = any(view.made_by("tensor.extract_slice") for view in views[1:])
        is_strided |= bool(opened and opened.operands[0].shaped.layout)
        if is_strided and any(view.made_by("tensor.collapse_shape") for view in views):
            return  # each user might get a copy
        if buffer := self.shared.get(value) or self._final_buffer(value, opened):
            self.shared |= {value: buffer} | dict.fromkeys(views)

    def _final_buffer(self, value: Value, opened: Op | None) -> Value | None:
        """None unless it is sure that only this tensor's users could still write to it."""
        if opened:
            is_writable = "writable" in (opened.syntax or opened.properties)
            return None if is_writable else opened.operands[0]
        if value in self.read_only:
            return self.before[self.function.body.ops[0]].to_buffer(value)
        return self._store(value) if value in self.origins and self.origins[value][1] else None

    def _store(self, value: Value) -> Value:
        """The ops that make it then write to the buffer that this names, so nothing is copied."""
        empty = self.origins[value][0]
        if empty not in self.allocated:
            buffer = self.after[empty].allocate(value.shaped.memref, sizes=empty.operands)
            self.allocated[empty] = buffer
            self._hand_on(empty.result, buffer)
        self._behind(value).materialize(value, self.allocated[empty])
        return self.allocated[empty]

    def _hand_on(self, value: Value, buffer: Value) -> None:
        (writer,) = self.users[value]
        writer.substitute({value: self._behind(value).to_tensor(buffer, "restrict writable")})

    def _behind(self, value: Value) -> Builder:
        assert value.producer
        return self.after[value.producer]

    def _give_own_tensors(self, op: Op) -> None:
        if op.name in tensors.VIEWS and op.result in self.shared:
            return  # it is now dead
        is_closed = any(block not in self.blocks for block in op.blocks())
        used = op.captures() if is_closed else dict.fromkeys(op.operands)
        own = {value: self._open(self.before[op], value) for value in used if value in self.shared}
        if is_closed:
            op.substitute(own)
        else:
            op.operands = [own.get(value, value) for value in op.operands]

    def _open(self, build: Builder, value: Value) -> Value:
        if buffer := self.shared[value]:
            return build.to_tensor(buffer)
        assert value.producer
        view = value.producer.clone()
        view.operands[0] = self._open(build, view.operands[0])
        return build.add(view).result


def _writes(op: Op) -> Iterable[tuple[Value, Value]]:
    """Each destination, with the result that takes its place."""
    if op.name in ("tensor.insert", "tensor.insert_slice"):
        return [(op.operands[1], op.result)]
    return zip(op.operands[::-1], op.results[::-1], strict=False) if Generic.of(op) else ()
