"""Writes steps as an SConstruct. All that came from the script is in strings and comments."""

import json
import keyword
from collections.abc import Sequence
from pathlib import Path

from scons_mlir.cli.script.steps import Chain, Step
from scons_mlir.engine.cxx import identifier
from scons_mlir.stage import flags

_WIDTH = 100
_START = """\
from SCons.Script import DefaultEnvironment, Environment

import scons_mlir
{imports}
DefaultEnvironment(tools=[])  # or every build would first search for compilers
env = Environment(tools=[scons_mlir.generate])
"""
#: Later steps may read a file that a missing line would have changed.
_UNFINISHED = """\
print("warning: results may differ from the script's. Do the SConstruct's to-dos; delete this line")
"""
_RESERVED = ("print", "env", "scons_mlir", "rewrites", "Stage", "Environment", "DefaultEnvironment")


def write_sconstruct(chain: Chain, script: str) -> str:
    names: dict[Step, str] = {}
    blocks = []
    for step in chain.steps:
        call = _call(step, names)
        names[step] = _variable(step, [*_RESERVED, *names.values()])
        heading = _comment(f"{script}, line {step.line}")
        blocks.append(heading + _statement(f"{names[step]} = env.", *call))
    is_rewritten = any(
        step.upgrade or (step.tool == "mlir-opt" and not all(map(flags.is_flag, step.arguments)))
        for step in chain.steps
    )
    start = _START.format(imports="from scons_mlir import rewrites\n" * is_rewritten)
    if problems := [
        _comment(f"To do, from line {n}: {why}.") for n, why in sorted({*chain.skipped})
    ]:
        problems.append(_UNFINISHED)
    return "\n".join([start, *problems, *blocks])


def _call(step: Step, names: dict[Step, str]) -> tuple[str, list[str], list[str], list[str]]:
    """The method, its files, its list of flags, and what follows that."""
    inputs = [names[each] if isinstance(each, Step) else _file(each) for each in step.inputs]
    files = [_file(step.output), inputs[0] if len(inputs) == 1 else f"[{', '.join(inputs)}]"]
    words = list(map(_string, step.arguments))
    if step.tool == "mlir-opt":
        passes = filter(None, [step.upgrade, *step.arguments])
        words = [_string(word) if flags.is_flag(word) else f"rewrites.{word}" for word in passes]
        toolchain = [f"toolchain={_string(step.toolchain)}"] * (step.toolchain != "new")
        return "MlirOpt", files, words, toolchain
    if step.tool == "mlir-translate":
        return "MlirTranslate", files, words, []
    if step.tool.startswith("clang"):
        return "MlirClang", files, words, ['tool="clang++"'] * (step.tool == "clang++")
    if step.tool == "llc" and any(word.endswith("-filetype=obj") for word in step.arguments):
        return "MlirObject", files, words, []
    tool = _string(step.tool)
    stage = f"scons_mlir.Stage({tool}, tool={tool}, arguments=[{', '.join(words)}])"
    return "MlirStage", [*files, stage], [], []


def _statement(
    start: str, method: str, files: list[str], words: list[str], options: list[str]
) -> str:
    def arguments(listed: str) -> list[str]:
        return files if method == "MlirStage" else [*files, listed, *options]

    listed = f"[{', '.join(words)}]"
    if len(line := f"{start}{method}({', '.join(arguments(listed))})") <= _WIDTH:
        return f"{line}\n"
    if len(listed) + 5 > _WIDTH:
        listed = "".join(["[\n", *(f"        {word},\n" for word in words), "    ]"])
    return "".join(
        [f"{start}{method}(\n", *(f"    {each},\n" for each in arguments(listed)), ")\n"]
    )


def _variable(step: Step, taken: Sequence[str]) -> str:
    path = Path(step.output)
    name = identifier(path.stem if path.suffix == ".mlir" else path.name)
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _file(name: str) -> str:
    return _string(f"./{name}" if name.startswith("#") else name)  # or SCons would drop the #


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else ascii(text)


def _comment(text: str) -> str:
    return "# " + "".join(letter if letter.isprintable() else " " for letter in text) + "\n"
