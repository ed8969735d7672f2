"""Large constants live in an object file of their own. The IR has only their names."""

from scons_mlir.ir import Module
from scons_mlir.ir.attributes import Elements

SYMBOL = "sconsMlirData"


def link_constants(module: Module) -> None:
    """After bufferization: declares each such global as external, under its symbol's name."""
    symbols = {}
    for op in module.ops:
        elements = Elements.of(op.properties.get("initial_value"))
        name = elements and elements.resource
        if op.name == "memref.global" and name and name.startswith(SYMBOL):
            symbols[f"@{op.symbol}"] = f"@{name}"
            del op.properties["initial_value"]
            op.properties.pop("sym_visibility", None)  # a private one would be defined as zeros
            op.properties["sym_name"] = f'"{name}"'
    for op in module.walk() if symbols else ():
        if op.name == "memref.get_global" and op.properties["name"] in symbols:
            op.properties["name"] = symbols[op.properties["name"]]
