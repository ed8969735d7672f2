"""A whole program: its kernels, the tensors that it keeps, and a function for each entry."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from scons_mlir.analysis.host import STATE, WEIGHT, described_arguments
from scons_mlir.backends.kokkos.emitter.buffers import Buffer, declare_parts
from scons_mlir.backends.kokkos.emitter.expressions import Code, Names, string
from scons_mlir.backends.kokkos.emitter.host import Host, Symbols, is_written
from scons_mlir.backends.kokkos.emitter.scalars import cxx_type, no_translation
from scons_mlir.frontends.mlir.literals import Literal
from scons_mlir.ir import Module, Op, Shaped, Value
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.syntax import unquote
from scons_mlir.passes.constants import SYMBOL
from scons_mlir.passes.hoist import SETUP_PREFIX


@dataclass(frozen=True)
class Item:
    """An argument, a result or a constant."""

    #: "input", "output", "weight", "state" or "constant".
    role: str
    #: In C++. For the last three roles, that of a member of `Stored`.
    name: str
    shaped: Shaped
    is_scalar: bool = False
    #: What the checkpoint, or MLIR, calls it.
    key: str = ""
    #: Of a constant: its bytes, or those of the element that it repeats. None if it is linked.
    data: bytes | None = None

    @property
    def type(self) -> str:
        return cxx_type(self.shaped.element)

    @property
    def parts(self) -> list[tuple[str, str]]:
        """The types and names of the parameters that stand for it."""
        type = self.shaped.element if self.is_scalar else self.shaped.memref
        return declare_parts(type, self.name)

    @property
    def open_axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shaped.sizes) if size is None]


@dataclass(frozen=True)
class Entry:
    op: Op
    name: str
    #: All but the arena, which comes first.
    arguments: list[Item]
    outputs: list[Item]

    @property
    def inputs(self) -> list[Item]:
        return [item for item in self.arguments if item.role == "input"]

    @property
    def is_setup(self) -> bool:
        return self.op.symbol.startswith(SETUP_PREFIX)


class Program:
    """What the output of 'plan' shows to its callers."""

    def __init__(self, plan: Module) -> None:
        self._names = Names()
        self._stored: dict[tuple[str, str], Item] = {}
        self.constants = [self._constant(op) for op in plan.ops if op.name == "memref.global"]
        #: In the runtime's order, which has the setups last.
        self.entries = sorted(map(self._entry, plan.functions()), key=lambda entry: entry.is_setup)
        self.stored = list(self._stored.values())
        arenas = (entry.op.body.arguments[0].shaped for entry in self.entries)
        self.arena_bytes = max(arena.static_bytes for arena in arenas)

    def used_by_entries(self) -> set[str]:
        """The names of what is still needed once the setups have run."""
        names = set()
        for entry in (entry for entry in self.entries if not entry.is_setup):
            used = {value for op in entry.op.walk() for value in op.operands}
            arguments = zip(entry.op.body.arguments[1:], entry.arguments, strict=True)
            names |= {item.name for value, item in arguments if value in used}
        return names

    def _constant(self, op: Op) -> Item:
        shaped = Shaped.of(op.properties["type"] or "")
        data = None if op.symbol.startswith(SYMBOL) else _bytes_of(op, shaped)
        return Item("constant", self._names.numbered("constant"), shaped, key=op.symbol, data=data)

    def _entry(self, function: Op) -> Entry:
        given = list(described_arguments(function).items())[1:]
        inputs = [value for value, its in given if not its.keys() & {WEIGHT, STATE}]
        arguments = []
        for value, attributes in given:
            role, key = ("weight", WEIGHT) if WEIGHT in attributes else ("state", STATE)
            if key in attributes:
                arguments.append(self._store(role, unquote(attributes[key]), value))
            else:
                name = _numbered("in", inputs.index(value), inputs)
                arguments.append(_item("input", name, value))
        results = function.body.ops[-1].operands
        outputs = [_item("output", _numbered("out", n, results), v) for n, v in enumerate(results)]
        return Entry(function, self._names.like(f"run_{function.symbol}"), arguments, outputs)

    def _store(self, role: str, key: str, value: Value) -> Item:
        if (role, key) not in self._stored:
            name = self._names.like(f"{role[0]}_{key}")
            self._stored[role, key] = replace(_item(role, name, value), key=key)
        return self._stored[role, key]


def write_program(plan: Module, kernels: Module) -> tuple[str, list[str]]:
    """The code, and the entries that wait for the device."""
    program, names = Program(plan), Names()
    symbols = Symbols(
        {op.symbol: names.like(f"kernel_{op.symbol}") for op in kernels.functions()},
        {item.key: f"stored.{item.name}" for item in program.constants},
    )
    for op in kernels.ops:
        if op.name != "func.func":
            raise no_translation(f"'{op.name}' beside the kernels")
    members = [f"{item.type} *{item.name};" for item in (*program.stored, *program.constants)]
    parts = [_kernel(function, symbols) for function in kernels.functions()]
    comment = "// What lasts between calls: weights, state and constants, on the device."
    parts.append("\n".join([comment, "struct Stored {", "char *arena;", *members, "};"]))
    parts += [_entry(entry, symbols) for entry in program.entries]
    waiting = [entry.op.symbol for entry in program.entries if entry.op.symbol in symbols.waiting]
    return "\n\n".join(parts) + "\n", waiting


def _kernel(function: Op, symbols: Symbols) -> str:
    host, parameters = Host(function, symbols), []
    names = host.function.names
    for value in function.body.arguments:
        if not value.is_memref:
            name = names.numbered("n" if value.type == "index" else "x")
            host.function.terms[value] = Code(name)
            parameters.append(f"const {cxx_type(value.type)} {name}")
            continue
        shaped, written = value.shaped, is_written(host.function, value)
        stem = "out" if written else "in"
        name = f"{stem}{sum(f'*{stem}' in earlier for earlier in parameters)}"
        # A call passes every stride that is open, even where the sizes imply it.
        type = replace(shaped, layout=shaped.strides, offset=0).memref
        (pointer, _), *extents = declare_parts(type, name)
        parameters += [f"{'' if written else 'const '}{pointer}{name}_data"]
        parameters += [f"const {kind}{extent}" for kind, extent in extents]
        parts = [Code(f"{name}_data"), *(Code(extent) for _, extent in extents)]
        host.buffers[value] = Buffer.from_parts(type, parts)
    return _function(host, symbols.functions[function.symbol], parameters)


def _entry(entry: Entry, symbols: Symbols) -> str:
    """Its parameters are the inputs, then references for the results: pointers and open sizes."""
    host, parameters = Host(entry.op, symbols), ["const Stored &stored"]
    arena, *arguments = entry.op.body.arguments
    host.buffers[arena] = Buffer.contiguous(Code("stored.arena"), arena.type, [])
    for value, item in zip(arguments, entry.arguments, strict=True):
        parts = item.parts if item.role == "input" else [("", f"stored.{item.name}")]
        parameters += [type + name for type, name in parts if type]
        host.bind(value, [name for _, name in parts])
    results = [part for item in entry.outputs for part in item.parts]
    parameters += [f"{type}&{name}" for type, name in results]
    text = _function(host, entry.name, parameters, [name for _, name in results])
    return f"// @{string(entry.op.symbol)}\n{text}"


def _function(host: Host, name: str, parameters: list[str], results: Sequence[str] = ()) -> str:
    *ops, end = host.function.op.body.ops
    if len(host.function.op.regions[0]) > 1 or len(end.operands) > len(results):
        raise no_translation(f"this '{end.name}' in @{host.function.op.symbol}")
    with host.braces(f"void {name}({', '.join(['Context &context', *parameters])})"):
        host.write_ops(ops)
        host.assign(results, end.operands)
    return "\n".join(host.function.lines)


def _numbered(stem: str, position: int, among: list[Value]) -> str:
    return stem if len(among) == 1 else f"{stem}{position}"


def _item(role: str, name: str, value: Value) -> Item:
    if value.is_memref:
        return Item(role, name, value.shaped)
    return Item(role, name, Shaped((), value.type), is_scalar=True)


def _bytes_of(constant: Op, shaped: Shaped) -> bytes:
    elements = Elements.of(constant.properties.get("initial_value"))
    if not elements or elements.resource:
        raise no_translation(f"the value of the 'memref.global' @{constant.symbol}")
    if not shaped.static_bytes:
        return b""
    is_hex, repeats = elements.hexadecimal is not None, elements.splat is not None
    text = (elements.hexadecimal or elements.literals or "").encode()
    literal = Literal(text, 0, len(text), is_hex, Shaped((), shaped.element) if repeats else shaped)
    return b"".join(literal.chunks())
