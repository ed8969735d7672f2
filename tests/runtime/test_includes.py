"""Builds do not scan the runtime's sources, so these may include only what their steps sign."""

import re

from scons_mlir.engine.cxx import RUNTIME


def test_the_runtime_includes_only_public_headers_and_those_beside_it():
    for file in [*RUNTIME.rglob("*.cpp"), *RUNTIME.rglob("*.h")]:
        for name in re.findall(r'#include "(.*)"', file.read_text()):
            assert re.fullmatch(r"(scons_mlir/)?\w+\.h", name), file
