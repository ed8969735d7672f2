"""target=kokkos beside PyTorch: ResNet-18 from Python, and examples/timestep built with CMake.

python benchmarks/kokkos.py resnet18
python benchmarks/kokkos.py timestep --kokkos PREFIX

PREFIX is an install of Kokkos that suits the machine's own compiler. The timing runs in the `torch`
toolchain's Python, where this file is started again.
"""

import argparse
import importlib
import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples/timestep"
STEP = 0.01  # as in the example


def build(case: str, kokkos: str | None) -> None:
    scons = [sys.executable, "-m", "SCons", "-Q"]
    if case == "resnet18":
        subprocess.run([*scons, "model=resnet18", "target=kokkos", "module"], cwd=ROOT, check=True)
        return
    configure = ["cmake", "-Bbuild/cmake", "-DCMAKE_BUILD_TYPE=Release", f"-DKokkos_ROOT={kokkos}"]
    for command in (scons, configure, ["cmake", "--build", "build/cmake"]):
        subprocess.run(command, cwd=EXAMPLE, check=True)


def median_ms(work: Callable[[], Any], runs: int) -> float:
    times = []
    for _ in range(runs + 2):
        started = time.perf_counter()
        work()
        times.append(1e3 * (time.perf_counter() - started))
    return statistics.median(times[2:])


def report(what: str, ours: float, theirs: float) -> None:
    print(f"{what}: Kokkos {ours:.3f} ms, PyTorch {theirs:.3f} ms, ratio {ours / theirs:.2f}")


def resnet18() -> None:
    import timm
    import torch
    from PIL import Image  # type: ignore[import-not-found]

    folder = ROOT / "build/resnet18/kokkos"
    sys.path.insert(0, str(folder))
    ours = importlib.import_module("resnet18").forward
    checkpoint = json.loads((folder.parent / ".checkpoint-location").read_text())["folder"]
    module = runpy.run_path(str(ROOT / "models/resnet18/classifier.py"))["model"](checkpoint)[0]
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(module.eval()))
    photograph = next(Path(sys.prefix).glob("lib/*/site-packages/skimage/data/chelsea.png"))
    image = prepare(Image.open(photograph).convert("RGB"))[None]
    found, expected = (
        torch.as_tensor(forward(image)).topk(5).indices[0].tolist() for forward in (ours, module)
    )
    print(f"top five of {photograph.name}: Kokkos {found}, PyTorch {expected}")
    if found != expected:
        sys.exit("error: they differ")
    report("one image", median_ms(lambda: ours(image), 9), median_ms(lambda: module(image), 9))


def timestep() -> None:
    import torch

    module = runpy.run_path(str(EXAMPLE / "force.py"))["model"]()[0]
    program, weights = EXAMPLE / "build/cmake/timestep", EXAMPLE / "build/force/export"
    for cells, steps in ((64, 2000), (1000, 200), (20000, 15)):
        command = [str(part) for part in (program, weights, cells, steps)]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        energy, ours = map(float, re.findall(r"^\w+ (\S+)", printed, re.M))
        state = torch.arange(6 * cells).double().sin().reshape(cells, 6)
        theirs = median_ms(lambda: state.add_(module(state), alpha=STEP), steps - 2)  # noqa: B023
        error = abs(energy / state.square().sum().item() - 1)
        if not error < 1e-11:
            sys.exit(f"error: after {steps} steps the energies differ by {error:.1e}")
        report(f"a step of {cells} cells (error {error:.0e})", ours, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", choices=["resnet18", "timestep"])
    parser.add_argument("--kokkos", type=os.path.abspath, metavar="PREFIX")
    parser.add_argument("--time", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        import torch

        with torch.no_grad():
            (resnet18 if options.case == "resnet18" else timestep)()
        return
    if options.case == "timestep" and not options.kokkos:
        parser.error("timestep needs --kokkos")
    build(options.case, options.kokkos)

    from scons_mlir.toolchain import Toolchains

    chain = Toolchains.for_project(ROOT)["torch"]
    command = [str(chain.tool("python")), "-P", __file__, options.case, "--time"]
    sys.exit(subprocess.run(command, env=chain.environment()).returncode)


if __name__ == "__main__":
    main()
