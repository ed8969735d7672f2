"""A target whose rule says whether it is up to date.

SCons's own record is not enough. It never looks at the target's bytes, is lost when a build is
killed, and may be of a source as it was before an edit that the tool then saw.
"""

import os
from pathlib import Path
from typing import Any

import SCons.Node.FS

from scons_mlir.graph.project import project
from scons_mlir.graph.rules import session


class RuleTarget(SCons.Node.FS.File):  # type: ignore[misc]
    __slots__ = ()

    @classmethod
    def adopt(cls, node: Any) -> None:
        node.__class__ = cls  # as SCons itself turns an Entry into a File
        node.store_info = 0
        node.set_precious()  # it is replaced in one step
        node.set_nocache()

    def is_up_to_date(self) -> bool:
        return not self._rule().check()

    def changed(self, node: Any = None, allowcache: bool = False) -> bool:
        return bool(self._rule().reasons)

    def explain(self) -> str:
        reasons = self._rule().reasons or ["AlwaysBuild() is specified"]
        verb = "rebuilding" if os.path.lexists(self.abspath) else "building"
        joint = " " if len(reasons) == 1 else ":\n" + " " * 11
        return f"{verb} `{self}' because{joint}" + f"\n{' ' * 11}".join(reasons) + "\n"

    def remove(self) -> bool:
        session.begin()
        was_there = os.path.lexists(self.abspath)
        session.discard(Path(self.abspath))
        return was_there and not os.path.lexists(self.abspath)

    def _rule(self) -> Any:
        return project().rules[Path(self.abspath)]
