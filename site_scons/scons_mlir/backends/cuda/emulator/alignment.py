"""Makes a misaligned access fault, as it does on a GPU and does not on the host."""

from __future__ import annotations

from scons_mlir.backends.cuda.emulator.layout import WIDEST_ACCESS, alignment_of, integer, size_of
from scons_mlir.ir import Builder, Op, Value
from scons_mlir.ir.syntax import integers

CHECK_ALIGNMENT = Op(
    "llvm.func",
    properties={"sym_name": '"checkAlignment"', "function_type": "!llvm.func<void (i64, i64)>"},
    regions=[[]],
)


def check_alignments(function: Op) -> None:
    for block in function.blocks():
        builder, checked = Builder(), set()
        for op in block.ops:
            pointer, alignment = _claim(op)
            if pointer and alignment > 1:
                alignment = min(alignment, WIDEST_ACCESS)
                base = _base(pointer, alignment)
                if (base, alignment) not in checked and not _is_local(base):
                    checked.add((base, alignment))
                    _check(builder, base, alignment)
                if op.name == "llvm.intr.assume":
                    continue  # the optimiser would believe it and drop later checks
                op.properties["alignment"] = f"{alignment} : i64"
            builder.add(op)
        block.ops = builder.ops


def _claim(op: Op) -> tuple[Value | None, int]:
    """The pointer that this op takes to be aligned, and to how many bytes."""
    match op.name:
        case "llvm.load":
            pointer, type = op.operands[0], op.result.type
        case "llvm.store":
            pointer, type = op.operands[1], op.operands[0].type
        case "llvm.atomicrmw" | "llvm.cmpxchg":
            pointer, type = op.operands[0], op.operands[1].type
        case "llvm.intr.assume" if op.properties.get("op_bundle_tags") == '["align"]':
            constant = op.operands[2].made_by("llvm.mlir.constant")
            return op.operands[1], integer(constant.properties["value"]) if constant else 0
        case _:
            return None, 0
    return pointer, integer(op.properties.get("alignment")) or alignment_of(type)


def _base(pointer: Value, alignment: int) -> Value:
    """Looks through steps that keep the alignment, so that checks move out of loops and merge."""
    while step := pointer.made_by("llvm.getelementptr"):
        is_flat = len(integers(step.properties["rawConstantIndices"])) == 1
        if not is_flat or size_of(step.properties["elem_type"] or "") % alignment:
            break
        pointer = step.operands[0]
    return pointer


def _is_local(pointer: Value) -> bool:
    """A thread's own arrays end up in registers, or wherever the compiler aligns them."""
    while step := pointer.made_by("llvm.getelementptr", "llvm.addrspacecast"):
        pointer = step.operands[0]
    return pointer.made_by("llvm.alloca") is not None


def _check(builder: Builder, pointer: Value, alignment: int) -> None:
    address = builder.add(Op("llvm.ptrtoint", [pointer], [Value("i64")])).result
    size = builder.value("i64", f"llvm.mlir.constant({alignment} : i64) : i64")
    builder.op("llvm.call @checkAlignment($0, $1) : (i64, i64) -> ()", address, size)
