"""Parses StableHLO's text, its bytecode, a portable artifact or a serialized export."""

import codecs
import re
from pathlib import Path
from typing import Any

from jax import export
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from scons_mlir.frontends.pytorch.exporter.reads import Reads
from scons_mlir.frontends.pytorch.exporter.refusal import Refusal
from scons_mlir.frontends.stablehlo.reader.upstream import lower_in_part, run_passes

_LONGEST_REASON = 300
#: Without these, an op's location is its line in the file.
_LOCATION = re.compile(rb" loc\(#loc\d*\)")


def read_file(request: dict[str, Any], _: Reads) -> None:
    source = Path(request["source"])
    data = source.read_bytes()
    if request["is_export"]:
        try:
            data = export.deserialize(bytearray(data)).mlir_module_serialized
        except Exception as error:
            raise _unreadable(source, f"{type(error).__name__}: {error}") from None
    lower_in_part(parse(data, source), source, Path(request["read"]))


def parse(data: bytes, source: Path) -> Any:
    context = make_ir_context()
    context.__enter__()  # for the rest of the process
    context.allow_unregistered_dialects = False
    # A file may mix in the dialects that the lowering makes, and only its pass loads those.
    run_passes(ir.Module.parse(""), "stablehlo-legalize-to-linalg")
    is_bytecode = data.startswith(b"ML\xefR")
    if not is_bytecode:
        data = _LOCATION.sub(b"", re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8)))
    try:
        module = ir.Module.parse(data)
        if any(op.operation.name.startswith("vhlo.") for op in module.body):
            version = stablehlo.get_current_version()
            run_passes(module, f"vhlo-to-version{{target={version}}},vhlo-legalize-to-stablehlo")
    except ir.MLIRError as error:
        first = error.error_diagnostics[0]
        line = re.search(r'"-":(\d+)', str(first.location))
        if is_bytecode or not line:
            raise _unreadable(source, first.message) from None
        raise Refusal(
            f"{source}:{line[1]}: {first.message[:_LONGEST_REASON]}\n{_advice()}"
        ) from None
    context.allow_unregistered_dialects = True  # for the ops that are kept
    return module


def _unreadable(source: Path, reason: str) -> Refusal:
    said = reason[:_LONGEST_REASON]
    return Refusal(f"{source} is truncated, damaged or too new: {said}\n{_advice()}")


def _advice() -> str:
    version = stablehlo.get_current_version()
    return f"This is StableHLO {version}. Export the model again, for that version or an older one."
