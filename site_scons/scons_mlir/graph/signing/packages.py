"""The signature of an installed package, from the digests that its installer recorded."""

import functools
import hashlib
import re
import sys
from pathlib import Path

from scons_mlir.system.shipped import PACKAGE, site_folders

_UNSIGNED = {*sys.stdlib_module_names, "SCons", PACKAGE.name}


@functools.cache
def digest_of_package(name: str) -> str | None:
    """None unless an installed package has this top-level name."""
    if name in _UNSIGNED:
        return None
    for site in map(Path, site_folders()):
        if (site / name).exists() or any(site.glob(f"{name}.*")):
            records = sorted(site.glob(f"{name}-*.dist-info/RECORD"))
            records = records or sorted(site.glob("*.dist-info/RECORD"))
            line = re.compile(
                rb"^%b[/.][^,]*,sha256=[^,]*" % re.escape(name.encode()), re.MULTILINE
            )
            lines = (found for record in records for found in line.findall(record.read_bytes()))
            return hashlib.sha256(b"\n".join(sorted(lines))).hexdigest()
    return None
