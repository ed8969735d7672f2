"""The object that tells the generic runner which inputs of an export have a default."""

import json
from pathlib import Path
from typing import Any

from scons_mlir.engine.cxx import platform_flags
from scons_mlir.graph.rules.rule import add_rule
from scons_mlir.ir.syntax import unquote
from scons_mlir.job import Job
from scons_mlir.stage import Stage


def embed(job: Job, symbol: str, text: bytes) -> None:
    """Writes an object that defines this string."""
    source = f"const char {symbol}[] = {{{','.join(map(str, text))},0}};"
    flags = [*platform_flags(job), "-fPIC", "-x", "c", "-c", "-", "-o", "-"]
    job.output.write_bytes(job.run("clang", *flags, stdin=source.encode()))


def _embed_call(job: Job) -> None:
    from scons_mlir.commands.library.interface import calls_in

    calls = {entry: json.loads(unquote(call)) for entry, call in calls_in(job.source).items()}
    embed(job, "sconsMlirExportedCalls", json.dumps(calls).encode())


def call_object(env: Any, exported: Any) -> Any:
    """`exported` is the node of the export's MLIR."""
    path = Path(exported.abspath).with_name("call.o")
    return add_rule(env, Stage("call", function=_embed_call), path, [exported])
