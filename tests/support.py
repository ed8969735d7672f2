"""Drives scons and the executables that it builds, as a user does."""

import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from scons_mlir.toolchain import Toolchains

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests/cases"
TOOLCHAINS = Toolchains.for_project(ROOT)
TARGETS = ["cpu", "sm_80"]

_HEADER = """\
import scons_mlir
from scons_mlir import Pipeline, Stage
env = Environment(tools=[scons_mlir.generate])
"""


def tool(toolchain, name, *arguments, **options):
    """The standard output of a pinned tool."""
    chain = TOOLCHAINS[toolchain]
    command = [chain.tool(name), *arguments]
    done = subprocess.run(command, env=chain.environment(), capture_output=True, **options)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def refusal(done):
    """The message of a run that failed as it should: with an error, and no traceback or crash."""
    assert done.returncode > 0, done.stdout + done.stderr
    assert "error: " in done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    return done.stderr


def stages_run(done):
    """The names of the steps that a build performed, not those that the cache served."""
    return re.findall(r"^([\w-]+) +\S.* \([\d.]+ s\)$", done.stdout, re.MULTILINE)


def save_weights(file, arrays):
    """As a safetensors file."""
    header, end = {}, 0
    for name, array in arrays.items():
        dtype, span = f"{array.dtype.kind.upper()}{array.itemsize * 8}", [end, end + array.nbytes]
        header[name], end = {"dtype": dtype, "shape": array.shape, "data_offsets": span}, span[1]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    data = b"".join(array.tobytes() for array in arrays.values())
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


class Project:
    """A user's own project. Without an SConstruct of its own, it builds what `model=` names."""

    def __init__(self, root, sconstruct="env.MlirModels()"):
        self.root = root
        self.write_sconstruct(sconstruct)

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def write_sconstruct(self, text):
        self.write("SConstruct", _HEADER + textwrap.dedent(text))

    def try_scons(self, *arguments, environment=None):
        return subprocess.run(
            [sys.executable, "-m", "SCons", "-Q", *map(str, arguments)],
            cwd=self.root,
            env=os.environ | (environment or {}),
            capture_output=True,
            text=True,
        )

    def scons(self, *arguments, environment=None):
        return succeeded(self.try_scons(*arguments, environment=environment))

    def build_file(self, model, target, *arguments):
        """Builds a model's file, with the emulator where the target has one."""
        self.scons(f"model={model}", f"target={target}", "emulate=yes", *arguments)
        return Executable(self.root / "build" / Path(model).name / target / Path(model).stem)

    def build_text(self, text, target, *arguments):
        return self.build_file(self.write("net.mlir", text), target, *arguments)


class Executable:
    """It runs on the emulator if that was built beside it."""

    def __init__(self, path):
        self.path = path

    def try_run(self, *arguments, **options):
        environment = os.environ | {"LD_LIBRARY_PATH": str(self.path.parent / "emulator")}
        command = [self.path, *map(os.fspath, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, **options)
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()  # keeps each \r
        return done

    def run(self, *arguments, **options):
        return succeeded(self.try_run(*arguments, **options))

    def input_options(self, inputs):
        options = []
        for position, array in enumerate(inputs):
            path = self.path.parent / f"input{position}.npy"
            np.save(path, array)
            options += ["--input", path]
        return options

    def __call__(self, *inputs, options=()):
        folder = self.path.parent / "results"
        for old in folder.glob("*.npy"):
            old.unlink()
        self.run(*self.input_options(inputs), "--output", folder, *options)
        return [np.load(folder / f"{n}.npy") for n in range(len(list(folder.iterdir())))]
