"""A model in a folder of its own, with a short pipeline that tests edit."""

import subprocess
import sys
import textwrap
from pathlib import Path

from support import Project, stages_run

MODEL = """\
func.func @f(%x: i32) -> i32 {
  %a = arith.constant 2 : i32
  %b = arith.constant 3 : i32
  %c = arith.addi %a, %b : i32
  %d = arith.muli %x, %c : i32
  return %d : i32
}
"""

_SCONSCRIPT = """\
from scons_mlir import Pipeline, Stage, Transform
Import("env")
{code}
short = Pipeline("short", [
    Stage("first", passes=["cse"]),
    Stage("second", passes=["canonicalize"]),
    Stage("last", passes=["convert-to-llvm"]),
])
env.MlirProgram("net", "net.mlir", pipeline=short, edit=lambda p: {edit})
"""


class Model:
    def __init__(self, root):
        self.project = Project(root, "DefaultEnvironment(tools=[]); env.MlirModels()")
        self.root = root
        self.outputs = root / "build/net/cpu-short"
        self.write("net.mlir", MODEL)
        self.edit()

    def write(self, name, text):
        return self.project.write(f"models/net/{name}", text)

    def script(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)

    def edit(self, edit="p", code=""):
        self.write("SConscript", _SCONSCRIPT.format(edit=edit, code=textwrap.dedent(code)))

    def insert(self, fields, code=""):
        self.edit(f'p.insert(Stage("mine", {fields}), after="first")', code)

    def try_build(self, *arguments):
        return self.project.try_scons("until=last", "cache=off", *arguments)

    def build(self, *arguments):
        return self.project.scons("until=last", "cache=off", *arguments)

    def ran(self, *arguments):
        return stages_run(self.build(*arguments))

    def file(self, stage):
        (path,) = self.outputs.glob(f"??-{stage}.mlir")
        return path

    def files(self):
        return sorted(path.name for path in self.outputs.iterdir())


_SMALL = """\
import sys
from pathlib import Path
DefaultEnvironment(tools=[])
sys.path.insert(0, Dir(".").abspath)
def stage(target="out.txt", **fields):
    return env.MlirStage(target, "in.txt", Stage("mine", toolchain=None, **fields))
"""


class Small(Project):
    def __init__(self, root, *lines):
        super().__init__(root, _SMALL + "\n".join(lines))
        self.write("in.txt", "in")

    def output(self, *arguments, name="out.txt", **options):
        self.scons(f"cache={self.root / '.cache'}", name, *arguments, **options)
        return (self.root / name).read_text()

    def follows(self, name, template="{}", **options):
        for word in ("one", "three"):
            self.write(name, template.format(word))
            assert self.output(**options) == word


def override(root, *arguments):
    command = [Path(sys.executable).with_name("scons-mlir"), "override", *arguments]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)
