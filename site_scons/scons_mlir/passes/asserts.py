"""Lowers cf.assert to a call of the runtime. Upstream's lowering prints on stdout and aborts."""

from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.syntax import quote
from scons_mlir.passes.pointers import address_of

FAIL = "sconsMlirFail"


class Messages:
    def __init__(self) -> None:
        #: For the module to declare.
        self.globals: list[Op] = []
        self._names: dict[str, str] = {}

    def lower_assert(self, build: Builder, op: Op) -> list[Value]:
        message = op.string("msg")
        if message not in self._names:
            name = self._names[message] = f"@message.{len(self._names)}"
            text = quote(message + "\0")
            Builder(self.globals).op(f"llvm.mlir.global private constant {name}({text})")
        with build.only_if(~build.number(op.operands[0])):
            build.call(FAIL, address_of(build, self._names[message]))
        return []
