"""The kernels of a finished build, and their schedules as scripts to edit."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from scons_mlir import backends
from scons_mlir.analysis.kernel import Kernel
from scons_mlir.analysis.scheduled import has_own_loops
from scons_mlir.backends.grid import kernels_and_helpers
from scons_mlir.backends.scheduling import PARAMETERS, SCHEDULE, Choose
from scons_mlir.engine.history import History
from scons_mlir.ir import Op
from scons_mlir.ir.writer import write
from scons_mlir.job import Job
from scons_mlir.kernels.scripts import OWN
from scons_mlir.kernels.templates import Renderer, Schedule
from scons_mlir.stage import Makes
from scons_mlir.toolchain import Toolchains

_HEADING = """\
// The schedule of {kernel} for {target}.
// It is the body of a transform sequence, in which %kernel is the kernel's function, or a whole
// module with a main sequence.
"""


@dataclass(frozen=True)
class Build:
    #: Its folder's name under build/.
    model: str
    target: str
    #: The output of 'choose'.
    file: Path
    #: Where the model's own files go, which is beside its SConscript.
    home: Path


def builds_in(root: Path) -> list[Build]:
    builds = []
    for listing in History(root).listings():
        if name := listing.scripts:
            file, (_, *model, folder, _) = root / name, Path(name).parts
            if file.is_file() and "check" not in model[2:]:
                home = (root / listing.overrides).parent
                builds.append(Build("/".join(model), listing.target or folder, file, home))
    return sorted(builds, key=lambda build: build.file)


class Chosen:
    def __init__(self, root: Path, build: Build) -> None:
        self._build = build
        toolchains = {"new": Toolchains.for_project(root)["new"]}
        self._job = Job([build.file], build.file, build.file, toolchains)
        module = self._job.read(build.file)
        kernels = (op for op in kernels_and_helpers(module)[0] if not has_own_loops(op))
        self.kernels = {kernel.symbol: kernel for kernel in kernels}
        owners = (op for op in module.ops if op.name == "builtin.module" and op.symbol == OWN)
        self._own = {pair.symbol: pair.body.ops[1] for op in owners for pair in op.body.ops}

    def source(self, name: str) -> str:
        kernel = self.kernels[name].clone()
        for mark in (SCHEDULE, PARAMETERS):
            kernel.attributes.pop(mark, None)
        return self._job.opt(write(kernel).encode()).decode()

    def script(self, name: str) -> str:
        """The schedule that the build gave it, with no template's marks left."""
        function = self.kernels[name]
        if schedule := self._built_in(function):
            text = Renderer().text(schedule, Kernel.of(function))
        else:
            text = self._job.opt(write(self._own[name])).decode() if name in self._own else ""
        text = re.sub(r"\n\s*\n", "\n", text).strip()
        text = re.sub(r"(?m)^((?!//).+\n)(?=//)", r"\1\n", text)  # a gap above each comment
        text = re.sub(r"\{(?=[{%#])", "{ ", text)  # the script is itself read as a template
        return f"{_HEADING.format(kernel=name, target=self._build.target)}\n{text}\n"

    def _built_in(self, function: Op) -> Schedule | None:
        stage = backends.tuned(backends.find_target(self._build.target)).making(Makes.SCRIPTS)
        choose = stage and stage.function
        if PARAMETERS not in function.attributes or not isinstance(choose, Choose):
            return None
        name, parameters = function.string(SCHEDULE), json.loads(function.string(PARAMETERS))
        family = choose.pick(Kernel.of(function)).family()
        return next((s.change(parameters) for s in family if s.template.stem == name), None)
