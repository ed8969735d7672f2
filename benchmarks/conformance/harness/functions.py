"""An exported module as text that can stand beside others in one file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_WEIGHT = re.compile(r' \{scons_mlir\.weight = "([^"]*)"\}')


@dataclass
class Function:
    """`@forward` and its callees, in MLIR. It takes its inputs and then the constants."""

    text: str
    constants: list[Any]

    @staticmethod
    def of(module: Any, weights: Mapping[str, Any]) -> "Function":
        for function in module.body:
            if "scons_mlir.call" in function.attributes:
                del function.attributes["scons_mlir.call"]
        text = "\n".join(each.operation.get_asm(use_local_scope=True) for each in module.body)
        return Function(_WEIGHT.sub("", text), [weights[name] for name in _WEIGHT.findall(text)])
