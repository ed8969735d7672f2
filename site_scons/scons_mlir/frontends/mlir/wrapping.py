"""Removes what files carry around their functions: an inner module, or a transform script."""

import re

from scons_mlir.errors import UserError
from scons_mlir.ir import Module, Op

NOT_APPLIED = "the file's own transform script is not applied. To apply it, add transform=yes"

_WRAPPING = re.compile(rb"^  (?:module\b|transform\.)", re.MULTILINE)


def has_wrapping(printed: bytes) -> bool:
    return bool(_WRAPPING.search(printed))


def unwrap(module: Module) -> None:
    while True:
        if scripts := [op for op in module.ops if _is_script(op)]:
            module.ops = [op for op in module.ops if op not in scripts]
            module.notes.append(NOT_APPLIED)
        module.root.attributes.pop("transform.with_named_sequence", None)
        inner = [op for op in module.ops if op.name == "builtin.module" and op.regions[0]]
        if module.functions() or not inner:
            return
        if len(module.ops) > 1:
            raise UserError("the file has its functions in several modules. Keep one of them.")
        module.root = inner[0]


def _is_script(op: Op) -> bool:
    if op.name == "builtin.module":
        return all(_is_script(inner) for block in op.blocks() for inner in block.ops)
    return op.name.startswith("transform.")
