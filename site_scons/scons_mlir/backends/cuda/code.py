"""Writes device code: control flow as `with` blocks, and memory through pointers."""

from collections.abc import Sequence

from scons_mlir.ir import Builder, Number, Op, Value
from scons_mlir.ir.builder import Index
from scons_mlir.ir.syntax import Attributes, quote
from scons_mlir.ir.types import Shaped, byte_width, element_of, is_vector

WARP = 32
GLOBAL = "!llvm.ptr<1>"


class Code(Builder):
    def __init__(self, name: str, threads: int, variables: list[Op] | None = None) -> None:
        super().__init__()
        self.name = name
        #: Of each block.
        self.threads = threads
        #: What the module must declare for this code.
        self.variables = [] if variables is None else variables
        #: The dynamic shared memory that its launch must ask for.
        self.dynamic_bytes = 0

    def thread(self) -> Number:
        return Number(self, self.value("index", f"gpu.thread_id x upper_bound {self.threads}"))

    def block(self) -> Number:
        return Number(self, self.value("index", "gpu.block_id x"))

    def barrier(self) -> None:
        self.add(Op("gpu.barrier"))

    def shared_memory(self, bytes: int) -> Value:
        return self._variable("()", f"!llvm.array<{bytes} x i8>", 3)

    def dynamic_shared_memory(self, bytes: int, alignment: int = 128) -> Value:
        """It may exceed 48 KiB, and all who ask for it in a launch get the same."""
        self.dynamic_bytes = max(self.dynamic_bytes, bytes)
        return self._variable("()", "!llvm.array<0 x i8>", 3, "external", alignment)

    def shared_buffer(self, bytes: int) -> Value:
        """Shared memory as a memref."""
        name, type = f"@{self.name}_shared{len(self.variables)}", f"memref<{bytes}xi8, 3>"
        Builder(self.variables).op(
            f'memref.global "private" {name} : {type} = uninitialized {{alignment = 128 : i64}}'
        )
        return self.value(type, f"memref.get_global {name} : {type}")

    def global_memory(self, bytes: int) -> Value:
        """It belongs to the module, and holds anything at first."""
        return self._variable("()", f"!llvm.array<{bytes} x i8>", 1)

    def counters(self, count: int) -> Value:
        return self._variable(f"(dense<0> : tensor<{count}xi32>)", f"!llvm.array<{count} x i32>", 1)

    def at(self, pointer: Value, offset: Index, element: str = "i8") -> Value:
        """The address that lies this many elements on."""
        steps, stored = self.as_i64(self.number(offset)), f"i{8 * byte_width(element)}"
        syntax = f"llvm.getelementptr inbounds $0[$1] : ({pointer.type}, i64) -> {pointer.type}"
        return self.value(pointer.type, f"{syntax}, {stored}", pointer, steps)

    def load_from(self, pointer: Value, type: str, volatile: bool = False) -> Value:
        """It must be aligned to its whole size."""
        syntax = f"llvm.load {'volatile' * volatile} $0 {_aligned(type)} : {pointer.type} -> {type}"
        return self.value(type, syntax, pointer)

    def store_to(self, pointer: Value, value: Value) -> None:
        syntax = f"llvm.store $0, $1 {_aligned(value.type)} : {value.type}, {pointer.type}"
        self.op(syntax, value, pointer)

    def zero(self, type: str) -> Value:
        return self.value(type, f"llvm.mlir.zero : {type}")

    def unpack(self, packed: Value) -> list[Value]:
        return [self.lane(packed, n) for n in range(_lanes(packed.type))]

    def assembly(
        self, text: str, constraints: Sequence[str] = (), *operands: Value, type: str = ""
    ) -> Op:
        """PTX for which MLIR has no op. It keeps its place among loads and stores."""
        given = _inline_assembly(text, [*constraints, "~{memory}"]) | {"has_side_effects": None}
        return self.add(Op("llvm.inline_asm", list(operands), [Value(type)] * bool(type), given))

    def _variable(
        self, initial: str, type: str, space: int, linkage: str = "internal", alignment: int = 128
    ) -> Value:
        name = f"@{self.name}_{'shared' if space == 3 else 'global'}{len(self.variables)}"
        given = f"{{addr_space = {space} : i32, alignment = {alignment} : i64}}"
        Builder(self.variables).op(f"llvm.mlir.global {linkage} {name}{initial} {given} : {type}")
        pointer = f"!llvm.ptr<{space}>"
        return self.value(pointer, f"llvm.mlir.addressof {name} : {pointer}")


class Cell:
    """A variable of one thread. LLVM keeps it in registers."""

    def __init__(self, code: Code, type: str) -> None:
        self.code, self.buffer = code, code.allocate(f"memref<{type}>", "memref.alloca")

    def get(self) -> Value:
        return self.code.load(self.buffer)

    def set(self, value: Value | Number) -> None:
        self.code.store(value, self.buffer)


def float_instruction(name: str, x: Number, *others: Number) -> Number:
    """One of PTX's, on f32 and without effects."""
    places = ", ".join(f"${n}" for n in range(2 + len(others)))
    given = _inline_assembly(f"{name} {places};", ["=f", *["f"] * (1 + len(others))])
    return x.like(x.build.make("llvm.inline_asm", "f32", x, *others, **given))


def _inline_assembly(text: str, constraints: Sequence[str]) -> Attributes:
    return {"asm_string": quote(text), "constraints": quote(",".join(constraints))}


def vector(count: int, element: str) -> str:
    return element if count == 1 else f"vector<{count}x{element}>"


def _lanes(type: str) -> int:
    return Shaped.of(type).static_elements if is_vector(type) else 1


def _aligned(type: str) -> str:
    return f"{{alignment = {_lanes(type) * byte_width(element_of(type))} : i64}}"
