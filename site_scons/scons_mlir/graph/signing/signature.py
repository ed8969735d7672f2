"""What a stage does, as digests of its passes, its command, its code and its files."""

import functools
import hashlib
import json
import re
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scons_mlir.errors import UserError
from scons_mlir.graph.project import project
from scons_mlir.graph.signing import code, modules
from scons_mlir.graph.signing.packages import digest_of_package
from scons_mlir.graph.signing.values import Describer
from scons_mlir.stage import Stage, Transform
from scons_mlir.system.digests import identity
from scons_mlir.system.shipped import PACKAGE

_RUNNER = (
    "engine/passes.py",
    "job/opt.py",
    "job/releases.py",
    "job/transforms.py",
    "stage/flags.py",
)
_RUNTIME = f"{PACKAGE}/runtime/"
#: Code with one of these may reach any module.
_IMPORTS_BY_NAME = re.compile(r"\b(importlib|import_module|__import__|sys\.modules|pkgutil)\b")


def sign(stage: Stage) -> dict[str, str]:
    """One digest for each aspect, so that a change can be named. The stage's name is none."""
    return Signer().sign(stage)


def nodes_named(stage: Stage) -> list[Any]:
    """The SCons nodes that its Python code uses. The build may not have made them yet."""
    finder = Describer()
    finder.describe((stage.function, *filter(callable, stage.passes)))
    return finder.nodes


