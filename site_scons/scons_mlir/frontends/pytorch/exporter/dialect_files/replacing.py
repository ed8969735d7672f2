"""Replaces each op on tensors by a call of a function that was traced for it."""

from typing import Any

from torch.utils import _pytree as pytree
from torch_mlir import ir
from torch_mlir.dialects import func

from ..building import make, ops_in
from ..importing import import_graph
from ..linalg import ORIGIN
from ..lowering import name_of
from ..refusal import Refusal
from .arithmetic import prepare_arithmetic
from .meanings import is_known, is_special
from .reading import Call, Input, OpRefusal, find_operator, read_call
from .reshaping import RESHAPINGS
from .retracing import Selects, retrace
from .splitting import SPLITS, is_taken_apart, replace_users
from .values import cast, from_torch, to_torch

_OPERATORS = ("torch.aten.", "torch.prims.", "torch.quantized_decomposed.", "torch.operator")


class Replacer:
    """The functions are only declared until `inline`, so that no op is traced twice."""

    def __init__(self, module: Any, table: dict[Any, Any]) -> None:
        self._module, self._table = module, table
        #: By a call's repr: the function that checks its sizes or None, and that which computes.
        self._traced: dict[str, list[Any]] = {}
        #: By a function's name: a module that holds only it.
        self._imported: dict[str, Any] = {}

    def replace_what_is_ready(self) -> None:
        self._replace_each(leaving=Refusal)

    def replace_all_but_selections(self) -> None:
        """torch-mlir can break down some of those, such as nonzero."""
        self._replace_each(leaving=Selects)

    def replace_all(self) -> None:
        self._replace_each(leaving=())

    def _replace_each(self, leaving: Any) -> None:
        prepare_arithmetic(self._module)
        # Boxed numbers come last, as their users look into them.
        ops = ops_in(self._module, *_OPERATORS) + ops_in(self._module, "torch.prim.NumToTensor")
        for op in list(filter(_is_ours, ops)):  # a split erases its users
            try:
                with ir.InsertionPoint(op), op.location:
                    self._replace(op)
            except Refusal as refusal:
                if isinstance(refusal, leaving) and op.name != "torch.operator":
                    continue  # torch-mlir's next passes know the op, and may simplify it
                said = (line for line in str(refusal).splitlines() if "cannot lower" not in line)
                raise OpRefusal(op, "\n".join(said)) from None

    def _replace(self, op: Any) -> None:
        if _reshape(op, call := read_call(op)):
            return
        check, compute = self._functions_for(call)
        if check:
            _call(check, call.values)
        results = _call(compute, call.values)
        if call.results == [None]:
            results = [make("torch.prim.ListConstruct", results, op.result.type)]
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(cast(new, old.type))
        op.erase()

    def _functions_for(self, call: Call) -> list[Any]:
        if (key := repr(call)) not in self._traced:
            try:
                graphs = retrace(call, self._table)
            except Refusal:
                raise
            except Exception as error:  # PyTorch raises many kinds
                reason = str(error).strip().partition("\n")[0]
                advice = "Write it with other operators" + ", or with static sizes" * (
                    not call.is_static
                )
                raise Refusal(f"PyTorch says: {reason}\n{advice}.") from None
            self._traced[key] = [graph and self._declare(graph) for graph in graphs]
        return self._traced[key]

    def _declare(self, graph: Any) -> tuple[str, Any]:
        name = f"scons_mlir.{len(self._imported)}"
        self._imported[name] = import_graph(graph, self._module.context)
        (function,) = self._imported[name].body
        with ir.InsertionPoint(self._module.body):
            func.FuncOp(name, function.type, visibility="private")
        return name, function.type

    def inline(self) -> None:
        """MLIR's inliner refuses tm_tensor's ops."""
        for call in ops_in(self._module, "func.call"):
            if (imported := self._imported.get(call.attributes["callee"].value)) is None:
                continue
            copy = imported.body.operations[0].clone(ir.InsertionPoint(call))
            body = copy.regions[0].blocks[0]
            for argument, operand in zip(body.arguments, call.operands, strict=True):
                argument.replace_all_uses_with(operand)
            *ops, end = body
            for op in ops:
                op.location = call.location
                op.move_before(call)
            for result, value in zip(call.results, end.operands, strict=True):
                result.replace_all_uses_with(value)
            call.erase()
            copy.erase()


def _call(function: tuple[str, Any], values: list[Any]) -> list[Any]:
    name, type = function
    operands = [cast(*pair) for pair in zip(values, type.inputs, strict=True)]
    return list(func.CallOp(type.results, name, operands).results)


def _is_ours(op: Any) -> bool:
    name, results = name_of(op), [str(result.type) for result in op.results]
    if not is_known(name):
        return False
    if is_special(name):
        return True
    is_on_lists = name.split(".")[2:] == ["t"] or name == "aten._shape_as_tensor"
    gives_tensors = any("vtensor" in type for type in results)
    return gives_tensors and not is_on_lists and not find_operator(name)._schema.is_mutable


def _reshape(op: Any, call: Call) -> bool:
    """Replaces the op if it is a reshaping or a split that a trace would not keep general."""
    kind = call.name.split(".")[1].removesuffix("_copy")
    is_backwards = kind == "slice" and isinstance(step := call.arguments[-1], int) and step < 0
    is_another = call.name.endswith(".dtype") or call.name in ("prims.slice", "prims.reshape")
    if is_another or (call.is_static and not is_backwards):
        return False
    if kind not in RESHAPINGS and not (kind in SPLITS and is_taken_apart(op.result, call)):
        return False
    ORIGIN.set(call.name)
    inputs = list(map(from_torch, call.values))
    given = pytree.tree_map_only(Input, lambda each: inputs[each.position], call.arguments)
    if like := call.results[0]:
        made = RESHAPINGS[kind](like.sizes, *given)
        op.result.replace_all_uses_with(to_torch(made, op.result.type))
    else:
        replace_users(op.result, SPLITS[kind](*given))
    op.erase()
    return True
