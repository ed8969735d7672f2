"""Makes an archive that checks and times our GPU programs on a machine that has only PyTorch.

    .venv/bin/python benchmarks/gpu/make_bundle.py [--target sm_90] [PROGRAM ...]

docs/gpu.md says how to run it.
"""

import argparse
import json
import os
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from building import build, build_file
from checkpoints import write_llama
from programs import FORMAT, FULL, SMALL
from sweep import build_programs, choose_kernels

from cases import Case
from scons_mlir.workbench.stub import Stub

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MOST_BYTES = 64 * 2**20
#: Of the sweep's kernels. On a GPU, each costs the start of a process.
SAMPLE, SMALL_SAMPLE = 300, 10


def llama(project: Path, program: dict[str, Any]) -> list[str]:
    """A build reads only the shapes of the weights, so their file is one hole."""
    write_llama(project / "shapes", program["config"], values=None)
    return [f"model={ROOT / 'models/llama'}", "checkpoint=shapes", f"context={program['context']}"]


def network(project: Path, program: dict[str, Any]) -> list[str]:
    shutil.copy(HERE / "architectures.py", project)
    made = f"NETWORKS[{program['network']!r}](*{program['arguments']})"
    (project / "net.py").write_text(
        "import torch\nfrom architectures import NETWORKS\n\ndef model():\n"
        f"    return {made}, torch.randn({program['shape']})\n"
    )
    return ["model=net.py"]


def problem(project: Path, program: dict[str, Any]) -> list[str]:
    text = Stub(program["stub"]).instantiate(program["function"], program["type"], program["sizes"])
    (project / "problem.mlir").write_text(text)
    return ["model=problem.mlir"]


#: For each kind of program: what writes its sources and gives scons's variables, and its file.
KINDS: dict[str, tuple[Callable[[Path, dict[str, Any]], list[str]], str]] = {
    "llama": (llama, "llama/{}/llama"),
    "network": (network, "net.py/{}/net"),
    "matmul": (problem, "problem.mlir/{}/problem"),
    "reduction": (problem, "problem.mlir/{}/problem"),
}


def build_program(project: Path, program: dict[str, Any], target: str) -> Path:
    project.mkdir(parents=True, exist_ok=True)
    write_sources, executable = KINDS[program["kind"]]
    build(project, target, *write_sources(project, program), *program.get("variables", []))
    return project / "build" / executable.format(target)


def build_cases(work: Path, target: str, small: bool) -> Iterator[tuple[Path, dict[str, Case]]]:
    """Programs with their cases: those of the tests, and a sample of the sweep."""
    for model in sorted(ROOT.glob("tests/cases/*.mlir"))[: 2 if small else None]:
        case = Case.load(model.with_suffix(".npz"), relative=1e-5, absolute=1e-6)
        yield build_file(work, target, model), {model.stem: case}
    kernels = choose_kernels(sample=SMALL_SAMPLE if small else SAMPLE)
    for program, entries in build_programs(kernels, target, work):
        yield program, {kernel.name: kernel.case(seed=0) for kernel in entries}


def add_cases(members: dict[str, Path], work: Path, target: str, small: bool) -> None:
    for executable, cases in build_cases(work, target, small):
        members[f"cases/{executable.name}/program"] = executable
        members["emulator"] = executable.with_name("emulator")
        for name, case in cases.items():
            members[f"cases/{executable.name}/{name}.npz"] = file = work / f"{name}.npz"
            case.save(file)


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
        if program["kind"] == "cases":
            add_cases(members, work / name, options.target, options.small)
            continue
        executable = members[f"{name}/program"] = build_program(
            work / name, program, options.target
        )
        members["emulator"] = executable.with_name("emulator")  # it is the same for all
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
