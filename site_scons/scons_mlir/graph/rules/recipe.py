"""All that decides one output, and how that differs from the last time."""

import copy
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Node.FS

from scons_mlir.engine.history import Stamp
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import finding
from scons_mlir.graph.signing import code
from scons_mlir.graph.signing.signature import Signer, digest_of
from scons_mlir.stage import Stage
from scons_mlir.system import shipped

_MOST_NAMED = 3
#: In a stamp that has no key: why.
UNSURE = "unsure"
_path = functools.cache(Path)


def path_of(node: Any) -> Path:
    return _path((node if node.has_builder() else node.srcnode()).abspath)


class Recipe:
    def __init__(
        self, stage: Stage, sources: Sequence[Any], others: Sequence[Any], overridden: bool
    ) -> None:
        """`others` are the nodes that scanners found, and those given to Depends."""
        self.found: Sequence[str] = ()
        self._name = stage.name
        self._source_paths = [path_of(node) for node in sources]
        self.signer = Signer()
        self.stage = self.signer.sign(stage)
        if overridden:
            self.stage["override"] = "yes"
        self.sources = [self.signer.contents(path) for path in self._source_paths]
        #: The files whose contents count, but not their names.
        self.declared = {*self.signer.data, *self.signer.modules, *self.signer.scripts}
        self.stage["includes"] = digest_of(sorted(map(self._describe, others), key=str))
        self._found_files: dict[Path, str | None] = {}

    @property
    def key(self) -> str:
        return digest_of([self.stage, self.sources])

    def having_found(self, names: Sequence[str]) -> "Recipe":
        """With what the stage turned out to read, as `finding` names it."""
        if not names:
            return self
        whole = copy.copy(self)
        whole.found = names
        whole._found_files = finding.digests_of(names)
        whole.stage = self.stage | {"places": digest_of(self._places())}
        variables = [name for name in names if name.startswith(finding.VARIABLE)]
        whole.stage["environment"] = digest_of([(n, finding.value_of(n)) for n in variables])
        values = [
            (name, whole._found_files.get(project().root / name) or finding.value_of(name))
            for name in names
            if name not in variables
        ]
        whole.stage["found"] = digest_of(values)
        return whole

    def _places(self) -> list[str]:
        """The same files in other folders would find other files beside them."""
        ours = (f"{shipped.PACKAGE}/", f"{shipped.MODELS}/")
        files = (path for path in self.declared if not str(path).startswith(ours))
        return sorted({project().name_of(path.parent) for path in files})

    def files(self) -> dict[str, str]:
        """Those beside the sources, each with enough of its digest to see a change."""
        signed = {path: digest for path, (digest, _) in self.signer.data.items()}
        digests = {path: digest for path, digest in (signed | self._found_files).items() if digest}
        digests |= {path: code.read_source(path).digest for path in self.signer.modules}
        return {
            project().name_of(path): digest[:12]
            for path, digest in sorted(digests.items())
            if path not in self._source_paths
        }

    def changes_since(self, stamp: Stamp) -> list[str]:
        """In the user's terms, the likeliest cause first."""
        if stamp.key is None:
            return [stamp.stage.get(UNSURE, "an input was edited during the last build")]
        changed = {
            aspect
            for aspect in self.stage.keys() | stamp.stage.keys()
            if self.stage.get(aspect) != stamp.stage.get(aspect)
        }
        if "override" in changed:
            news = "is new" if "override" in self.stage else "is gone"
            return [f"the override of '{self._name}' {news}"]
        reasons = self._toolchain_changes(stamp)
        reasons += [f"{aspect} changed" for aspect in sorted(changed) if "package " in aspect]
        if "passes" in changed:
            reasons.append(f"passes of '{self._name}' changed")
        edited = [name for name, new in self.files().items() if stamp.files.get(name, new) != new]
        reasons += [f"{name} changed" for name in edited[:_MOST_NAMED]]
        if not edited:
            named = {
                "command": "command",
                "code": "code or settings",
                "files": "files",
                "found": "local files",
                "environment": "environment variables",
                "includes": "headers or plugins",
            }
            reasons += [f"{named[a]} of '{self._name}' changed" for a in named if a in changed]
        if len(self.sources) != len(stamp.sources):
            return [*reasons, f"inputs of '{self._name}' changed"]
        inputs = zip(self._source_paths, self.sources, stamp.sources, strict=True)
        reasons += [f"{project().name_of(path)} changed" for path, a, b in inputs if a != b]
        return reasons or [f"'{self._name}' changed"]

    def _toolchain_changes(self, stamp: Stamp) -> list[str]:
        now, then = (
            [aspect for aspect in signed if aspect.startswith("toolchain ")]
            for signed in (self.stage, stamp.stage)
        )
        if now != then:
            return [f"toolchain of '{self._name}' changed"]
        return [f"{aspect} changed" for aspect in now if self.stage[aspect] != stamp.stage[aspect]]

    def _describe(self, node: Any) -> object:
        if isinstance(node, SCons.Node.FS.Base):
            return [node.name, self.signer.contents(path_of(node))]
        return node.get_csig()  # a Value or an Alias
