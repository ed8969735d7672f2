"""`python launch.py REQUEST ANSWER`: both are JSON files, and the request names a command."""

import faulthandler
import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path

#: Under any plainer name, this package could hide one of the model's own modules.
_PACKAGE = "scons_mlir_exporter"


def _main() -> None:
    faulthandler.enable(all_threads=False)
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location(_PACKAGE, here / "__init__.py")
    assert spec
    sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    request, answer = map(Path, sys.argv[1:])
    del sys.argv[1:]  # the model's file may parse them
    commands = importlib.import_module(f"{_PACKAGE}.commands")
    commands.perform(json.loads(request.read_bytes()), answer)
    os._exit(0)  # unloading PyTorch takes a second, and the model may have left threads


if __name__ == "__main__":
    _main()
