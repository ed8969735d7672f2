"""Keeps bufferization's time linear.

For each use of a tensor, its analysis visits all uses of all tensors that may share the buffer. It
does not look through bufferization.to_tensor, so a crowded buffer is opened as many tensors.
"""

from collections import defaultdict

from scons_mlir.analysis.chains import Chain, chains_in
from scons_mlir.analysis.generic import Generic
from scons_mlir.analysis.host import STATE, described_arguments, is_public
from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Block, Builder, Module, Op, Value, tensors, users_in
from scons_mlir.ir.rewriting import replace_ops

#: Uses of one tensor, or ops that write one after another to one buffer.
_CROWD = 64
#: The writes that a cut chain has in each piece, whose cost grows with the cube of that.
_PIECE = 8
_MOST_VIEWS = 8
_OPEN = "bufferization.to_tensor"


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
        described = described_arguments(function) if is_public(function) else {}
        self.states = {value for value, given in described.items() if STATE in given}
        self.read_only = described.keys() - self.states
        #: The chains that have a new buffer to themselves, by their last results.
        self.finished: dict[Value, Chain] = {}
        self.buffers: dict[Chain, Value] = {}
        #: The tensors that each user opens anew, with their buffers unless they are views.
        self.shared: dict[Value, Value | None] = {}
        self.before = defaultdict[Op, Builder](Builder)
        self.after = defaultdict[Op, Builder](Builder)

    def run(self) -> None:
        for block in self.blocks:
            self._cut_chains(block)
        for value, users in self.users.items() if self.blocks else ():
            if len(users) > _CROWD:
                self._share(value)
        for block in self.blocks if self.shared else ():
            for op in block.ops:
                self._give_own_tensors(op)
        changed = self.before.keys() | self.after.keys()
        new = {op: [*self.before[op].ops, op, *self.after[op].ops] for op in changed}
        replace_ops(self.function, new)

    def _cut_chains(self, block: Block) -> None:
        made = set(block.ops)
        for chain in chains_in(block, self.users):
            start = chain.start
            is_new = chain.owns_start and start.made_by("tensor.empty") in made
            is_state = chain.owns_start and start in self.states and block is self.function.body
            if start.shaped.space or not (is_new or is_state or self._is_read_only(start)):
                continue
            if is_new:
                self.finished[chain.results[-1]] = chain
            if len(chain.results) > _CROWD:
                for value in chain.results[_PIECE - 1 : -1 : _PIECE]:
                    self._hand_on(value, self._store(value, chain))

    def _is_read_only(self, value: Value) -> bool:
        opened = value.made_by(_OPEN)
        if not opened:
            return value in self.read_only
        return "writable" not in (opened.syntax or opened.properties)

    def _share(self, value: Value) -> None:
        views: list[Value] = []
        while len(views) < _MOST_VIEWS and (op := value.made_by(*tensors.VIEWS)):
            views.append(value)
            value = op.operands[0]
        opened = value.made_by(_OPEN)
        is_strided = any(view.made_by("tensor.extract_slice") for view in views[1:])
        is_strided |= bool(opened and opened.operands[0].shaped.layout)
        if is_strided and any(view.made_by("tensor.collapse_shape") for view in views):
            return  # each user might get a copy
        if buffer := self.shared.get(value) or self._final_buffer(value):
            self.shared |= {value: buffer} | dict.fromkeys(views)

    def _final_buffer(self, value: Value) -> Value | None:
        """None unless it is sure that only this tensor's users could still write to it."""
        if empty := value.made_by("tensor.empty"):  # it may only give kernels their loops' sizes
            readers = map(Generic.of, self.users[value])
            is_read = all(reader and value not in reader.outputs for reader in readers)
            return self._allocate(empty) if is_read and not value.shaped.space else None
        if not self._is_read_only(value):
            return self._store(value, self.finished[value]) if value in self.finished else None
        return value.producer.operands[0] if value.producer else self._buffer_of_argument(value)

    def _buffer_of_argument(self, value: Value) -> Value:
        return self.before[self.function.body.ops[0]].to_buffer(value)

    def _store(self, value: Value, chain: Chain) -> Value:
        """It is already in that buffer, so nothing is copied."""
        if chain not in self.buffers:
            self.buffers[chain] = self._name_buffer(chain)
        self._behind(value).materialize(value, self.buffers[chain])
        return self.buffers[chain]

    def _name_buffer(self, chain: Chain) -> Value:
        start = chain.start
        if start in self.states:
            return self._buffer_of_argument(start)
        if empty := start.made_by("tensor.empty"):
            buffer = self._allocate(empty)
            self._hand_on(start, buffer)
            return buffer
        build = self.before[chain.first]  # bufferization would make this copy too
        buffer = build.allocate(start.shaped.memref, sizes=build.open_sizes(start))
        build.materialize(start, buffer)
        chain.first.operands[chain.position] = build.to_tensor(buffer, "restrict writable")
        return buffer

    def _allocate(self, empty: Op) -> Value:
        return self.after[empty].allocate(empty.result.shaped.memref, sizes=empty.operands)

    def _hand_on(self, value: Value, buffer: Value) -> None:
        opened = self._behind(value).to_tensor(buffer, "restrict writable")
        for user in self.users[value]:
            user.operands = [opened if used is value else used for used in user.operands]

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
