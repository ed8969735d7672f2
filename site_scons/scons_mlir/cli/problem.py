"""Make a small model around one kernel, with a schedule to edit and to time."""

from __future__ import annotations

import argparse
import contextlib
import fnmatch
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from scons_mlir import backends
from scons_mlir.backends.scheduling import SCRIPTS
from scons_mlir.errors import UserError, suggestion
from scons_mlir.job import our_command
from scons_mlir.toolchain.project import find_root
from scons_mlir.workbench.chosen import Build, Chosen, builds_in
from scons_mlir.workbench.lone_kernel import write_caller
from scons_mlir.workbench.stub import SHIPPED, Stub

_SCONSTRUCT = """\
from SCons.Script import DefaultEnvironment, Environment

import scons_mlir

DefaultEnvironment(tools=[])
Environment(tools=[scons_mlir.generate]).MlirModels("problems")
"""
_SCONSCRIPT = """\
from SCons.Script import Import
{imports}
Import("env")

env.MlirProgram(
    "{name}",
{arguments}    schedules={{
{schedules}    }},
)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="action", required=True)
    create = commands.add_parser("create", help="from a function of a stub file")
    create.add_argument("stub", metavar="STUB", help=f"a file, or one of {', '.join(SHIPPED)}")
    create.add_argument("function", metavar="FUNCTION")
    create.add_argument("type", metavar="TYPE", type=str.lower, help="of the elements, such as f32")
    create.add_argument("sizes", metavar="SIZES", type=int, nargs="*")
    create.add_argument("--target", default="cpu,sm_80", help="with commas (default: cpu,sm_80)")

    extract = commands.add_parser("extract", help="from a kernel of a model that has been built")
    extract.add_argument("model", metavar="MODEL", help="its folder's name under build/")
    extract.add_argument("kernel", metavar="KERNEL", help="its name, or the start of that")
    extract.add_argument("--target", help="where the model has been built for several")
    extract.add_argument("--size", type=int, default=64, help="for open sizes (default: 64)")
    for command in (create, extract):
        command.add_argument("--name", help="of the new model and its folder")

    listing = commands.add_parser("list", help="show the functions of stub files")
    listing.add_argument("stubs", metavar="STUB", nargs="*", help="default: those that ship")


def run(options: argparse.Namespace) -> None:
    try:
        {"create": _create, "extract": _extract, "list": _list}[options.action](options)
    except BrokenPipeError:  # the reader, such as head, has enough
        pass
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}") from None


def _list(options: argparse.Namespace) -> None:
    for stub in map(Stub, options.stubs or SHIPPED):
        for function in stub.functions():
            sizes = " ".join(f"SZ{n + 1}" for n in range(stub.size_count(function)))
            print(f"{stub.name} {function} TYPE {sizes}\n    {stub.summary(function)}")


def _create(options: argparse.Namespace) -> None:
    model = Stub(options.stub).instantiate(options.function, options.type, options.sizes)
    targets = list(dict.fromkeys(backends.find_target(t).name for t in options.target.split(",")))
    shape = "x".join(map(str, options.sizes))
    problem = _Problem(options.name or f"{options.function}_{options.type}_{shape}".rstrip("_"))
    arguments = ['"problem.mlir"', f'target="{targets[0]}"']
    scripts: dict[str, list[Path]] = {}
    with problem.making():
        (problem.folder / "problem.mlir").write_text(model)
        problem.write_sconscript(arguments, {})
        builds = {build.target: build for build in problem.build_until_choose(targets)}
        schedules = {}
        for target in targets:
            chosen = Chosen(problem.root, builds[target])
            for kernel in chosen.kernels:
                which = f"-{kernel}" if len(chosen.kernels) > 1 else ""
                script = schedules[f"{target}:{kernel}"] = problem.folder / f"{target}{which}.mlir"
                script.write_text(chosen.script(kernel))
                scripts.setdefault(target, []).append(script)
        problem.write_sconscript(arguments, schedules)
    problem.tell(scripts)


def _extract(options: argparse.Namespace) -> None:
    if options.size < 1:
        raise UserError("--size must be at least 1")
    root = find_root(Path.cwd())
    build = _find_build(root, options.model, options.target)
    chosen = Chosen(root, build)
    kernel = _find_kernel(options.kernel, list(chosen.kernels))
    problem = _Problem(options.name or f"{kernel}-{build.target}")
    script = build.home / SCRIPTS / build.model / build.target / f"{kernel}.mlir"
    arguments = ['["call.mlir", "kernel.mlir"]', f'target="{build.target}"']
    with problem.making():
        (problem.folder / "kernel.mlir").write_text(chosen.source(kernel))
        (problem.folder / "call.mlir").write_text(
            write_caller(chosen.kernels[kernel], options.size)
        )
        problem.write_sconscript(
            [*arguments, "export=lone_kernel.JOIN", "edit=lone_kernel.as_it_is"],
            {f"{build.target}:{kernel}": script},
            imports="\nfrom scons_mlir.workbench import lone_kernel\n",
        )
        if not script.exists():  # one that is there serves the kernel already
            script.parent.mkdir(parents=True, exist_ok=True)
            script.write_text(chosen.script(kernel))
    problem.tell({build.target: [script]})
    print(f"\nThat script also serves the kernel in {build.model}, until you delete it.")


def _find_build(root: Path, model: str, target: str | None) -> Build:
    builds = builds_in(root)
    found = [build for build in builds if build.model.lower() == Path(model).name.lower()]
    if not found:
        known = suggestion(model, sorted({build.model for build in builds})) if builds else ""
        raise UserError(f"'{model}' has not been built here with schedules. Build it. {known}")
    by_folder = {build.file.parent.name: build for build in found}  # a target, and any pipeline
    if not target and len(found) == 1:
        return found[0]
    if target and (
        build := by_folder.get(target) or by_folder.get(backends.find_target(target).name)
    ):
        return build
    raise UserError(f"'{model}' is built for {', '.join(by_folder)}. Name one with --target.")


def _find_kernel(word: str, kernels: Sequence[str]) -> str:
    found = fnmatch.filter(kernels, f"{word}*")
    if len(found) != 1:
        fault = f"'{word}' names {len(found) or 'no'} kernels. Choose one of these:"
        raise UserError("\n  ".join([fault, *(found or kernels)]))
    return found[0]


class _Problem:
    """A model's folder in the project at hand, and the commands that build it."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise UserError(f"the name '{name}' may hold only letters, digits, _ . and -")
        self.name = name
        self.root = find_root(Path.cwd())
        sconstruct = self.root / "SConstruct"
        takes_models = sconstruct.is_file() and b"MlirModels(" in sconstruct.read_bytes()
        # Beside an only model, another would make `model=` needed in every command.
        is_listed = takes_models and len(list(self.root.glob("models/*/SConscript"))) > 1
        self.folder = self.root / ("models" if is_listed else "problems") / name
        is_apart = sconstruct.exists() and not takes_models
        self._sconstruct = sconstruct.with_suffix(".problems") if is_apart else sconstruct
        self._options = [] if self.root == Path.cwd() else ["-C", os.path.relpath(self.root)]
        self._options += ["-f", self._sconstruct.name] if is_apart else []
        self._options.append(f"model={name if is_listed else os.path.relpath(self.folder)}")

    @contextlib.contextmanager
    def making(self) -> Iterator[None]:
        """Nothing is left of a problem that could not be made."""
        if self.folder.exists():
            raise UserError(
                f"{os.path.relpath(self.folder)} is already there. Delete it, or give a --name."
            )
        self.folder.mkdir(parents=True)
        try:
            if not self._sconstruct.exists():
                self._sconstruct.write_text(_SCONSTRUCT)
            yield
        except BaseException:
            shutil.rmtree(self.folder)
            raise

    def write_sconscript(
        self, arguments: Sequence[str], schedules: Mapping[str, Path], imports: str = ""
    ) -> None:
        pairs = (
            f'"{pattern}": {json.dumps(os.path.relpath(file, self.folder), ensure_ascii=False)}'
            for pattern, file in schedules.items()
        )
        text = _SCONSCRIPT.format(
            imports=imports,
            name=self.name,
            arguments="".join(f"    {argument},\n" for argument in arguments),
            schedules="".join(f"        {pair},\n" for pair in pairs),
        )
        (self.folder / "SConscript").write_text(text)

    def build_until_choose(self, targets: Sequence[str]) -> list[Build]:
        command = [sys.executable, "-m", "SCons", "-s", *self._options]
        if subprocess.run([*command, f"target={','.join(targets)}", "until=choose"]).returncode:
            raise UserError(
                "the problem does not build, so it was not made. Mend its stub or sizes."
            )
        builds = [build for build in builds_in(self.root) if build.model == self.name]
        if not {*targets} <= {build.target for build in builds}:
            raise UserError("this function gives no kernels to schedule. Write it on tensors.")
        return builds

    def tell(self, scripts: Mapping[str, Sequence[Path]]) -> None:
        scons = our_command().removesuffix("-mlir")
        print(f"Made {os.path.relpath(self.folder)}.")
        for target, files in scripts.items():
            command = shlex.join([scons, "-s", *self._options, f"target={target}"])
            code = "PTX" if target.startswith("sm_") else "assembly"
            print(f"\nFor {target}, edit {', '.join(map(os.path.relpath, files))}")
            for purpose, words in (
                ("Show the transformed IR", "until=schedule show"),
                (f"Show the {code}", "show"),
                ("Check its numbers", "check"),
                ("Benchmark it", "bench"),
            ):
                print(f"  # {purpose}\n  {command} {words}")
