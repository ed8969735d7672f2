"""Building a model in a project of its own."""

import subprocess
import sys
from pathlib import Path

_SCONSTRUCT = """\
import scons_mlir
DefaultEnvironment(tools=[])
Environment(tools=[scons_mlir.generate]).MlirModels()
"""


def build(project: Path, target: str, *variables: str) -> None:
    project.mkdir(parents=True, exist_ok=True)
    (project / "SConstruct").write_text(_SCONSTRUCT)
    command = [sys.executable, "-m", "SCons", "-s", f"target={target}", "emulate=yes", *variables]
    if subprocess.run(command, cwd=project).returncode:
        sys.exit(f"error: the build in {project} failed")


def build_file(project: Path, target: str, model: Path, *variables: str) -> Path:
    """Returns the executable."""
    build(project, target, f"model={model}", *variables)
    return project / "build" / model.name / target / model.stem
