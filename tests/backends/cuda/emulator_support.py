"""Builds an emulator for hand-written gpu modules, with the stages that a real build runs."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from backends.cuda.emulator_driver import CudaError, RemoteDriver
from scons_mlir.backends import cuda
from scons_mlir.backends.cuda import emulator
from scons_mlir.backends.cuda.emulator.extents import note_extents
from scons_mlir.cxx import Compile, Link
from scons_mlir.job import Job, perform
from scons_mlir.stage import Pipeline, Stage
from scons_mlir.toolchain import Toolchains

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Built:
    library: Path
    fatbins: list[bytes]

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
        for settings in [{"order": "reverse"}, {"order": "shuffle:1"}, {"counts": os.devnull}]:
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
    pipeline = Pipeline("test", [Stage("nvvm", passes=passes), cuda.BINARY, *emulator.STAGES])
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
    objects = [outputs[emulator.STAGES[-1].name], *_driver_objects(folders.getbasetemp())]
    link = Link(len(objects), emulator.LIBRARIES, ["-shared", "-Wl,-z,defs,--exclude-libs,ALL"])
    library = run_stage(Stage("link", function=link), objects, folder / "libcuda.so.1")
    strings = re.findall(rb'"(P\\EDU\\BA[^"]*)"', outputs["binary"].read_bytes())
    return Built(library, [re.sub(rb"\\(\\|..)", _unescape, string) for string in strings])


@contextlib.contextmanager
def fails(driver: RemoteDriver, error: str, message: str = "") -> Iterator[None]:
    """Expects CUDA_ERROR_<error>, and a new line on stderr that matches `message`."""
    before = len(driver.output())
    with pytest.raises(CudaError, match=f"^CUDA_ERROR_{error}$"):
        yield
    assert re.search(message, driver.output()[before:])


@functools.cache
def _driver_objects(parent: Path) -> list[Path]:
    folder = parent / "emulator-driver"
    folder.mkdir(exist_ok=True)
    stage = Stage("compile", function=Compile(["-Wall", "-Werror"]), needs=["cuda"])
    sources = sorted(Path(emulator.__file__).parent.glob("*.cpp"))
    return [run_stage(stage, [source], folder / f"{source.stem}.o") for source in sources]


def run_stage(stage: Stage, sources: list[Path], output: Path) -> Path:
    toolchains = Toolchains.for_project(HERE.parents[2])
    names = [stage.toolchain, *stage.needs]
    perform(stage, Job(sources, output, output, {name: toolchains[name] for name in names}))
    return output


def _unescape(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())
