"""Constants as globals. Large ones live in an object file, and the IR has their names."""

import itertools

from scons_mlir.analysis.scheduled import open_blocks
from scons_mlir.ir import Builder, Module, Op, Value
from scons_mlir.ir.attributes import Elements
from scons_mlir.ir.rewriting import rewrite_ops
from scons_mlir.ir.syntax import quote

SYMBOL = "sconsMlirData"


def make_constants_global(module: Module) -> None:
    """Bufferization would search all globals for each, and name them differently on every run."""
    order_constants(module)  # those of a script that has bufferized
    taken = {op.symbol for op in module.ops}
    names = (name for n in itertools.count() if (name := f"__constant_{n}") not in taken)
    made: dict[str | None, Op] = {}

    def replace(build: Builder, op: Op) -> Value | None:
        if not op.result.is_tensor or op.result.shaped.space:
            return None
        value, type = op.properties["value"], op.result.shaped.memref
        if value not in made:
            properties = {"alignment": "64 : i64", "constant": None, "initial_value": value}
            properties |= {"sym_visibility": quote("private"), "type": type}
            made[value] = Op("memref.global", properties=properties)
            made[value].symbol = next(names)
        syntax = f"memref.get_global @{made[value].symbol} : {type}"
        return build.to_tensor(build.value(type, syntax))

    rewrite_ops(module.root, replace, "arith.constant", within=open_blocks)
    module.ops[:0] = made.values()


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
    variables = (op for op in module.ops if op.name == "memref.global")
    made = {op.symbol: op for op in variables if op.symbol.startswith("__constant_")}
    if not made or len(module.functions()) < 2:
        return
    numbers: dict[str, int] = {}
    for op in module.walk():
        if op.name == "memref.get_global" and (name := op.string("name")) in made:
            op.properties["name"] = f"@__constant_{numbers.setdefault(name, len(numbers))}"
    others = [op for op in module.ops if op.symbol not in made]
    for name, number in numbers.items():
        made[name].symbol = f"__constant_{number}"
    module.ops = [*(made[name] for name in numbers), *others]
