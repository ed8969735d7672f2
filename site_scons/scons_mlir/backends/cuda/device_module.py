"""All of a file's gpu.modules as one, so that a model has one file of PTX."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import quote, split_symbols
from scons_mlir.ir.units import Indivisible, gather, mlir

_LAUNCHED = re.compile(r"@\w+::@([\w$]+)")


class DeviceAndHost:
    """The text of a file that has one gpu.module, with no name that PTX cannot spell."""

    def __init__(self, path: Path) -> None:
        self.head, items = mlir.read(path.read_bytes().decode())
        self.device = [item for item in items if item.scope]
        self.host = [item for item in items if not item.scope]
        scopes = {item.scope for item in self.device}
        if len(scopes) != 1 or any(ptx_name(item.name) != item.name for item in self.device):
            raise Indivisible

    def device_units(self, size: int) -> list[str]:
        return [mlir.write(self.head, unit) for unit in gather(self.device, size)]

    def with_binaries(self, binaries: Sequence[tuple[list[str], str]]) -> str:
        """Takes the kernels and the #gpu.object of each."""
        owners = {name: f"binary_{kernels[0]}" for kernels, _ in binaries for name in kernels}

        def launched(found: re.Match[str]) -> str:
            if found[1] not in owners:
                raise Indivisible
            return f"@{owners[found[1]]}::@{found[1]}"

        if len(owners) < sum(len(kernels) for kernels, _ in binaries):
            raise Indivisible
        ops = [f"  gpu.binary @{owners[names[0]]} [{code}]\n" for names, code in binaries if names]
        ops += (_LAUNCHED.sub(launched, item.text) for item in self.host)
        return f"{self.head}{''.join(ops)}}}\n"


def merged_name(module: str, symbol: str) -> str:
    """What a symbol is called where several modules have one of its name."""
    return ptx_name(f"{module}__{symbol}")


def ptx_name(symbol: str) -> str:
    name = re.sub(r"[^\w$]", "_", symbol, flags=re.ASCII)
    return name if re.match(r"[A-Za-z]|[_$].", name) else f"_{name}"


def merge_gpu_modules(file: Module) -> Op | None:
    """Moves everything into the first, under names that PTX can spell, and returns that."""
    modules = [op for op in file.ops if op.name == "gpu.module"]
    if not modules:
        return None
    first, renamed = modules[0], _new_names(modules)
    symbols: dict[str | Op, Op] = {}  # each declaration once
    for module in modules:
        for op in module.body.ops:
            _rename(op, renamed[module.symbol])
            symbols.setdefault(op.symbol or op, op)
    first.body.ops = list(symbols.values())
    file.ops = [op for op in file.ops if op.name != "gpu.module" or op is first]
    for op in file.root.named("gpu.launch_func"):
        owner, kernel = split_symbols(op.properties["kernel"] or "")
        if owner in renamed:
            kernel = renamed[owner].get(kernel, kernel)
            op.properties["kernel"] = f"@{quote(first.symbol)}::@{quote(kernel)}"
    return first


def _new_names(modules: list[Op]) -> dict[str, dict[str, str]]:
    """For each module, those of its definitions that cannot keep theirs."""
    uses = Counter(op.symbol for module in modules for op in module.body.ops)
    taken, renamed = set(uses), {module.symbol: dict[str, str]() for module in modules}
    for module in modules:
        for old in (op.symbol for op in module.body.ops if op.symbol and not _is_declaration(op)):
            new = merged_name(module.symbol, old) if uses[old] > 1 else ptx_name(old)
            if new != old:
                while new in taken:
                    new += "_"
                taken.add(new)
                renamed[module.symbol][old] = new
    return renamed


def _is_declaration(op: Op) -> bool:
    return op.name == "llvm.func" and not any(op.regions)


def _rename(symbol: Op, names: dict[str, str]) -> None:
    if symbol.symbol in names:
        symbol.symbol = names[symbol.symbol]
    for op in symbol.walk() if names else ():
        for key in ("callee", "global_name"):
            if (name := op.string(key)) in names:
                op.properties[key] = f"@{quote(names[name])}"
