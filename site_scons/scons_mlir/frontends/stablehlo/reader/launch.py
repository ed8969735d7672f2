"""`python launch.py REQUEST ANSWER`: both are JSON files, and the request names a function."""

import faulthandler
import json
import os
import pkgutil
import sys
import types
from pathlib import Path

_HERE = Path(__file__).resolve().parent
#: Their own __init__.py would import the build's packages, which this interpreter has not.
_BARE_PACKAGES = ("", "frontends", "frontends/jax", "frontends/pytorch", "frontends/stablehlo")


def _main() -> None:
    faulthandler.enable(all_threads=False)
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _HERE]
    for folder in _BARE_PACKAGES:
        package = types.ModuleType(".".join(Path("scons_mlir", folder).parts))
        package.__path__ = [str(_HERE.parents[2] / folder)]
        sys.modules[package.__name__] = package
    from scons_mlir.frontends.pytorch.exporter.reads import Reads
    from scons_mlir.frontends.pytorch.exporter.refusal import Refusal, blaming

    request = json.loads(Path(sys.argv[1]).read_bytes())
    Refusal.answer = Path(sys.argv[2])
    del sys.argv[1:]  # the model's file may parse them
    os.environ["JAX_PLATFORMS"] = "cpu"  # the reference results are the same on any machine
    reads = Reads()
    try:
        with blaming("JAX failed"):
            pkgutil.resolve_name(f"scons_mlir.frontends.{request['command']}")(request, reads)
    except Refusal as refusal:
        refusal.leave()
    else:
        Refusal.answer.write_text(json.dumps({**reads.answer(), "notes": []}))
    os._exit(0)  # the model may have left threads


if __name__ == "__main__":
    _main()
