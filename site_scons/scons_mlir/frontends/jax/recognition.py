"""Tells a JAX model's file from a PyTorch model's, without running it."""

import ast
from pathlib import Path

_JAX = {"jax", "flax", "equinox", "haiku"}


def imports_jax(path: Path) -> bool:
    """Of a file that imports both frameworks, the first counts."""
    try:
        source = path.read_bytes()
        if not any(name.encode() in source for name in _JAX):
            return False
        nodes = [
            n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)
        ]
    except OSError:
        return False
    except (SyntaxError, ValueError):  # the export will say where
        return b"torch" not in source
    for node in sorted(nodes, key=lambda node: node.lineno):
        names = (
            [node.module or ""]
            if isinstance(node, ast.ImportFrom)
            else [a.name for a in node.names]
        )
        for package in (name.partition(".")[0] for name in names):
            if package in _JAX or package == "torch":
                return package != "torch"
    return False
