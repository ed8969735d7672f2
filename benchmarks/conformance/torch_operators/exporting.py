"""Exports many cases as one function."""

import importlib
import tempfile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from harness.children import Failed
from harness.functions import Function
from torch_mlir import fx, ir

from .cases import Call

_archive, _dialect_files, _loading, _lowering, _refusal, _tracing = (
    importlib.import_module(f"exporter.{name}")
    for name in ("archive", "dialect_files", "loading", "lowering", "refusal", "tracing")
)


class NotImported(Failed):
    pass


class _Together(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, calls: list[Call]) -> None:
        super().__init__()
        self.calls = calls

    def forward(self, inputs: list[list[Any]], _: Any) -> list[Any]:
        return [call(*own) for call, own in zip(self.calls, inputs, strict=True)]


def export(calls: list[Call]) -> Function:
    example = _loading.Example(_Together(calls), ([call.inputs() for call in calls], None))
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        file = Path(scratch, "model.safetensors")
        try:
            _archive.write_archive(_tracing.trace_example(example), file)
        except _refusal.Refusal as refusal:
            raise Failed(str(refusal)) from None
        stored = safetensors.torch.load(file.read_bytes())
    module = ir.Module.parse(
        stored["scons_mlir.program"].numpy().tobytes(), _lowering.new_context()
    )
    return Function.of(module, stored)


def export_through_dialect(calls: list[Call]) -> Function:
    """As a file that torch-mlir's own importer writes, with each operator left whole."""
    inputs: tuple[Any, Any] = [call.inputs() for call in calls], {}
    try:
        program = torch.export.export(_Together(calls), inputs, strict=False).run_decompositions({})
        imported = fx.export_and_import(program, decomposition_table={}, func_name="forward")
    except Exception:
        raise NotImported from None
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "case.mlir")
        file.write_text(str(imported))
        try:
            _dialect_files.lower_file(file, file)
        except _refusal.Refusal as refusal:
            raise Failed(str(refusal)) from None
        if "dense_resource" in (text := file.read_text()):  # a function alone would lose the data
            raise NotImported
    return Function.of(ir.Module.parse(text, _lowering.new_context()), {})
