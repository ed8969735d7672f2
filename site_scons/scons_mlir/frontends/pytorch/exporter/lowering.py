"""From torch-mlir's dialects to linalg on tensors that MLIR 21 reads."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect
from torch_mlir.passmanager import PassManager

from .building import made_by, ops_in
from .leftovers import lower_leftovers, stand_ins
from .refusal import Refusal
from .tidying import tidy

_LONGEST_REASON = 300
_OPERATORS = ("torch.aten.", "torch.operator", "torch.prims.", "torch.quantized", "tm_tensor.")
_OPERAND_LEFT = re.compile(r"failed to legalize operation 'torch\.(?:constant|prim\.List)")
_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"
FROM_FX = "torchdynamo-export-to-torch-backend-pipeline"
#: From a location and torch-mlir's reason.
_Refuse = Callable[[Any, str], Refusal]


def new_context() -> Any:
    context = ir.Context()
    torch_dialect.register_dialect(context)
    context.enable_multithreading(False)
    run_passes(ir.Module.parse("", context), _TO_LINALG)  # only passes load torch_c and tm_tensor
    return context


@contextlib.contextmanager
def explaining(
    module: Any, blame: Callable[[str], str | None] = lambda _: None, file: Path | None = None
) -> Iterator[_Refuse]:
    """Turns torch-mlir's errors into refusals. `blame` describes the operator of a location."""
    written = {str(op.location): name_of(op) for op in ops_in(module, *_OPERATORS)}

    def refuse(location: Any, reason: str) -> Refusal:
        known = filter(None, map(blame, re.findall(r'"(\w+)"', str(location))))
        if operator := next(known, None):
            return cannot_lower(operator, reason)
        place = place_in(file, location)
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
    handler = module.context.attach_diagnostic_handler(on_diagnostic)
    try:
        yield refuse
    except ir.MLIRError:
        # An operator that nothing lowered is reported at one of its constants, which others share.
        left = ops_in(module, *_OPERATORS)
        if left and said_of_operands:
            raise refuse(left[0].location, "failed to legalize") from None
        if refusals:
            raise refusals[0] from None
        raise
    handler.detach()  # the next entry has the same context


def lower(module: Any, refuse: _Refuse) -> None:
    """In place."""
    run_passes(module, FROM_FX)
    _to_linalg(module)
    with module.context:
        lower_leftovers(module, refuse)
        tidy(module)
    clean_up(module)
    for op in ops_in(module, "cf.assert"):
        if _always_fails(op):
            raise refuse(op.location, op.attributes["msg"].value)


def _to_linalg(module: Any) -> None:
    """The last pass only looks for ops that are left. It gets a copy without our stand-ins."""
    if not stand_ins(module) and not ops_in(module, "torch.prim.If"):
        run_passes(module, _TO_LINALG)
        return
    passes = str(PassManager.parse(f"builtin.module({_TO_LINALG})", module.context))
    passes, _, verify = passes.removeprefix("builtin.module(").removesuffix(")").rpartition(",")
    run_passes(module, passes)
    copy = module.operation.clone(False)
    # A branch that only chooses between two tensors has become a select, which it would reject.
    for op in stand_ins(copy) + ops_in(copy, "arith.select"):
        op.result.replace_all_uses_with(op.operands[len(op.operands) - 1])
        op.erase()
    run_passes(copy, verify)


def clean_up(module: Any) -> None:
    run_passes(module, "inline,symbol-dce,resolve-shaped-type-result-dims,canonicalize,cse")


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


def name_of(op: Any) -> str:
    name = op.attributes["name"].value if op.name == "torch.operator" else op.name
    return str(name).removeprefix("torch.")


def _always_fails(check: Any) -> bool:
    """torch-mlir leaves some of what it has not implemented to be found at run time."""
    is_constant = made_by(check.operands[0], "arith.constant")  # a true one has been folded away
    return bool(is_constant and check.attributes["msg"].value.lower().startswith("unimplemented"))


def run_passes(module: Any, pipeline: str) -> None:
    PassManager.parse(f"builtin.module({pipeline})", module.context).run(module.operation)


def place_in(file: Path | None, location: Any) -> str | None:
    """Text that was parsed from memory is in the file "-"."""
    found = re.search(r'"([^"]*)":(\d+)', str(location))
    return found and f"{file if found[1] == '-' else found[1]}:{found[2]}"
