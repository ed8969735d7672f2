"""All of a file's gpu.modules as one, so that a model has one file of PTX and one fatbin."""

from collections import Counter

from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import quote, split_symbols, unquote


def merged_name(module: str, symbol: str) -> str:
    """What a symbol is called where several modules have one of its name."""
    return f"{module}__{symbol}"


def merge_gpu_modules(file: Module) -> Op | None:
    """Moves everything into the first, and returns that."""
    modules = [op for op in file.ops if op.name == "gpu.module"]
    if len(modules) < 2:
        return next(iter(modules), None)
    first = modules[0]
    uses = Counter(op.symbol for module in modules for op in module.body.ops)
    renamed: dict[str, dict[str, str]] = {}
    symbols: dict[str | Op, Op] = {}
    for module in modules:
        names = renamed[module.symbol] = {
            op.symbol: merged_name(module.symbol, op.symbol)
            for op in module.body.ops
            if op.symbol and uses[op.symbol] > 1 and not _is_declaration(op)
        }
        for op in module.body.ops:
            _rename(op, names)
            symbols.setdefault(op.symbol or op, op)
    first.body.ops = list(symbols.values())
    file.ops = [op for op in file.ops if op.name != "gpu.module" or op is first]
    for op in file.walk():
        if op.name == "gpu.launch_func":
            owner, kernel = split_symbols(op.properties["kernel"] or "")
            if owner in renamed:
                kernel = renamed[owner].get(kernel, kernel)
                op.properties["kernel"] = f"@{quote(first.symbol)}::@{quote(kernel)}"
    return first


def _is_declaration(op: Op) -> bool:
    return op.name == "llvm.func" and not any(op.regions)


def _rename(symbol: Op, names: dict[str, str]) -> None:
    if symbol.symbol in names:
        symbol.properties["sym_name"] = quote(names[symbol.symbol])
    for op in symbol.walk() if names else ():
        for key in ("callee", "global_name"):
            if (name := unquote(op.properties.get(key))) in names:
                op.properties[key] = f"@{quote(names[name])}"
