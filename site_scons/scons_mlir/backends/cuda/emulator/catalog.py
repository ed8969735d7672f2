"""Writes abi.h's `Catalog` as LLVM IR: which host functions stand for which fatbin."""

from __future__ import annotations

from collections.abc import Sequence

from scons_mlir.backends.cuda.emulator.kernels import Kernel, Parameter
from scons_mlir.backends.cuda.emulator.modules import DeviceModule
from scons_mlir.ir.syntax import quote

#: The largest prime of 64 bits. modules.cpp has the same.
_DIGEST_PRIME = 2**64 - 59
#: With no kernel there is no target to report, and a late GPU serves every program.
_CAPABILITY_WITHOUT_KERNELS = 120


def write_catalog(modules: Sequence[DeviceModule]) -> str:
    constants = _Constants()
    images = {}
    for module in modules:
        kernels = constants.array([_describe(kernel, constants) for kernel in module.kernels])
        for fatbin in module.fatbins:
            digest = int.from_bytes(fatbin.content, "big") % _DIGEST_PRIME
            images[fatbin.content] = _struct(
                f"i64 {len(fatbin.content)}", f"i64 {digest}", kernels, f"i32 {len(module.kernels)}"
            )
    catalog = _struct(
        constants.array([*images.values()]), f"i32 {len(images)}", f"i32 {capability_of(modules)}"
    )
    return "\n".join([*constants.lines, f"@catalog = hidden constant {catalog}\n"])


def capability_of(modules: Sequence[DeviceModule]) -> int:
    return max(
        (fatbin.capability for module in modules for fatbin in module.fatbins),
        default=_CAPABILITY_WITHOUT_KERNELS,
    )


def _describe(kernel: Kernel, constants: _Constants) -> str:
    numbers = [
        len(kernel.parameters),
        kernel.static_shared_bytes,
        kernel.dynamic_shared_offset,
        kernel.max_threads,
        *kernel.required_block,
    ]
    return _struct(
        constants.string(kernel.name),
        f"ptr @{quote(kernel.entry)}",
        f"ptr @{quote(kernel.watched_entry)}",
        constants.array([_describe_parameter(each, constants) for each in kernel.parameters]),
        *(f"i32 {number}" for number in numbers),
        f"i8 {kernel.synchronises:d}",
        f"i8 {kernel.depends_on_order:d}",
    )


def _describe_parameter(parameter: Parameter, constants: _Constants) -> str:
    element_bytes, *shape = parameter.extents or [0]
    numbers = [parameter.bytes, parameter.pointer_alignment, element_bytes, len(shape) // 2]
    return _struct(*(f"i32 {n}" for n in numbers), constants.array([f"i64 {n}" for n in shape]))


def _struct(*fields: str) -> str:
    """Fields and result are a type, a space and a value."""
    return f"{{{','.join(field.split()[0] for field in fields)}}} {{{', '.join(fields)}}}"


class _Constants:
    """Each method defines a constant and returns a pointer to it."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def array(self, elements: Sequence[str]) -> str:
        if not elements:
            return "ptr null"
        return self._define(f"[{len(elements)} x {elements[0].split()[0]}] [{', '.join(elements)}]")

    def string(self, text: str) -> str:
        terminated = text + "\0"
        return self._define(f"[{len(terminated.encode())} x i8] c{quote(terminated)}")

    def _define(self, constant: str) -> str:
        name = f"@catalog.{len(self.lines)}"
        self.lines.append(f"{name} = private constant {constant}")
        return f"ptr {name}"
