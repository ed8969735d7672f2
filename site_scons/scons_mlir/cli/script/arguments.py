"""Tells a tool's inputs and its output from its flags."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from scons_mlir.cli.script.words import Unconvertible
from scons_mlir.stage import flags

_LLVM_VALUED = re.compile(
    r"--?(mcpu|march|mattr|mtriple|filetype|relocation-model|code-model|passes|x|O"
    r"|e|entry-point-result|shared-libs)"
)
_CLANG_VALUED = re.compile(
    r"-([ILlDUx]|isystem|iquote|include|target|Xlinker|Xclang|mllvm|rpath|MF|MT|z|u)"
)


@dataclass
class Arguments:
    flags: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    output: str | None = None


def parse_arguments(tool: str, words: Sequence[str]) -> Arguments:
    given, rest = Arguments(), iter(words)
    is_clang = tool.startswith("clang")
    for word in rest:
        if output := re.fullmatch(r"-o(.*)" if is_clang else r"--?o(?:=(.*))?", word, re.DOTALL):
            given.output = output[1] or next(rest, "")
            if not given.output:
                raise Unconvertible("-o lacks a file")
        elif word == "-" or not word.startswith("-"):
            given.inputs.append(word)
        elif is_clang and _CLANG_VALUED.fullmatch(word):
            value = next(rest, "")
            is_joined = len(word) == 2 or word in ("-isystem", "-iquote", "-include", "-rpath")
            given.flags += [word + value] if is_joined and word != "-z" else [word, value]
        elif flags.takes_value(word) or (not is_clang and _LLVM_VALUED.fullmatch(word)):
            given.flags.append(f"{word}={next(rest, '')}")
        else:
            given.flags.append(word)
    return given
