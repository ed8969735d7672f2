"""Times llama for sm_80 in a new checkout with an empty home, served by a shared cache.

    .venv/bin/python benchmarks/cached_build.py

It needs nginx, which it starts on loopback. The weights come from the hub's cache on this machine.
"""

import compileall
import importlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from scons_mlir.system.files import sha256

ROOT = Path(__file__).parents[1]
SCONS = [str(Path(sys.executable).with_name("scons")), "-s", "model=llama", "target=sm_80"]
RUNS = 5


def check_out(source: Path, folder: Path) -> Path:
    ignore = shutil.ignore_patterns("__pycache__")
    for name in ("site_scons", "models", "toolchains"):
        shutil.copytree(source / name, folder / name, symlinks=True, ignore=ignore)
    shutil.copy(source / "SConstruct", folder)
    compileall.compile_dir(folder / "site_scons", quiet=1)  # as pip and sconsw do
    return folder


def visible_files(folder: Path) -> dict[str, str]:
    build = folder / "build"
    names = (file.relative_to(build) for file in build.rglob("*") if file.is_file())
    return {str(name): sha256(build / name) for name in names if "/." not in f"/{name}"}


def cached_build(first: Path, folder: Path, url: str) -> float:
    check_out(first, folder)
    environment = os.environ | {"SCONS_MLIR_HOME": str(folder / "home")}
    start = time.perf_counter()
    subprocess.run([*SCONS, f"cache={url}"], cwd=folder, env=environment, check=True)
    seconds = time.perf_counter() - start
    if (folder / "home/toolchains").exists():
        sys.exit("the second checkout installed a toolchain")
    if visible_files(folder) != visible_files(first):
        sys.exit("the two checkouts differ")
    return seconds


def main() -> None:
    sys.path.append(str(ROOT / "tests"))
    start_nginx = importlib.import_module("cache_support").nginx
    with tempfile.TemporaryDirectory() as scratch, start_nginx(Path(scratch, "nginx")) as nginx:
        first = check_out(ROOT, Path(scratch, "first"))
        subprocess.run([*SCONS, f"cache={nginx.url}", "upload=yes"], cwd=first, check=True)
        times = [cached_build(first, Path(scratch, str(n)), nginx.url) for n in range(RUNS)]
        blobs = [blob.stat().st_size for blob in nginx.files("cas/*")]
        print(f"{len(os.sched_getaffinity(0))} cores")
        print(f"identical files:  {len(visible_files(first))}")
    print(f"downloaded:       {len(blobs)} entries, {sum(blobs) / 1e6:.1f} MB, no toolchain")
    print(f"second checkout:  {statistics.median(times):.2f} s (at most {max(times):.2f} s)")


if __name__ == "__main__":
    main()
