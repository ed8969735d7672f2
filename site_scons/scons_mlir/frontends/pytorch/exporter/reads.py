"""What only the interpreter knows of a model's inputs. The build watches the files it opens."""

import contextlib
import importlib.machinery
import importlib.metadata
import os
import site
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

#: The build hides most variables, which could change how PyTorch itself runs, behind this prefix.
_HIDDEN = "SCONS_MLIR_HIDDEN_"
_SYSTEM = ("/usr/lib", "/usr/share")
#: What these name is temporary or downloaded, or says how to download.
_VARIABLES = (
    *("TMPDIR", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
#: These read only their own settings from the environment.
_FRAMEWORKS = {
    *("torch", "transformers", "timm", "huggingface_hub", "hf_xet", "safetensors", "sympy"),
    *("httpx", "httpx2", "requests", "urllib3", "filelock", "tqdm"),
}
#: A module's name and one of these is where an import looks.
_MODULE_ENDINGS = ("", "/__init__.py", ".py", *importlib.machinery.EXTENSION_SUFFIXES)


class Reads:
    def __init__(self) -> None:
        #: The local files of Python that have run.
        self.sources: set[str] = set()
        self._files: set[Path] = set()
        self._listed: set[Path] = set()
        self._variables: set[str] = set()
        self._searched = set(map(Path, sys.path))
        self._watching = False
        self._model_folder = Path()
        hidden = (name for name in list(os.environ) if name.startswith(_HIDDEN))
        self._hidden = {name.removeprefix(_HIDDEN): os.environ.pop(name) for name in hidden}
        self._installed = [Path(os.__file__).parent, Path(__file__).parent]
        self._installed += map(Path, [*site.getsitepackages(), site.getusersitepackages()])
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        #: These count only where the model itself is inside them.
        self._elsewhere = [
            *map(Path, [*_SYSTEM, *filter(None, map(os.environ.get, _VARIABLES))]),
            *(caches / name for name in ("huggingface", "torch")),
            *(Path(p, name) for p in (sys.prefix, sys.base_prefix) for name in ("bin", "lib")),
            *(Path(sys.prefix, name) for name in ("share", "ssl")),
        ]

    def answer(self) -> dict[str, list[str]]:
        """`files` may be missing. `searched` are the folders that imports have listed."""
        searched = {*self._searched, *map(Path, [*sys.path, *sys.path_importer_cache])}
        lists = {
            "files": self._files,
            "listed": set(filter(self._is_local, self._listed)),
            "searched": {folder.absolute() for folder in searched},
            "not_local": {*self._not_local(), *map(Path.resolve, self._not_local())},
        }
        spelled = {name: sorted(map(str, paths)) for name, paths in lists.items()}
        return spelled | {"variables": sorted(self._variables)}

    def add_installed_packages(self) -> None:
        """An interpreter that is not pinned is known by the record of each package that it used."""
        owners = importlib.metadata.packages_distributions()
        for name in {owner for module in list(sys.modules) for owner in owners.get(module, ())}:
            files = importlib.metadata.files(name) or ()
            self._files |= {Path(f.locate()) for f in files if f.name in ("RECORD", "PKG-INFO")}

    @contextlib.contextmanager
    def watching(self, model_folder: Path) -> Iterator[None]:
        self._model_folder = model_folder
        loader, environ = importlib.machinery.SourceFileLoader, type(os.environ)
        with (
            mock.patch.object(loader, "get_code", self._from_source(loader)),
            mock.patch.object(environ, "__getitem__", self._revealing(environ.__getitem__)),
            mock.patch.object(environ, "__iter__", self._revealing(environ.__iter__)),
        ):
            sys.meta_path.insert(0, self)
            sys.addaudithook(self._on_event)
            self._watching = True
            try:
                yield
            finally:
                self._watching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """As a finder that finds nothing, it learns of imports that fail or could be hidden."""
        if self._watching and self._model_is_asking():
            for folder in filter(os.path.isdir, sys.path if path is None else path):
                stem = Path(folder, name.rpartition(".")[2]).absolute()
                places = (Path(f"{stem}{ending}") for ending in _MODULE_ENDINGS)
                self._files.update(filter(self._is_local, places))

    def _model_is_asking(self, through_packages: bool = False) -> bool:
        """Itself or through Python's own library, and not some package as it is imported."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename in self.sources:
                return True
            module = str(frame.f_globals.get("__name__"))
            package = module.partition(".")[0]
            is_package = module != __name__ and package not in sys.stdlib_module_names
            is_own_affair = package in _FRAMEWORKS or frame.f_code.co_name == "<module>"
            if is_package and (is_own_affair or not through_packages):
                break
        return False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._watching:
            return
        if event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            is_import = "importlib" in str(sys._getframe(1).f_globals.get("__name__"))
            if not is_import and self._model_is_asking(through_packages=True):
                self._listed.add(Path(os.fsdecode(arguments[0] or ".")).absolute())
        elif event == "os.system" or (event == "subprocess.Popen" and arguments[3] is None):
            self._reveal()

    def _revealing(self, usual: Callable[..., Any]) -> Callable[..., Any]:
        def revealing(environ: Any, *name: str | bytes) -> Any:
            self._reveal(*map(os.fsdecode, name))
            return usual(environ, *name)

        return revealing

    def _reveal(self, name: str = "*") -> None:
        """A variable, or all of them, if it is the model that wants it."""
        if name in self._variables or not self._model_is_asking(through_packages=True):
            return
        self._variables.add(name)
        for each in list(self._hidden) if name == "*" else {name} & self._hidden.keys():
            self._variables.add(each)
            os.environ.setdefault(each, self._hidden.pop(each))

    def _from_source(self, loader: Any) -> Callable[..., Any]:
        """Python trusts a .pyc by size and whole seconds, and so would miss a quick edit."""
        usual = loader.get_code

        def get_code(instance: Any, name: str) -> Any:
            if not self._is_local(Path(instance.path)):
                return usual(instance, name)
            self.sources.add(instance.path)
            return instance.source_to_code(instance.get_data(instance.path), instance.path)

        return get_code

    def _not_local(self) -> list[Path]:
        around = self._model_folder.is_relative_to
        return [*self._installed, *(folder for folder in self._elsewhere if not around(folder))]

    def _is_local(self, path: Path) -> bool:
        return not any(map(Path(os.path.normpath(path)).is_relative_to, self._not_local()))
