"""Passes an import on to the installed package of this name. Written by scons-mlir.

Without this folder, Python would take the model's library beside it for that package.
"""

import importlib.util
import sys
from pathlib import Path

_name, _path, _here = __name__, sys.path, Path(__file__).parents[1].resolve()
del sys.modules[_name]
sys.path = [folder for folder in _path if Path(folder).resolve() != _here]
try:
    _spec = importlib.util.find_spec(_name)
finally:
    sys.path = _path
if not _spec or not _spec.loader:
    raise ModuleNotFoundError(f"No module named {_name!r}", name=_name)
sys.modules[_name] = _package = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_package)
