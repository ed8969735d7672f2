"""Where everything that projects share is kept."""

import os
from pathlib import Path


def home() -> Path:
    """`$SCONS_MLIR_HOME`, else a folder in the user's cache. It may not exist yet."""
    if chosen := os.environ.get("SCONS_MLIR_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("scons-mlir")