def digest_of(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()


class Signer(Describer):
    """Keeps the files that it has read, to name the one that changes."""

    def __init__(self) -> None:
        super().__init__()
        self.data: dict[Path, tuple[str | None, list[int] | None]] = {}
        #: The files of all the modules that the code leads to.
        self.modules: set[Path] = set()
        #: The installed packages that the user's code uses.
        self.packages: dict[str, str] = {}
        #: Why the signature may miss a change.
        self.doubt: str | None = None
        self.imports_by_name = False
        #: What was signed, less the contents of files.
        self.description = ""
        self._users: set[types.ModuleType] = set()
        self._folders: dict[Path, list[Path]] = {}

    @property
    def users_files(self) -> set[Path]:
        """Those of the Python code that is not ours."""
        return self.scripts | {file for file in self.modules if code.is_users_file(file)}

    def sign(self, stage: Stage) -> dict[str, str]:
        runner = _digest_of_runner()
        if any(map(callable, stage.passes)):
            runner += self._file_of_code(PACKAGE / "ir/__init__.py")
        if stage.per_kernel:
            runner += self._file_of_code(PACKAGE / "engine/per_kernel.py")
        steps = [step.path if isinstance(step, Transform) else step for step in stage.passes]
        words: list[str | Path] = [*stage.arguments]
        folders = [word for word in words if isinstance(word, Path) and word.is_dir()]
        aspects = {
            "passes": [[s if isinstance(s, str) else callable(s) for s in steps], stage.removes],
            "command": [stage.tool, stage.arguments],
            "code": [runner, [s for s in steps if not isinstance(s, str)], stage.function],
            "files": [self.contents(path) for path in (*stage.files, *folders)],
        }
        try:
            described = {name: self.describe(value) for name, value in aspects.items()}
        except RecursionError:
            raise UserError(
                "its Python code uses values that are nested too deep to sign"
            ) from None
        if self._users or self.users_files:
            described["code"] = described["code"], self._users_modules()
        texts = {name: json.dumps(value) for name, value in described.items()}
        self.description = "".join(texts.values())
        signed = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}
        signed |= {f"package {name}": digest for name, digest in sorted(self.packages.items())}
        for name in filter(None, (stage.toolchain, *stage.needs)):
            signed[f"toolchain {name}"] = project().toolchains[name].digest
        return signed

    def file(self, path: Path) -> str | None:
        is_runtimes = str(path).startswith(_RUNTIME)
        self.data[path] = (_runtime_file if is_runtimes else project().digests.with_identity)(path)
        return self.data[path][0]

    def contents(self, path: Path) -> str | None:
        """The digest of a file, or of all the files in a folder."""
        if (digest := self.file(path)) or not path.is_dir():
            return digest
        files = self._folders[path] = list(_walk(path))
        return digest_of([(str(file.relative_to(path)), self.file(file)) for file in files])

    def edited_since(self) -> Path | None:
        """A file that may not have been what was signed when the stage read it."""
        for path, (digest, then) in self.data.items():
            if digest and (identity(path) != then or project().digests.of(path) != digest):
                return path
        for path, files in self._folders.items():
            if list(_walk(path)) != files:
                return path
        for path in self.modules | self.scripts:
            source = code.read_source(path)
            # A module may be imported only when the stage runs.
            if not source.is_loaded or (path in self.modules and identity(path) != source.identity):
                return path
        return None

    def path(self, path: Path) -> object:
        return self.file(path) or project().name_of(path)

    def module(self, module: types.ModuleType | None) -> object:
        if not module or re.fullmatch(r"scons_mlir(\.stage(\.\w+)?)?", module.__name__):
            return None
        if code.is_users(module):
            self._users.add(module)
        elif not code.file_of(module):
            self._package(module.__name__)
            return None
        file = code.file_of(module)
        return module.__name__, file and self._file_of_code(file)

    def imports(self, text: str, folder: Path) -> object:
        return sorted(map(self._file_of_code, code.imports_in(text, folder)))

    def users_text(self) -> str:
        modules = sorted(self.users_files - self.scripts)
        texts = (code.read_source(file).text.decode(errors="replace") for file in modules)
        return "\n".join([*self.texts, *texts])

    def _users_modules(self) -> object:
        """The values of all that the code can reach, and the packages that they import."""
        signed: dict[types.ModuleType, object] = {}
        while True:
            text = self.users_text()
            self.imports_by_name = bool(_IMPORTS_BY_NAME.search(text))
            reached = modules.loaded().keys() if self.imports_by_name else self.modules
            self._users |= {modules.loaded()[file] for file in reached & modules.loaded().keys()}
            if not (waiting := self._users - signed.keys()):
                break
            signed |= {module: self._values(module) for module in waiting}
        doubts = (pair for module in signed for pair in modules.values_of(module).doubts.items())
        self.doubt = min((doubt for name, doubt in doubts if name in self.names), default=None)
        for name in code.names_imported(text):
            self._package(name)
        return sorted(map(json.dumps, signed.values()))

    def _values(self, module: types.ModuleType) -> object:
        values = modules.values_of(module)
        self.names |= values.names
        self.scripts |= values.scripts
        self.texts += values.texts
        used = sorted(json.dumps(self.module(each)) for each in values.modules)
        return self.module(module), values.digest, used, [*map(self.path, sorted(values.paths))]

    def _package(self, module: str) -> None:
        name = module.partition(".")[0]
        if digest := digest_of_package(name):
            self.packages[name] = digest

    def _file_of_code(self, file: Path) -> str:
        self.modules |= code.with_imports(file)
        return _module_digest(file)


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Follows links, except those that lead back up."""
    above = (*above, folder.resolve())
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if path.name == "__pycache__":
            continue
        yield path
        if path.is_dir() and path.resolve() not in above:
            yield from _walk(path, above)


@functools.cache
def _runtime_file(path: Path) -> tuple[str | None, list[int] | None]:
    """No step writes these, and many read the same headers. `edited_since` still looks."""
    return project().digests.with_identity(path)


@functools.cache
def _digest_of_runner() -> str:
    return "".join(code.read_source(PACKAGE / name).digest for name in _RUNNER)


@functools.cache
def _module_digest(file: Path) -> str:
    files = code.with_imports(file)
    return digest_of(sorted((each.name, code.read_source(each).digest) for each in files))
