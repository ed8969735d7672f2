"""Large constants live in an object file of their own. The IR has only their names."""

import re

from scons_mlir.ir import Module

SYMBOL = "sconsMlirData"


def link_constants(module: Module) -> None:
    """After bufferization: declares each such global as external, under its symbol's name."""
    symbols = {}
    for op in module.ops:
        name = re.match(rf"dense_resource<({SYMBOL}\d+)>", op.properties.get("initial_value") or "")
        if op.name == "memref.global" and name:
            symbols[f"@{op.symbol}"] = f"@{name[1]}"
            del op.properties["initial_value"]
            op.properties.pop("sym_visibility", None)  # a private one would be defined as zeros
            op.properties["sym_name"] = f'"{name[1]}"'
    for op in module.walk() if symbols else ():
        if op.name == "memref.get_global" and op.properties["name"] in symbols:
            op.properties["name"] = symbols[op.properties["name"]]
