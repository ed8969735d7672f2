"""What makes a program of the module that a script gives to mlir-runner."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from scons_mlir.cli.script.words import Unconvertible, known

#: By -entry-point-result: the type in C, and how mlir-runner prints it.
_RESULTS = {"void": ("void", ""), "i32": ("int", "%d"), "i64": ("long", "%ld")}
_RESULTS["f32"] = ("float", "%e")
_MAIN = """\
// Calls the module as mlir-runner would. The linker's --wrap=main starts the program here.
#include <stdio.h>

{type} entry(void) __asm__("{symbol}");

int __wrap_main(void) {{
  {call};
  return 0;
}}
"""


class Runner(NamedTuple):
    main: str
    clang_flags: list[str]
    libraries: list[str]


def read_runner(flags: Sequence[str]) -> Runner:
    entry, result = "main", "f32"
    libraries: list[str] = []
    # The script may name these two only by variables of its environment.
    clang_flags = ["-Wl,--wrap=main", "-lmlir_runner_utils", "-lmlir_c_runner_utils"]
    for flag in flags:
        match flag.lstrip("-").partition("="):
            case "e", _, value if re.fullmatch(r"[\w.]+", known(value)):
                entry = value
            case "entry-point-result", _, value if value in _RESULTS:
                result = value
            case "shared-libs", _, value:
                libraries += (each for each in value.split(",") if not each.endswith("\0"))
            case "O0" | "O1" | "O2" | "O3" as level, _, _:
                clang_flags.append(f"-{level}")
            case _:
                raise Unconvertible(f"mlir-runner's {known(flag)} is not converted")
    type, shown = _RESULTS[result]
    call = f'printf("{shown}\\n", entry())' if shown else "entry()"
    symbol = "__real_main" if entry == "main" else entry
    return Runner(_MAIN.format(type=type, symbol=symbol, call=call), clang_flags, libraries)
