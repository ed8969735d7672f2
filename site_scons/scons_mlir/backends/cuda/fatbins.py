"""From PTX to the fatbins that a program carries."""

import functools
import os
import tempfile
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Assemble:
    """Puts a gpu.binary for each unit of the PTX in the place of the gpu.modules."""

    chip: Chip

    def __call__(self, job: Job) -> None:
        if len(job.sources) != 2:
            raise UserError("it reads two stages: the one with the gpu.modules, and their PTX")
        job.output.write_bytes(attempt(job, self._by_unit) or self._as_one(job))

    def _by_unit(self, job: Job, units: Units) -> bytes:
        file, texts = DeviceAndHost(job.source), ptx.divide(_ptx_of(job))
        objects = map(self._object, units.map(functools.partial(self._fatbin, job), texts))
        binaries = zip(map(ENTRY_NAME.findall, texts), objects, strict=True)
        return file.with_binaries(list(binaries)).encode()

    def _as_one(self, job: Job) -> bytes:
        file = job.read(job.source)
        if device := merge_gpu_modules(file):
            device.name, device.regions, device.attributes = "gpu.binary", [], {}
            device.properties = {
                "sym_name": quote(device.symbol),
                "objects": f"[{self._object(self._fatbin(job, _ptx_of(job)))}]",
                "offloadingHandler": "#gpu.select_object",
            }
        return job.opt(file)

    def _object(self, fatbin: bytes) -> str:
        """cuobjdump looks in this section."""
        return (
            f'#gpu.object<#nvvm.target<chip = "{self.chip.name}">, '
            f'properties = {{section = ".nv_fatbin"}}, {quote(fatbin)}>'
        )

    def _fatbin(self, job: Job, code: str) -> bytes:
        """With machine code, and with the PTX: for later GPUs, and for the emulator."""
        number = self.chip.name.removeprefix("sm_")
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
