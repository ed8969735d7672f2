"""From PTX to the fatbins that a program carries."""

import functools
import os
import tempfile
from pathlib import Path

from scons_mlir.backends.cuda.chip import Chip
from scons_mlir.backends.cuda.device_module import DeviceAndHost, merge_gpu_modules
from scons_mlir.backends.cuda.listings import ENTRY_NAME
from scons_mlir.engine.per_kernel import attempt
from scons_mlir.errors import UserError
from scons_mlir.ir.syntax import quote
from scons_mlir.ir.units import ptx
from scons_mlir.job import Job, ToolFailure
from scons_mlir.job.units import Units


def assemble(chip: Chip, job: Job) -> None:
    """Puts a gpu.binary for each unit of the PTX in the place of the gpu.modules."""
    if len(job.sources) != 2:
        raise UserError("it reads two stages: the one with the gpu.modules, and their PTX")
    job.output.write_bytes(attempt(job, functools.partial(_by_unit, chip)) or _as_one(chip, job))


def _by_unit(chip: Chip, job: Job, units: Units) -> bytes:
    file, texts = DeviceAndHost(job.source), ptx.divide(_ptx_of(job))
    fatbins = units.map(functools.partial(_fatbin, chip, job), texts)
    objects = (_object(chip, fatbin) for fatbin in fatbins)
    binaries = zip(map(ENTRY_NAME.findall, texts), objects, strict=True)
    return file.with_binaries(list(binaries)).encode()


def _as_one(chip: Chip, job: Job) -> bytes:
    file = job.read(job.source)
    if device := merge_gpu_modules(file):
        device.name, device.regions, device.attributes = "gpu.binary", [], {}
        device.properties = {
            "sym_name": quote(device.symbol),
            "objects": f"[{_object(chip, _fatbin(chip, job, _ptx_of(job)))}]",
            "offloadingHandler": "#gpu.select_object",
        }
    return job.opt(file)


def _object(chip: Chip, fatbin: bytes) -> str:
    """cuobjdump looks in this section."""
    return (
        f'#gpu.object<#nvvm.target<chip = "{chip.name}">, '
        f'properties = {{section = ".nv_fatbin"}}, {quote(fatbin)}>'
    )


def _fatbin(chip: Chip, job: Job, code: str) -> bytes:
    """With machine code, and with the PTX: for later GPUs, and for the emulator."""
    number = chip.name.removeprefix("sm_")
    with tempfile.TemporaryDirectory() as folder:
        cubin, text, fatbin = (Path(folder, name) for name in ("cubin", "ptx", "fatbin"))
        text.write_text(code, "ascii", "replace")  # ptxas takes only ASCII, even in comments
        try:
            job.run("ptxas", f"-arch=sm_{number}", "-O3", text, "-o", cubin, toolchain="cuda")
        except ToolFailure as failure:
            named = str(failure).replace(str(text), str(job.sources[1]))
            failure.args = (named.replace(str(cubin), os.devnull),)
            raise
        text.write_text("\n" + text.read_text())  # fatbinary drops the first line
        images = [
            f"--image3=kind={kind},sm={number},file={path}"
            for kind, path in (("elf", cubin), ("ptx", text))
        ]
        job.run("fatbinary", "-64", *images, f"--create={fatbin}", toolchain="cuda")
        return fatbin.read_bytes()


def _ptx_of(job: Job) -> str:
    return job.sources[1].read_text("utf-8-sig", "replace")
