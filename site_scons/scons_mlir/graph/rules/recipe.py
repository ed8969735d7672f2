"""All that decides one output, and how that differs from the last time."""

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

_MOST_NAMED = 3


def path_of(node: Any) -> Path:
    return Path((node if node.has_builder() else node.srcnode()).abspath)


class Recipe:
    def __init__(
        self,
        stage: Stage,
        sources: Sequence[Any],
        others: Sequence[Any],
        overridden: bool,
        found: Sequence[str] = (),
    ) -> None:
        """`others` are the nodes that scanners found, and those given to Depends.

        `found` are the files that the stage turned out to read, from the project's root.
        """
        self.found = found
        self._name = stage.name
        self._source_paths = [path_of(node) for node in sources]
        self._signer = Signer()
        self.stage = self._signer.sign(stage)
        self.stage["includes"] = digest_of(sorted(map(self._describe, others), key=str))
        if found:
            digests = [
                finding.listing(path.parent) if path.name == "*" else self._signer.contents(path)
                for path in (project().root / name for name in found)
            ]
            self.stage["found"] = digest_of([found, digests])
        if overridden:
            self.stage["override"] = "yes"
        self.sources = [self._signer.contents(path) for path in self._source_paths]
        self.key = digest_of([self.stage, self.sources])

    def files(self) -> dict[str, str]:
        """Those beside the sources, each with enough of its digest to see a change."""
        digests = {path: digest for path, (digest, _) in self._signer.data.items() if digest}
        digests |= {path: code.read_source(path).digest for path in self._signer.modules}
        return {
            project().name_of(path): digest[:12]
            for path, digest in sorted(digests.items())
            if path not in self._source_paths
        }

    def edited_since(self) -> Path | None:
        return self._signer.edited_since()

    def changes_since(self, stamp: Stamp) -> list[str]:
        """In the user's terms, the likeliest cause first."""
        if stamp.key is None:
            return ["an input was edited during the last build"]
        changed = {
            aspect
            for aspect in self.stage.keys() | stamp.stage.keys()
            if self.stage.get(aspect) != stamp.stage.get(aspect)
        }
        if "override" in changed:
            news = "is new" if "override" in self.stage else "is gone"
            return [f"the override of '{self._name}' {news}"]
        reasons = self._toolchain_changes(stamp)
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
            return [node.name, self._signer.contents(path_of(node))]
        return node.get_csig()  # a Value or an Alias
