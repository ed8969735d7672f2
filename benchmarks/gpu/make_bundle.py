"""Makes an archive that checks and times our GPU programs on a machine that has only PyTorch.

    .venv/bin/python benchmarks/gpu/make_bundle.py [--target sm_90] [PROGRAM ...]

docs/gpu.md says how to run it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from checkpoints import write_llama
from programs import FORMAT, FULL, SMALL

from scons_mlir.workbench.stub import Stub

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MOST_BYTES = 64 * 2**20
SCONSTRUCT = """\
import scons_mlir
DefaultEnvironment(tools=[])
Environment(tools=[scons_mlir.generate]).MlirModels()
"""


def llama(project: Path, program: dict[str, Any]) -> list[str]:
    """A build reads only the shapes of the weights, so their file is one hole."""
    write_llama(project / "shapes", program["config"], values=None)
    return [f"model={ROOT / 'models/llama'}", "checkpoint=shapes"]


def resnet(project: Path, program: dict[str, Any]) -> list[str]:
    shutil.copy(HERE / "resnet.py", project)
    (project / "net.py").write_text(
        "import torch\nfrom resnet import resnet18\n\ndef model():\n"
        f"    return resnet18({program['width']}), torch.randn({program['image']})\n"
    )
    return ["model=net.py"]


def problem(project: Path, program: dict[str, Any]) -> list[str]:
    text = Stub(program["stub"]).instantiate(program["function"], program["type"], program["sizes"])
    (project / "problem.mlir").write_text(text)
    return ["model=problem.mlir"]


#: For each kind of program: what writes its sources and gives scons's variables, and its file.
KINDS: dict[str, tuple[Callable[[Path, dict[str, Any]], list[str]], str]] = {
    "llama": (llama, "llama/{}/llama"),
    "resnet": (resnet, "net.py/{}/net"),
    "matmul": (problem, "problem.mlir/{}/problem"),
    "reduction": (problem, "problem.mlir/{}/problem"),
}


def build(project: Path, program: dict[str, Any], target: str) -> Path:
    project.mkdir(parents=True, exist_ok=True)
    (project / "SConstruct").write_text(SCONSTRUCT)
    write_sources, executable = KINDS[program["kind"]]
    variables = [*write_sources(project, program), *program.get("variables", [])]
    command = [sys.executable, "-m", "SCons", "-s", f"target={target}", "emulate=yes", *variables]
    if subprocess.run(command, cwd=project).returncode:
        sys.exit(f"error: the build in {project} failed")
    return project / "build" / executable.format(target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", metavar="PROGRAM", nargs="*", help=f"of {', '.join(FULL)}")
    parser.add_argument("--target", default="sm_80", help="later GPUs run it too (default: sm_80)")
    parser.add_argument("--small", action="store_true", help="tiny sizes, to try the bundle itself")
    parser.add_argument("--work", type=Path, default=ROOT / "build/gpu", help="for its files")
    options = parser.parse_args()
    known = SMALL if options.small else FULL
    if unknown := set(options.names) - known.keys():
        parser.error(f"there is no {', '.join(unknown)}. Choose from: {', '.join(known)}.")
    programs = {name: known[name] for name in options.names or known}

    work = options.work.resolve()
    members = {file.name: file for file in HERE.glob("*.py") if not file.samefile(__file__)}
    for name, program in programs.items():
        print(f"building {name}", flush=True)
        executable = build(work / name, program, options.target)
        members[f"{name}/program"] = executable
        members[f"{name}/emulator"] = executable.with_name("emulator")
    members["bundle.json"] = work / "bundle.json"
    members["bundle.json"].write_text(json.dumps({"format": FORMAT, "programs": programs}))

    archive = work / "gpu-bundle.tar.gz"
    with tarfile.open(archive, "w:gz", compresslevel=6) as file:
        for name, path in sorted(members.items()):
            file.add(path, f"gpu-bundle/{name}")
    size = archive.stat().st_size
    if size >= MOST_BYTES:
        sys.exit(f"error: {archive} is over {MOST_BYTES >> 20} MiB. Name fewer programs.")
    print(f"{os.path.relpath(archive)}: {size / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
