"""Projects with each kind of input that a build must follow, for random sequences of edits."""

import contextlib
import json
import os
import sqlite3
from typing import ClassVar

from editing_support import MODEL, Model
from scons_mlir.workbench.stub import Stub
from support import tool

#: It stands for what no build can foresee, so it is in a folder that builds ignore.
TROUBLE = "__pycache__/trouble"

CODE = f"""
import os, pathlib, signal, time, helper
def scale(job):
    trouble = pathlib.Path("{TROUBLE}")
    what = trouble.read_text() if trouble.exists() else ""
    job.output.write_text("half of it")
    if what == "raise":
        raise RuntimeError
    if what == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    original = job.files[0].read_text()
    if what in ("edit", "edit and undo"):
        job.files[0].write_text("9")
    number = int(job.files[0].read_text()) * FACTOR + helper.term()
    if what == "edit and undo":
        time.sleep(0.02)  # a tick of the file system's clock
        job.files[0].write_text(original)
    number += 100 * int(open("undeclared").read()) + int(os.environ["ADDED"] or 0)
    number += 10000 * os.path.exists("optional")
    job.output.write_text(job.source.read_text().replace("constant 3", f"constant {{number}}"))
"""
HELPER = """
import argparse, functools, numpy, os, re
held = eval(os.environ["HELD"])
def term():
    found = held() if callable(held) else held
    return int(re.search("[78]0000", str(found))[0])
"""
HELD = ["numpy.array([%d])", "argparse.Namespace(n=%d)", "re.compile('%d')", "range(%d)"]
HELD += ["functools.partial(str, %d)", "(lambda n: lambda: n)(%d)", "lambda n=%d: n"]
TOOL = f"""test "$(cat {TROUBLE})" = fail && echo 'module {{' && exit 1
sed s/arith.muli/arith.%s/ | sed -f script.sed"""


class Edited(Model):
    """Every file keeps one old time, and most edits keep the size."""

    arguments = ("until=last",)
    variables: ClassVar = {}

    def put(self, name, text):
        os.utime(self.project.write(name, text), (1e9, 1e9))

    def results(self):
        return {path.name: path.read_bytes() for path in self.outputs.glob("[!.]*.*")}


class OwnStages(Edited):
    CHOICES: ClassVar = {
        "model": ["constant 2", "constant 4"],
        "factor": [1, 2],
        "file": ["5", "6"],
        "undeclared": ["1", "2"],
        "optional": [False, True],
        "variable": ["", "1000"],
        "held": [each % n for each in HELD for n in (70000, 80000)],
        "tool": ["subi", "xori"],
        "tool's file": ["s/@f/@g/", "s/@f/@h/"],
        "passes": ["canonicalize", "symbol-dce"],
        "extra": ["", '.insert(Stage("extra"), after="first")', '.drop("first")'],
    }

    def apply(self, settings):
        self.write("net.mlir", MODEL.replace("constant 2", settings["model"]))
        self.write("number", settings["file"])
        self.write("helper.py", HELPER)
        self.script("tool", TOOL % settings["tool"])
        self.put("undeclared", settings["undeclared"])
        self.put("script.sed", settings["tool's file"])
        self.put("optional", "")
        if not settings["optional"]:
            (self.root / "optional").unlink()
        self.variables = {"ADDED": settings["variable"], "HELD": settings["held"]}
        self.edit(
            'p.insert(Stage("scale", function=scale, files=["number"]), after="first")'
            '.insert(Stage("tool", tool="./tool"), after="scale")'
            f'.change("second", passes=["{settings["passes"]}"]){settings["extra"]}',
            f"FACTOR = {settings['factor']}{CODE}",
        )
        for path in (self.root / "models/net").iterdir():
            os.utime(path, (1e9, 1e9))


