"""`python launch.py REQUEST ANSWER`: both are JSON files, and the request names a command."""

import faulthandler
import importlib
import json
import os
import site
import sys
import types
from pathlib import Path
from typing import Any

_HERE = Path(__file__).resolve().parent
_ROOT = "scons_mlir_frontends"


def load(name: str) -> Any:
    """A module of a front end's program. The packages above those are the build's own."""
    for package in ([], ["onnx"], ["pytorch"]):
        stand_in = types.ModuleType(".".join([_ROOT, *package]))
        stand_in.__path__ = [str(_HERE.parents[1].joinpath(*package))]
        sys.modules.setdefault(stand_in.__name__, stand_in)
    return importlib.import_module(f"{_ROOT}.{name}")


def _perform(request: dict[str, Any], reads: Any) -> None:
    source, output = Path(request["source"]), Path(request["output"])
    if request["command"] == "export":
        model = load("onnx.importer.files").read_model(source)  # before PyTorch, which takes long
        load("onnx.importer.exporting").export(model, source, request["fixed"], output)
    else:
        given = request["fixed"], list(map(Path, request["inputs"])), request["options"]
        load("onnx.importer.judging").judge(source, *given, output)


def _main() -> None:
    faulthandler.enable(all_threads=False)
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    request, answer = json.loads(Path(sys.argv[1]).read_bytes()), Path(sys.argv[2])
    if packages := request.get("packages"):
        site.addsitedir(packages)
    load("pytorch.exporter.commands").answer_with(_perform, request, answer)
    os._exit(0)  # unloading PyTorch takes a second


if __name__ == "__main__":
    _main()
