"""Makes one module of a model's entries, and of the setup that gives state its starting values."""

from typing import Any

import torch
from torch_mlir import ir

from .buffers import same_bits
from .dtypes import SPELLINGS
from .loading import ENTRY
from .signature import STATE, WEIGHT, state_result
from .texts import join

#: The runtime calls a function with this prefix itself. See passes/hoist.py.
_SETUP = "scons_mlir.setup.state"


def join_entries(modules: dict[str, Any]) -> Any:
    """Each module has `ENTRY`, and perhaps private functions. All are in one context."""
    (first, joined), *others = modules.items()
    if not others and first == ENTRY:
        return joined
    with joined.context:
        for name, module in modules.items():
            for op in list(module.body):
                old = op.attributes["sym_name"].value
                new = name if old == ENTRY else f"{name}.{old}"
                ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
                for function in module.body:
                    ir.SymbolTable.replace_all_symbol_uses(old, new, function)
                ir.SymbolTable.set_symbol_name(op, new)
        for _, module in others:
            for op in list(module.body):
                joined.body.append(op)
    return joined


def add_starting_values(module: Any, states: dict[str, Any]) -> dict[str, Any]:
    """Returns the weights that hold them. State starts as zeros without one."""
    starts = {n: x for n, x in states.items() if not same_bits(x, torch.zeros_like(x))}
    if not starts:
        return {}
    with module.context, ir.Location.unknown():
        types = {name: _type_of(value) for name, value in starts.items()}
        arguments = (
            f"%{role}{number}: {type} {{{key} = {ir.StringAttr.get(name)}}}"
            for number, (name, type) in enumerate(types.items())
            for role, key in (("start", WEIGHT), ("old", STATE))
        )
        results = (f"{type} {ir.DictAttr.get(state_result(name))}" for name, type in types.items())
        setup = ir.Module.parse(f"""func.func @{_SETUP}({join(arguments)}) -> ({join(results)}) {{
            return {join(f"%start{n}" for n in range(len(types)))} : {join(types.values())}
        }}""")
        module.body.append(setup.body.operations[0])
    return starts


def _type_of(tensor: Any) -> str:
    element = SPELLINGS[tensor.dtype].replace("si", "i")
    return f"tensor<{''.join(f'{size}x' for size in tensor.shape)}{element}>"
