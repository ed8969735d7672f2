"""What an ordinary program needs on its link line because it links one of our libraries."""

import os
from collections.abc import Sequence
from typing import Any

import SCons.Scanner.Prog
from SCons.Subst import Literal

#: By library: the shared libraries that a program must name beside it.
_needs: dict[Any, Sequence[Any]] = {}


def add_usage(env: Any) -> None:
    if "_MLIRLIBFLAGS" not in env:
        env["_MLIRLIBFLAGS"] = _flags
        env["_LIBFLAGS"] += " $_MLIRLIBFLAGS"


def declare_usage(library: Any, needs: Sequence[Any]) -> None:
    _needs[library] = tuple(needs)
    library.attributes.shared = True  # its code is position-independent


def _flags(target: Any, source: Any, env: Any, for_signature: bool) -> list[Any]:
    if not _needs or not target:
        return []
    target, source = ([proxy.get() for proxy in proxies] for proxies in (target, source))
    program, scanner = target[0], SCons.Scanner.Prog.ProgramScanner()
    named = scanner(program, env, scanner.path(env, program.cwd, target, source))
    libraries = [node for node in (*source, *named) if node in _needs]
    if not libraries:
        return []
    needed = {node.name: node.path for library in libraries for node in _needs[library]}
    words = [*needed.values(), "-pthread", "-ldl", "-lm"]
    # It runs where it is built, and wherever it is copied to with the shared libraries.
    loaded = [library for library in libraries if _needs[library] or library.suffix == ".so"]
    folders = [os.path.relpath(library.dir.abspath, program.dir.abspath) for library in loaded]
    for folder in dict.fromkeys([".", *folders] if folders else []):
        words += ["-Xlinker", "-rpath", "-Xlinker", f"$ORIGIN/{folder}"]
    return [Literal(word) for word in words]
