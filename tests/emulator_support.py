"""Hand-written gpu modules and the emulator, both built as a real build does."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from emulator_driver import CudaError, RemoteDriver
from scons_mlir.backends import cuda
from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.device_code import to_binary
from scons_mlir.backends.cuda.extents import note_extents
from scons_mlir.engine.perform import perform
from scons_mlir.ir.syntax import unquote_bytes
from scons_mlir.job import Job
from scons_mlir.stage import Pipeline, Stage
from support import TOOLCHAINS, Project

NOTHING = "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"
#: The default, and then each way in which faults are looked for.
EVERY_SETTING = [{}, {"order": "reverse"}, {"order": "shuffle:1"}, {"counts": os.devnull}]


@dataclass(frozen=True)
class Built:
    library: Path
    fatbins: list[bytes]
    ptx: str = ""

    @contextlib.contextmanager
    def open(self, folder: Path, *, start: bool = True, **settings) -> Iterator[RemoteDriver]:
        """`order="reverse"` sets SCONS_MLIR_EMULATOR_ORDER, and so on."""
        log = folder / "output.txt"
        with contextlib.closing(RemoteDriver(self.library, log, variables(**settings))) as driver:
            if start:
                driver.start(self.fatbins)
            yield driver


def variables(**settings) -> dict[str, str]:
    return {f"SCONS_MLIR_EMULATOR_{name.upper()}": str(value) for name, value in settings.items()}


def every_emulation(target: str, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """Yields for a plain run and then, for a GPU, for each way in which faults are looked for."""
    yield
    if target.startswith("sm_"):
        for settings in EVERY_SETTING[1:]:
            with monkeypatch.context() as patch:
                for name, value in variables(**settings).items():
                    patch.setenv(name, value)
                yield


def compile_kernels(source: str, folder: Path, chip: str = "sm_80") -> dict[str, Path]:
    """Each stage's output, by its name."""
    to_nvvm = "convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv has-redux}"
    vectors = "convert-vector-to-llvm{use-vector-alignment}"
    passes = [
        note_extents,
        "convert-nvgpu-to-nvvm",
        "expand-strided-metadata",
        "affine-expand-index-ops",
        "lower-affine",
        "convert-scf-to-cf",
        cuda.attach_target(chip),
    ]
    passes += [f"gpu.module({vectors}, {to_nvvm}, reconcile-unrealized-casts, canonicalize)"]
    pipeline = Pipeline("test", [Stage("nvvm", passes=passes), *to_binary(Chip(chip), "nvvm")])
    folder.mkdir(exist_ok=True)
    model = folder / "kernels.mlir"
    model.write_text(source)
    outputs: dict[str, Path] = {}
    for stage in pipeline:
        sources = [outputs[name] for name in pipeline.inputs(stage)] or [model]
        outputs[stage.name] = run_stage(stage, sources, folder / f"{stage.name}{stage.suffix}")
    return outputs


def build(source: str, folders: pytest.TempPathFactory, chip: str = "sm_80") -> Built:
    folder = folders.mktemp("emulator")
    outputs = compile_kernels(source, folder, chip)
    strings = re.findall(r'"P\\EDU\\BA[^"]*"', outputs["binary"].read_text())
    fatbins = list(map(unquote_bytes, strings))
    return Built(emulator_for(chip, folders.getbasetemp()), fatbins, outputs["ptx"].read_text())


@functools.cache
def emulator_for(chip: str, parent: Path) -> Path:
    """Any model's will do: it is the same for all."""
    project = Project(parent / f"emulator-{chip}")
    return project.build_text(NOTHING, chip).path.with_name("emulator") / "libcuda.so.1"


@contextlib.contextmanager
def fails(driver: RemoteDriver, error: str, message: str = "") -> Iterator[None]:
    """Expects CUDA_ERROR_<error>, and a new line on stderr that matches `message`."""
    before = len(driver.output())
    with pytest.raises(CudaError, match=f"^CUDA_ERROR_{error}$"):
        yield
    assert re.search(message, driver.output()[before:])


def run_stage(stage: Stage, sources: list[Path], output: Path) -> Path:
    names = [stage.toolchain, *stage.needs]
    perform(stage, Job(sources, output, output, {name: TOOLCHAINS[name] for name in names}))
    return output
