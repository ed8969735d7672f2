"""From torch-mlir's dialects to linalg on tensors that MLIR 21 reads."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.passmanager import PassManager

from .building import made_by, ops_in
from .leftovers import lower_leftovers
from .refusal import Refusal
from .tidying import tidy

_LONGEST_REASON = 300
_OPERATORS = ("torch.aten.", "torch.operator", "torch.prims.", "torch.quantized.", "tm_tensor.")
_OPERAND_LEFT = re.compile(r"failed to legalize operation 'torch\.(?:constant|prim\.List)")
_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"


def new_context() -> Any:
    context = ir.Context()
    torch_dialect.register_dialect(context)
    context.enable_multithreading(False)
    _run(ir.Module.parse("", context), _TO_LINALG)  # only passes load torch_c and tm_tensor
    return context


def lower_file(source: Path, output: Path) -> None:
    data = source.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        module = ir.Module.parse(data, new_context())
    except ir.MLIRError as error:
        said = error.error_diagnostics[0]
        place = _place_in(source, str(said.location)) or source
        raise Refusal(f"{place}: {said.message}\nThe pinned torch-mlir cannot read it.") from None
    lower(module, file=source)
    output.write_text(str(module), encoding="utf-8")


def lower(
    module: Any, blame: Callable[[str], str | None] = lambda _: None, file: Path | None = None
) -> None:
    """In place. `blame` describes the operator that a location names."""

    written = {str(op.location): _name_of(op) for op in ops_in(module, *_OPERATORS)}

    def refuse(location: Any, reason: str) -> Refusal:
        known = filter(None, map(blame, re.findall(r'"(\w+)"', str(location))))
        if operator := next(known, None):
            return cannot_lower(operator, reason)
        place = _place_in(file, str(location))
        quoted = re.search(r"'(?:torch\.)?(\w+\.[\w.]+)'", reason)
        if operator := written.get(str(location)) or (quoted and quoted[1]):
            return cannot_lower(operator + f"\n  {place}" * bool(place), reason)
        return Refusal(f"{place or file or 'the model'}: torch-mlir cannot lower it: {reason}")

    refusals: list[Refusal] = []
    said_of_operands: list[str] = []

    def on_diagnostic(said: Any) -> bool:
        """Some of torch-mlir's lowerings report an error and then crash."""
        if said.severity == ir.DiagnosticSeverity.ERROR:
            refusals.append(refuse(said.location, said.message))
            refusals[0].leave()
            said_of_operands.extend(_OPERAND_LEFT.findall(said.message))
        return True

    module.context.emit_error_diagnostics = True
    module.context.attach_diagnostic_handler(on_diagnostic)
    try:
        for pipeline in _to_backend_contract(module):
            _run(module, pipeline)
        _run(module, _TO_LINALG)
        with module.context:
            lower_leftovers(module, refuse)
            tidy(module)
        clean_up(module)
        for op in ops_in(module, "cf.assert"):
            if _always_fails(op):
                raise refuse(op.location, op.attributes["msg"].value)
    except ir.MLIRError:
        # An operator that nothing lowered is reported at one of its constants, which others share.
        left = ops_in(module, *_OPERATORS)
        if left and said_of_operands:
            raise refuse(left[0].location, "failed to legalize") from None
        if refusals:
            raise refusals[0] from None
        raise


def clean_up(module: Any) -> None:
    _run(module, "inline,symbol-dce,resolve-shaped-type-result-dims,canonicalize,cse")


def cannot_lower(operator: str, reason: str) -> Refusal:
    """`operator` is its name, and then any lines of source that led to it."""
    said = f"says: {reason.strip()[:_LONGEST_REASON]}"
    if reason.startswith(("failed to legalize", "FIX ME")):  # and then it only quotes the op
        said = "does not support it, or not with these arguments."
    where = "that line" if "\n" in operator else "it"
    return Refusal(
        f"cannot lower the operator {operator}\ntorch-mlir {said}\n"
        f"Write {where} with other operators."
    )


def _name_of(op: Any) -> str:
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    return str(name).removeprefix("torch.")


def _always_fails(check: Any) -> bool:
    """torch-mlir leaves some of what it has not implemented to be found at run time."""
    is_constant = made_by(check.operands[0], "arith.constant")  # a true one has been folded away
    return bool(is_constant and check.attributes["msg"].value.lower().startswith("unimplemented"))


def _to_backend_contract(module: Any) -> list[str]:
    """Each of torch-mlir's importers leaves the dialect in a form of its own."""
    if ops_in(module, "torch.nn_module"):
        return ["torchscript-module-to-torch-backend-pipeline"]
    if any(op.attributes["name"].value[:5] == "onnx." for op in ops_in(module, "torch.operator")):
        return ["torch-onnx-to-torch-backend-pipeline"]
    return [
        "func.func(torch-match-quantized-custom-ops)",
        "torchdynamo-export-to-torch-backend-pipeline",
    ]


def _run(module: Any, pipeline: str) -> None:
    PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)


def _place_in(file: Path | None, location: str) -> str | None:
    """Text that was parsed from memory is in the file "-"."""
    found = re.search(r'"([^"]*)":(\d+)', location)
    return found and f"{file if found[1] == '-' else found[1]}:{found[2]}"