class WithMain(Edited):
    """The runtime is left out of the link, as compiling it for each clean build would be slow."""

    CHOICES: ClassVar = {
        **dict.fromkeys(("named.h", "inner.h", "embedded", "colon", "whole"), "12"),
        "swapped": [False, True],
    }
    arguments = ("build/net/cpu/net",)
    SCONSTRUCT = """
        from pathlib import Path
        from scons_mlir.graph.lowering import native
        DefaultEnvironment(tools=[])
        env.Append(CCFLAGS=["-include", "forced.h"], LIBPATH=["."], LIBS=[":libcolon.a"])
        env.Append(LINKFLAGS=["-Wl,--whole-archive,libwhole.a,--no-whole-archive"])
        native._objects = lambda env, part: []
        path = Path("build/net/cpu/net").absolute()
        native.link_executable(env, path, [], [env.File("main.c")], native.Native("none", []))
    """
    MAIN = """
        #define HEADER "named.h"
        extern char colon;
        char text[] = {INNER,
        #include HEADER
        #embed "embedded"
            ,
        #include "a/same.h"
        #include "b/same.h"
        };
        int main(int count, char **_) { return text[count] + colon; }
    """

    def apply(self, settings):
        self.outputs = self.root / "build/net/cpu"
        self.project.write_sconstruct(self.SCONSTRUCT)
        self.put("main.c", self.MAIN)
        self.put("forced.h", '#include "inner.h"')
        self.put("inner.h", f"#define INNER {settings['inner.h']}")
        self.put("named.h", f"{settings['named.h']},")
        self.put("embedded", settings["embedded"])
        for folder, text in zip("ba" if settings["swapped"] else "ab", ("3,", "4,"), strict=True):
            self.put(f"{folder}/same.h", text)
        for name in ("colon", "whole"):
            source = f"__attribute__((used, retain)) char {name} = {settings[name]};".encode()
            tool("new", "clang", "-c", "-xc", "-", "-o", "member.o", input=source, cwd=self.root)
            tool("new", "llvm-ar", "rcsD", f"lib{name}.a", "member.o", cwd=self.root)

    def results(self):
        return (self.outputs / "net").read_bytes()


class Scheduled(Edited):
    CHOICES: ClassVar = {"rows": "24", "more": "12", "columns": [40, 48]}
    arguments = ("until=choose",)

    def apply(self, settings):
        self.outputs = self.root / "build/net/cpu"
        program = 'env.MlirProgram("net", "net.mlir", schedules={"*": "mine.mlir"})'
        self.project.write_sconstruct(f"DefaultEnvironment(tools=[]); {program}")
        self.put("net.mlir", Stub("matmul").instantiate("matvec", "f32", [8, settings["columns"]]))
        self.put(
            "mine.mlir",
            '{% from "steps.mlir" import distribute %}{% from "parts/sizes.mlir" import rows %}\n'
            "{{ distribute(kernel, [rows]) }}",
        )
        rows = f"{{% from 'more.mlir' import more %}}{{% set rows = {settings['rows']} * more %}}"
        self.put("parts/sizes.mlir", rows)
        self.put("parts/more.mlir", f"{{% set more = {settings['more']} %}}")


class Namesakes(Edited):
    CHOICES: ClassVar = {"built": "ab", "b": "34", "override": "78"}

    def apply(self, settings):
        self.outputs = self.root / "build/m.mlir"
        self.arguments = (f"model={settings['built']}/m.mlir", "until=fuse")
        self.put("a/m.mlir", MODEL)
        self.put("b/m.mlir", MODEL.replace("constant 3", f"constant 1{settings['b']}"))
        self.put("overrides/m.mlir/prepare.mlir", MODEL.replace(" 3 ", f" {settings['override']} "))
        self.put(
            "overrides/m.mlir/prepare.mlir.origin", json.dumps({"format": 1, "model": "a/m.mlir"})
        )


class Exported(Edited):
    CHOICES: ClassVar = {"row": "12", "variable": "34", "file": "56"}
    arguments = ("model=net.py", "until=export")
    SOURCE = """
        import os, sqlite3, torch
        class Net(torch.nn.Module):
            def forward(self, x):
                (row,) = sqlite3.connect("db").execute("select * from t").fetchone()
                return x * row + int(os.environ["ADDED"]) - int(open("term").read())
        def model():
            return Net(), torch.ones(2)
    """

    def apply(self, settings):
        self.outputs = self.root / "build/net.py"
        self.variables = {"ADDED": settings["variable"]}
        self.put("net.py", self.SOURCE)
        self.put("term", settings["file"])
        (self.root / "db").unlink(missing_ok=True)
        with contextlib.closing(sqlite3.connect(self.root / "db")) as database:
            database.execute(f"create table t as select {settings['row']}")
