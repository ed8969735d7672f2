"""MlirModels: a project whose models are folders, chosen by `model=`."""

from pathlib import Path
from typing import Any

from SCons.Script import COMMAND_LINE_TARGETS, GetOption

from scons_mlir.errors import UserError, suggestion
from scons_mlir.graph import aliases, variables
from scons_mlir.graph.methods.program import mlir_program
from scons_mlir.graph.project import project
from scons_mlir.system import shipped

_ALIASES = {
    "run": "build, then run the executable with args=",
    "check": "build, then compare the results with the exporter's, or with plain loops",
    "bench": "build, then time the model and each of its kernels",
    "tune": "search for faster schedules, and save them for later builds",
    "show": "print the kernels' PTX or assembly, or the output of the stage until=",
    "report": "write an HTML page about the stages and the kernels",
    "package": "make an archive that runs on any machine with glibc and the driver",
    "library": "make a static and a shared C library, with a header",
    "module": "make a Python module",
    "wheel": "make a Python module that pip can install, with its weights",
    "test": "run the project's tests",
}


def mlir_models(env: Any, folder: str = "models") -> None:
    """Reads the chosen model's SConscript, which imports `env`, then checks the command line."""
    own = shipped.models_in(Path(env.Dir(folder).abspath))
    scripts = shipped.models_in(shipped.MODELS) | own
    chosen = variables.given("model") or (next(iter(own)) if len(own) == 1 else None)
    if chosen:
        _read_model(env, chosen, scripts)
    elif COMMAND_LINE_TARGETS != ["test"] and not GetOption("help"):
        raise UserError(f"say which model to build with model=. {suggestion('', scripts)}")
    aliases.add_test(env)
    variables.refuse_unknown()
    for word in COMMAND_LINE_TARGETS:
        if word.isalpha() and word not in (*_ALIASES, "build") and not _is_known(env, word):
            raise UserError(f"unknown command '{word}'. {suggestion(word, _ALIASES)}")
    env.Help(_help(scripts))


def _read_model(env: Any, chosen: str, scripts: dict[str, Path]) -> None:
    path = variables.as_path(chosen)
    by_name = {name.lower(): script for name, script in scripts.items()}
    script = scripts.get(chosen) or by_name.get(chosen.lower()) or path / "SConscript"
    if script.is_relative_to(shipped.MODELS) and (path / "SConscript").is_file():
        script = path / "SConscript"  # a folder of the user's own by that name
    if script.is_file():
        env.SConscript(env.fs.File(str(script)), exports={"env": env})
    elif path.is_file():
        mlir_program(env, path.stem, path, folder=path.name)
    elif path.suffix or "/" in chosen:
        raise UserError(f"model={chosen}: there is no file {project().short(path)}")
    else:
        raise UserError(f"unknown model '{chosen}'. {suggestion(chosen, scripts)}")


def _is_known(env: Any, word: str) -> bool:
    """Whether it is a file, or one of the targets and aliases that the project has declared."""
    return Path(word).exists() or word in env.Dir("#").entries or bool(env.ans.lookup(word))


def _help(scripts: dict[str, Path]) -> str:
    lines = ["Usage: scons [variable=value ...] [command]", "", "Variables:"]
    lines += [f"  {name + '=':<12} {meaning}" for name, meaning in variables.DECLARED.items()]
    lines += ["", "Commands (without one, it builds):"]
    lines += [f"  {name:<12} {meaning}" for name, meaning in _ALIASES.items()]
    return "\n".join([*lines, "", f"Models: {', '.join(scripts)}", ""])
