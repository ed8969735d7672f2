"""Constants as globals. Large ones live in an object file, and the IR has their names."""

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
            op.symbol = name
    for op in module.root.named("memref.get_global") if symbols else ():
        if op.properties["name"] in symbols:
            op.properties["name"] = symbols[op.properties["name"]]


def order_constants(module: Module) -> None:
    """Bufferization takes functions by their addresses, so its globals differ from run to run."""
    if len(module.functions()) < 2:
        return
    made = {op.symbol: op for op in module.ops if op.symbol.startswith("__constant_")}
    numbers: dict[str, int] = {}
    for op in module.walk():
        if op.name == "memref.get_global" and (name := op.string("name")) in made:
            op.properties["name"] = f"@__constant_{numbers.setdefault(name, len(numbers))}"
    others = [op for op in module.ops if op.symbol not in made]
    for name, number in numbers.items():
        made[name].symbol = f"__constant_{number}"
    module.ops = [*(made[name] for name in numbers), *others]
