"""Finds the local files that a model imports, opens or looks for, by watching it run."""

import contextlib
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
import os
import site
import stat
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

_SYSTEM = ("/proc", "/sys", "/etc", "/usr/lib", "/usr/share")
#: What these name is temporary or downloaded, or says how to download.
_VARIABLES = (
    *("TMPDIR", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)
_NOT_READING = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
#: A module's name and one of these is where an import looks.
_MODULE_ENDINGS = ("", "/__init__.py", ".py", *importlib.machinery.EXTENSION_SUFFIXES)


class Reads:
    def __init__(self) -> None:
        self._read: set[Path] = set()
        self._packages: set[Path] = set()
        #: The local files of Python that have run.
        self.sources: set[str] = set()
        self._watching = False
        self._model_folder = Path()
        self._installed = [Path(os.__file__).parent, Path(__file__).parent]
        self._installed += map(Path, [*site.getsitepackages(), site.getusersitepackages()])
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
        #: These count only where the model itself is inside them.
        self._elsewhere = [
            *map(Path, [*_SYSTEM, *filter(None, map(os.environ.get, _VARIABLES))]),
            *(caches / name for name in ("huggingface", "torch")),
            *(Path(sys.prefix, name) for name in ("bin", "lib", "share", "ssl")),
        ]

    def files(self) -> list[str]:
        """Those that are missing too: their arrival is a change. `folder/*` is a listing."""
        local = filter(self._is_local, self._read)
        return sorted(map(str, {*filter(_is_file_or_missing, local), *self._packages}))

    def add_installed_packages(self) -> None:
        """An interpreter that is not pinned is known by the record of each package that it used."""
        owners = importlib.metadata.packages_distributions()
        for name in {owner for module in list(sys.modules) for owner in owners.get(module, ())}:
            files = importlib.metadata.files(name) or ()
            self._packages |= {Path(f.locate()) for f in files if f.name in ("RECORD", "PKG-INFO")}

    @contextlib.contextmanager
    def watching(self, model_folder: Path) -> Iterator[None]:
        import torch

        self._model_folder = model_folder
        loader = importlib.machinery.SourceFileLoader
        # Python announces its own opens, but not those of compiled code, nor tests for a file.
        silent: list[tuple[Any, str]] = [(os, "stat"), (torch, "from_file"), (torch.jit, "load")]
        silent += [(torch.export, "load")]
        if importlib.util.find_spec("safetensors"):
            import safetensors.torch

            silent += [(safetensors, "safe_open"), (safetensors.torch, "safe_open")]
        with contextlib.ExitStack() as stack:
            for owner, name in silent:
                wrapped = self._noting_first_argument(getattr(owner, name))
                stack.enter_context(mock.patch.object(owner, name, wrapped))
            stack.enter_context(mock.patch.object(loader, "get_code", self._from_source(loader)))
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
                for ending in _MODULE_ENDINGS:
                    self._note(Path(folder, name.rpartition(".")[2] + ending))

    def _model_is_asking(self) -> bool:
        """Itself or through Python's own library, and not some installed package."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename in self.sources:
                return True
            module = str(frame.f_globals.get("__name__"))
            if module != __name__ and module.partition(".")[0] not in sys.stdlib_module_names:
                break
        return False

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & _NOT_READING:
            self._note(arguments[0])
        elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            is_import = "importlib" in str(sys._getframe(1).f_globals.get("__name__"))
            if not is_import and self._model_is_asking():
                self._note(Path(os.fsdecode(arguments[0] or "."), "*"))

    def _note(self, path: object) -> None:
        if self._watching and isinstance(path, str | bytes | os.PathLike):
            self._read.add(Path(os.fsdecode(path)).absolute())

    def _noting_first_argument(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def noting(*arguments: Any, **options: Any) -> Any:
            self._note(next(iter([*arguments, *options.values()]), None))
            return function(*arguments, **options)

        return noting

    def _from_source(self, loader: Any) -> Callable[..., Any]:
        """Python trusts a .pyc by size and whole seconds, and so would miss a quick edit."""
        usual = loader.get_code

        def get_code(instance: Any, name: str) -> Any:
            if not self._is_local(Path(instance.path)):
                return usual(instance, name)
            self.sources.add(instance.path)
            return instance.source_to_code(instance.get_data(instance.path), instance.path)

        return get_code

    def _is_local(self, path: Path) -> bool:
        path = Path(os.path.normpath(path))
        if any(map(path.is_relative_to, self._installed)) or path.name.startswith("<"):
            return False
        return not any(
            path.is_relative_to(folder) and not self._model_folder.is_relative_to(folder)
            for folder in self._elsewhere
        )


def _is_file_or_missing(path: Path) -> bool:
    try:
        return stat.S_ISREG(path.stat().st_mode) and os.access(path, os.R_OK)
    except (OSError, ValueError) as error:  # libraries try any text as a path
        return isinstance(error, FileNotFoundError)
