"""Prints the SHA-256 of every stage's file for a fixed set of models, on every target.

    .venv/bin/python benchmarks/stage_digests.py > before.txt    # and after a change, compare

A change that only restructures the code must leave them all the same.
"""

import argparse
import hashlib
import importlib
import shutil
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TARGETS = "cpu-x86-64-v3,sm_80,kokkos,spirv-cpu,vulkan"
SHIPPED = ["llama", "resnet18", "minilm", "matmul", "spmv"]
GRAPHS = 30

SCONSTRUCT = """\
import scons_mlir
from pathlib import Path
DefaultEnvironment(tools=[])
env = Environment(tools=[scons_mlir.generate])
if "model" in ARGUMENTS:
    env.MlirModels()
else:
    for file in sorted(Path("files").iterdir()):
        env.MlirProgram(file.stem, str(file))
"""


def write_files(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for model in [*ROOT.glob("tests/cases/*.mlir"), ROOT / "tests/program/ops.mlir"]:
        shutil.copy(model, folder)
    sys.path.append(str(ROOT / "tests"))
    random_graph = importlib.import_module("program.graph_control").random_graph
    graphs = []
    for seed in range(GRAPHS):
        graph, results = random_graph(seed)
        graphs.append(graph.function(f"g{seed}", results))
    (folder / "graphs.mlir").write_text("".join(graphs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pattern", nargs="?", default="*", help=f"of files, {', '.join(SHIPPED)}")
    parser.add_argument("--work", type=Path, default=ROOT / "build/digests", help="for its files")
    options = parser.parse_args()
    work = options.work.resolve()
    shutil.rmtree(work / "build", ignore_errors=True)
    write_files(work / "files")
    (work / "SConstruct").write_text(SCONSTRUCT)
    for model in (name for name in ["files", *SHIPPED] if fnmatch(name, options.pattern)):
        chosen = [f"model={model}"] * (model != "files")
        for variables in [f"target={TARGETS}"], ["target=sm_80", "pipeline=reference"]:
            # A target may refuse a model. It then lacks those files, before and after.
            command = [sys.executable, "-m", "SCons", "-s", "-k", *chosen, *variables]
            subprocess.run(command, cwd=work, stdout=sys.stderr)
    for file in sorted(work.glob("build/**/[0-9][0-9]-*")):
        print(hashlib.sha256(file.read_bytes()).hexdigest(), file.relative_to(work / "build"))


if __name__ == "__main__":
    main()
