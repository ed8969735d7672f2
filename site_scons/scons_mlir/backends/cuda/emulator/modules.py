"""Pairs each gpu.module with its fatbins, and gives its symbols names that no other module has."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from scons_mlir.backends.cuda.emulator.kernels import Kernel, adapt_kernel, rename_symbols
from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op
from scons_mlir.ir.syntax import items
from scons_mlir.ir.writer import write

_FATBIN_MAGIC = bytes.fromhex("50ed55ba")


@dataclass(frozen=True)
class Fatbin:
    content: bytes
    #: 80 for sm_80.
    capability: int


@dataclass
class DeviceModule:
    """Host code for one gpu.module, and for all others with the same body."""

    kernels: list[Kernel] = field(default_factory=list)
    declarations: list[Op] = field(default_factory=list)
    definitions: list[Op] = field(default_factory=list)
    for_watching: list[Op] = field(default_factory=list)
    fatbins: list[Fatbin] = field(default_factory=list)


def read_modules(nvvm: Module, binary: Module) -> list[DeviceModule]:
    binaries = {op.symbol: op for op in binary.walk() if op.name == "gpu.binary"}
    distinct: dict[str, DeviceModule] = {}
    for op in [op for op in nvvm.walk() if op.name == "gpu.module"]:
        if op.symbol not in binaries:
            raise UserError(f"stage 'binary' made no gpu.binary of gpu.module '{op.symbol}'")
        symbols = [inner for block in op.blocks() for inner in block.ops]
        body = "".join(map(write, symbols))
        if body not in distinct:
            distinct[body] = _adapt_module(symbols, f"m{len(distinct)}")
        distinct[body].fatbins += _read_fatbins(binaries[op.symbol])
    return list(distinct.values())


def _adapt_module(ops: list[Op], prefix: str) -> DeviceModule:
    symbols = {op.symbol: op for op in ops if op.name in ("llvm.func", "llvm.mlir.global")}
    variables = {
        name: f"{prefix}.{name}"
        for name, op in symbols.items()
        if op.name == "llvm.mlir.global" and not _is_shared(op)
    }
    shared = {name: op for name, op in symbols.items() if _is_shared(op)}
    functions = {name: op for name, op in symbols.items() if op.name == "llvm.func"}
    for name in (*variables, *functions):
        rename_symbols(symbols[name], variables)

    module = DeviceModule(definitions=[symbols[name] for name in variables])
    for op in functions.values():
        if "nvvm.kernel" in op.attributes:
            kernel = adapt_kernel(op, functions, shared, f"{prefix}k{len(module.kernels)}")
            module.kernels.append(kernel)
            module.declarations += kernel.declarations
            module.definitions += kernel.definitions
            module.for_watching += kernel.for_watching

    module.for_watching += [symbols[name].clone() for name in variables]
    own_variables = {name: f"w{name}" for name in variables.values()}
    for op in module.for_watching:
        rename_symbols(op, own_variables)
    return module


def _is_shared(op: Op) -> bool:
    return op.properties.get("addr_space") == "3 : i32"


def _read_fatbins(binary: Op) -> list[Fatbin]:
    fatbins = []
    for object in items(binary.properties["objects"]):
        target, *_, data = items(object[object.index("<") :])
        content = _unescape(data[data.index('"') + 1 : -1])
        if not content.startswith(_FATBIN_MAGIC):
            raise UserError(
                f"gpu.binary '{binary.symbol}' is not a fatbin, the only format that the emulator "
                "loads. Give gpu-module-to-binary the option format=fatbin."
            )
        chip = re.search(r'chip = "sm_(\d+)', target)
        fatbins.append(Fatbin(content, int(chip[1]) if chip else 50))  # MLIR omits its default
    return fatbins


def _unescape(string: str) -> bytes:
    """Respells MLIR's escapes as Python's, whose decoder is fast enough for millions of them."""
    escaped = string.replace(r"\\", r"\5C").replace("\\", r"\x")
    return escaped.encode().decode("unicode_escape").encode("latin-1")
