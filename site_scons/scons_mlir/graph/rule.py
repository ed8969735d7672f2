"""A stage as an SCons rule: when it is out of date, and how it runs.

Each target has a stamp of what made it. SCons's own record is not enough, as it never looks at the
target's bytes and may read a source before an edit that the tool then sees.
"""

import contextlib
import functools
import json
import sys
import textwrap
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Action
import SCons.Builder

from scons_mlir.errors import UserError
from scons_mlir.files import replacing
from scons_mlir.graph.project import project
from scons_mlir.graph.signature import digest_of, sign
from scons_mlir.job import Job, ToolFailure, perform
from scons_mlir.stage import Stage

_printing = threading.Lock()


def add_rule(
    env: Any,
    stage: Stage,
    target: Path,
    sources: Sequence[Any],
    *,
    cached: bool = True,
    **scanners: Any,
) -> Any:
    """Returns the target's node. Asking twice for the same thing gives the same node."""
    rule = _Rule(stage, target, [file_node(env, source) for source in sources], cached)
    if earlier := project().rules.get(target):
        if not earlier.same_as(rule):
            raise UserError(f"two different steps would both write {project().short(target)}")
        return earlier.node
    own = _own_environment(env)
    rule.node = own.fs.File(str(target))
    SCons.Builder.Builder(action=rule, **scanners)(own, [rule.node], rule.sources)
    if not rule.sources:
        own.Depends(rule.node, own.fs.File(__file__))  # or SCons would never ask the decider
    own.Precious(rule.node)  # it is replaced in one step
    own.NoCache(rule.node)
    project().rules[target] = rule
    return rule.node


def is_taken(stage: Stage, target: Path, sources: Sequence[Any]) -> bool:
    """Whether some other step writes this target."""
    earlier = project().rules.get(target)
    return earlier is not None and not earlier.same_as(_Rule(stage, target, list(sources), True))


def last_run(node: Any) -> dict[str, Any] | None:
    """The "seconds" that making this file took, and whether it was "cached"."""
    with contextlib.suppress(OSError, ValueError, LookupError):
        return dict(project().rules[Path(node.abspath)]._read_stamp()["run"])
    return None


def file_node(env: Any, source: Any) -> Any:
    """env.File would expand a $ in the name."""
    return env.fs.File(str(source)) if isinstance(source, str | Path) else source


def say(text: str, file: Any = None) -> None:
    with _printing:
        print(text, file=file or sys.stdout, flush=True)


def _own_environment(env: Any) -> Any:
    """A copy with our decider, made once, so the user's other rules keep theirs."""
    if getattr(env, "_mlir_owner", None) is not env:
        own = env.Clone()
        own.Decider(_has_changed)
        env._mlir_owner, env._mlir_rules = env, own
    return env._mlir_rules


def _has_changed(dependency: Any, target: Any, previous: Any, repository: Any = None) -> bool:
    rule = project().rules.get(Path(target.abspath))
    return rule is None or bool(rule.is_out_of_date)


def _run_rule(target: Any, source: Any, env: Any) -> int:
    """Not a method: SCons would walk the whole rule to sign one."""
    return int(project().rules[Path(target[0].abspath)].run())


class _Rule(SCons.Action.FunctionAction):  # type: ignore[misc]
    def __init__(self, stage: Stage, target: Path, sources: list[Any], cached: bool) -> None:
        super().__init__(_run_rule, {"strfunction": self._announce})
        self.stage = stage
        self.target = target
        self.sources = sources
        self.cache = project().cache if cached else None
        self.node: Any = None
        for name in filter(None, (stage.toolchain, *stage.needs)):
            project().toolchains[name]  # an unknown name is an error before anything runs

    def same_as(self, other: "_Rule") -> bool:
        same_work = self.stage == other.stage or sign(self.stage) == sign(other.stage)
        return same_work and self.sources == other.sources

    def get_presig(self, *arguments: Any, **options: Any) -> bytes:
        return b"scons-mlir"  # the stamp has the real signature

    def __str__(self) -> str:
        return f"stage '{self.stage.name}'"

    @functools.cached_property
    def is_out_of_date(self) -> bool:
        with contextlib.suppress(OSError, ValueError, LookupError):
            return bool(self._read_stamp()["made from"] != self._stamp(self._recipe()))
        return True

    def _read_stamp(self) -> Any:
        return json.loads(self._stamp_file.read_bytes())

    @property
    def _stamp_file(self) -> Path:
        return project().state / digest_of(str(project().short(self.target)))[:32]

    def _recipe(self) -> dict[str, Any]:
        digest = project().digests.of
        found = [(node.name, digest(Path(node.abspath))) for node in self.node.implicit or ()]
        return {
            "stage": sign(self.stage),
            "sources": [digest(Path(node.srcnode().abspath)) for node in self.sources],
            "includes": digest_of(sorted(found, key=str)),
        }

    def _stamp(self, recipe: dict[str, Any]) -> dict[str, Any]:
        return recipe | {"output": project().digests.of(self.target)}

    def _announce(self, target: Any, source: Any, env: Any) -> str | None:
        """A real run speaks when it has finished, and knows whether the cache served it."""
        return None if SCons.Action.execute_actions else self._line()

    def _line(self) -> str:
        return f"{self.stage.name:<17} {project().short(self.target)}"

    def run(self) -> int:
        started = time.monotonic()
        try:
            was_cached, notes = self._make()
        except (UserError, OSError) as error:
            self.target.unlink(missing_ok=True)
            say(self._explain(error), sys.stderr)
            return 1
        if SCons.Action.print_actions:
            took = "cached" if was_cached else f"{time.monotonic() - started:.1f} s"
            say(f"{self._line()} ({took})")
        for note in notes:
            say(f"note: {note}", sys.stderr)
        return 0

    def _make(self) -> tuple[bool, list[str]]:
        started = time.monotonic()
        recipe = self._recipe()
        key = digest_of(recipe)
        self._stamp_file.unlink(missing_ok=True)
        with replacing(self.target) as output:
            notes = self.cache.restore(key, output) if self.cache else None
            was_cached = notes is not None
            if notes is None:
                notes = self._perform(output)
                if self._recipe() != recipe:  # edited meanwhile: nothing may remember this output
                    return False, notes
                self._store(key, output, notes)
        with replacing(self._stamp_file) as stamp:
            run = {"seconds": time.monotonic() - started, "cached": was_cached}
            stamp.write_text(json.dumps({"made from": self._stamp(recipe), "run": run}))
        return was_cached, notes

    def _perform(self, output: Path) -> list[str]:
        short = project().short
        names = filter(None, (self.stage.toolchain, *self.stage.needs))
        job = Job(
            [short(Path(node.srcnode().abspath)) for node in self.sources],
            short(output),
            short(self.target),
            {name: project().toolchains[name] for name in names},
        )
        perform(self.stage, job)
        if not output.exists():
            raise UserError("its function did not write job.output")
        return job.notes

    def _store(self, key: str, output: Path, notes: list[str]) -> None:
        try:
            if self.cache:
                self.cache.store(key, output, notes)
        except OSError as error:
            say(f"warning: {self.target.name} was not cached: {error}", sys.stderr)

    def _explain(self, error: Exception) -> str:
        heading = f"error: stage '{self.stage.name}' failed"
        if self.sources:
            heading += f" on {project().short(Path(self.sources[0].abspath))}"
        if isinstance(error, ToolFailure):
            heading += f" (toolchain {error.toolchain.name}, {error.toolchain.description})"
        return f"{heading}\n{textwrap.indent(str(error), '  ')}"
