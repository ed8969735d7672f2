"""Modules inside the model's, which upstream's outlining and translation do not expect."""

from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import quote


def merge_inner_modules(module: Module) -> None:
    """One that defines what the model only declares joins it. Its functions are no entries."""
    for inner in [op for op in module.ops if op.name == "builtin.module"]:
        outer, moved = _symbols(module.ops), _symbols(inner.body.ops)
        defined = {name for name, op in moved.items() if not _is_declaration(op)}
        if not any(_is_declaration(outer[name]) for name in defined & outer.keys()):
            continue
        gone = {inner}
        for name in sorted(moved.keys() & outer.keys()):
            if not (declared := [op for op in (outer[name], moved[name]) if _is_declaration(op)]):
                raise UserError(f"@{name} is defined in two modules of the file. Rename one.")
            gone.add(declared[0])
        for function in (op for op in moved.values() if op.name == "func.func"):
            function.properties["sym_visibility"] = quote("private")
        if "gpu.container_module" in inner.attributes:
            module.root.attributes["gpu.container_module"] = None
        module.ops = [op for op in (*module.ops, *inner.body.ops) if op not in gone]


def _symbols(ops: list[Op]) -> dict[str, Op]:
    return {op.symbol: op for op in ops if "sym_name" in op.properties}


def _is_declaration(op: Op) -> bool:
    return op.name == "func.func" and not op.regions[0]
