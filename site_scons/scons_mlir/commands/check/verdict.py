"""The check itself."""

import contextlib
import itertools
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scons_mlir.analysis.scheduled import SCRIPTED
from scons_mlir.backends.gpu.marks import BF16, TF32
from scons_mlir.commands.check.compare import TOLERANCES, difference, error_of, is_like_noise
from scons_mlir.commands.check.runs import Runner
from scons_mlir.errors import UserError
from scons_mlir.kernels.integer_dots import ROUNDED
from scons_mlir.kernels.pairs import PAIRS

_ROUNDING = "\ntf32= or activations= rounds its products, which may be the cause. Check without it."


@dataclass(frozen=True)
class Tracing:
    """The model twice, with kernels that report: as built, and with plain schedules on the CPU."""

    built: Runner
    plain: Runner
    #: The output of the stage 'schedule'.
    scheduled: Path


@dataclass(frozen=True)
class Check:
    subject: Runner
    #: A .npz with the inputs in0, … and the right results out0, …, or another build of the model.
    reference: Path | Runner
    tracing: Tracing | None
    #: The model as linalg, which shows the float types that it computes in.
    linalg: Path
    #: Its kernels, which say whether products round to bf16, or to tf32 or int16, taken as f16.
    kernels: Path | None

    def run(self, arguments: Sequence[str]) -> Iterator[str]:
        """Yields a line for each entry that agrees, and raises UserError at one that does not."""
        entries = self.subject.entries()
        named = [b for a, b in itertools.pairwise(arguments) if a == "--entry"]
        if named:
            entries = [entry for entry in entries if entry["name"] == named[-1]] or entries[:1]
        elif (
            len(entries) > 1
            and isinstance(self.reference, Path)
            and not _is_by_entry(self.reference)
        ):
            raise UserError(f"say which entry {self.reference} is for, with args='--entry NAME'")
        for entry in entries:
            if not entry["results"] and any(other["results"] for other in entries):
                yield f"{self.subject.title}: '{entry['name']}' has no result to compare"
                continue
            given = [*arguments, "--random", *([] if named else ["--entry", entry["name"]])]
            with self.subject.machine.scratch() as folder:
                yield self._check_entry(entry, given, Path(folder))

    def _check_entry(self, entry: dict[str, Any], arguments: list[str], folder: Path) -> str:
        if isinstance(self.reference, Path):
            inputs, expected, nudged = _read_recorded(self.reference, entry["name"], folder)
            arguments, source = [*inputs, *arguments], self.reference.name
        else:
            expected, source, nudged = self.reference.results(arguments), self.reference.title, []
        results = self.subject.results(arguments)
        name = f"{self.subject.title}: '{entry['name']}'"
        if len(results) != len(expected):
            raise UserError(f"{name} has {len(results)} results, and {source} {len(expected)}")
        if not any(np.isfinite(array).any() for array in expected):
            raise UserError(
                f"{name} gives no finite number to compare. If other inputs would, give them with "
                "args='--input FILE ...'."
            )
        narrowest, remark = self._narrowest_float(), ""
        for position, (got, wanted) in enumerate(zip(results, expected, strict=True)):
            element = "f" if wanted.dtype.kind in "fc" else "i"
            found = difference(got, wanted, element, narrowest)
            if found and nudged and is_like_noise(got, wanted, nudged[position]):
                remark = " as nearly as its roundings to integers allow"
            elif found:
                raise UserError(
                    f"{name} disagrees with {source}: result {position} {found}.\n"
                    + self._blame(arguments, narrowest)
                    + _ROUNDING * bool(self._rounded_types())
                )
        error = max(map(error_of, results, expected))
        agrees = f"{name} agrees with {source}{remark}"
        return f"{agrees}; its largest error is {error:.1e} of an element's scale"

    def _narrowest_float(self) -> str:
        text = self.linalg.read_text(encoding="utf-8", errors="replace")
        rounded = (
            r"(?:arith\.(?:add|sub|mul|div|trunc)f|(?:math|linalg|tosa)\.\w+)[ \"].*?(b?f\d\d)>*$"
        )
        used = set(re.findall(rounded, text, re.MULTILINE)) & TOLERANCES.keys()
        return max(used | self._rounded_types(), key=TOLERANCES.__getitem__, default="f32")

    def _rounded_types(self) -> set[str]:
        kernels = self.kernels.read_bytes() if self.kernels else b""
        marks = {TF32: "f16", BF16: "bf16", PAIRS: "bf16", ROUNDED: "f16"}
        return {type for mark, type in marks.items() if mark.encode() in kernels}

    def _blame(self, arguments: list[str], narrowest: str) -> str:
        if not self.tracing:
            return "This pipeline has no separate kernels to compare; look through its stages."
        if self.kernels and SCRIPTED.encode() in self.kernels.read_bytes():
            return "A script has scheduled the model's loops. Check it again without that script."
        with (
            self.tracing.built.trace(arguments) as built,
            self.tracing.plain.trace(arguments) as plain,
        ):
            for number, (got, wanted) in enumerate(zip(built, plain, strict=False), 1):
                found = difference(got.array, wanted.array, got.element, narrowest)
                if found and not self._makes_pairs(got.kernel):
                    return (
                        f"The first kernel to differ from plain loops is {got.kernel}, with the "
                        f"schedule '{self._schedule_of(got.kernel)}': output {number} of the run "
                        f"{found}.\nSee it in {self.tracing.scheduled}."
                    )
        return (
            "Every kernel agrees with plain loops, so the fault is in the reference or in a stage "
            "up to 'split'."
        )

    def _makes_pairs(self, kernel: str) -> bool:
        """Those are rounded floats in integers. The product that reads them shows any fault."""
        text = self.kernels.read_text(encoding="utf-8") if self.kernels else ""
        body = text.partition(f"@{kernel}(")[2].partition("func.func")[0]
        return kernel.startswith("map_") and (PAIRS in body or ROUNDED in body)

    def _schedule_of(self, kernel: str) -> str:
        assert self.tracing
        text = self.tracing.scheduled.read_text(encoding="utf-8")
        found = re.search(rf'@{kernel}\(.*scons_mlir\.schedule = "([^"]*)"', text)
        return found[1] if found else "unknown"


def _is_by_entry(file: Path) -> bool:
    """Whether a .npz has arrays for several entries, as in decode/in0."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:
        return any("/" in name for name in archive.namelist())
    return False


def _read_recorded(file: Path, entry: str, folder: Path) -> tuple[list[str], list[Any], list[Any]]:
    """The runner's options for the recorded inputs, the recorded results, and any nudged ones."""
    prefix = f"{entry}/" if _is_by_entry(file) else ""
    try:
        with np.load(file) as archive:
            inputs, outputs, nudged = (
                [archive[f"{kind}{n}"] for n in range(sum(key.startswith(kind) for key in archive))]
                for kind in (f"{prefix}in", f"{prefix}out", f"{prefix}nudged")
            )
    except Exception as error:  # NumPy raises many kinds, from zipfile and zlib too
        raise UserError(
            f"{file} cannot be read: {error}. Save it with numpy.savez, as in0, … and out0, …."
        ) from None
    options = []
    for position, array in enumerate(inputs):
        np.save(folder / f"in{position}.npy", array)
        options += ["--input", str(folder / f"in{position}.npy")]
    return options, outputs, nudged
