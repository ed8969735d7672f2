"""A stage as an SCons rule: when it is out of date, and how it runs."""

import contextlib
import itertools
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Action
import SCons.Builder
import SCons.Errors
import SCons.Node.FS
import SCons.Scanner.C

from scons_mlir.engine.history import Stamp
from scons_mlir.engine.perform import inputs_beside, perform
from scons_mlir.errors import UserError
from scons_mlir.graph.console import say as say
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import finding, session
from scons_mlir.graph.rules.node import RuleTarget
from scons_mlir.graph.rules.overriding import Override
from scons_mlir.graph.rules.plugins import plugin_step
from scons_mlir.graph.rules.recipe import Recipe, path_of
from scons_mlir.graph.signing.signature import nodes_named, sign
from scons_mlir.job import Job, kept_after_failure
from scons_mlir.stage import Stage
from scons_mlir.system.files import replacing, sha256

_MISSING = "it doesn't exist"
_LIBRARY_PATHS = re.compile(r"""transform-library-paths=(?:"([^"]*)"|'([^']*)'|\{?([^\s}]*))""")
_PLUGIN_PATH = re.compile(r"--?load-(?:pass|dialect)-plugin=(.+)")


def add_rule(
    env: Any,
    stage: Stage,
    target: Path,
    sources: Sequence[Any],
    *,
    cached: bool = True,
    override: Override | None = None,
    finds_files: bool = False,
    **scanners: Any,
) -> Any:
    """Returns the target's node. Asking twice for the same thing gives the same node.

    `finds_files`: the stage learns only by running what else it reads, and says so in `job.found`.
    """
    nodes = [file_node(env, source) for source in sources]
    if is_taken(stage, target, nodes):
        raise UserError(f"two different steps would both write {project().short(target)}")
    if earlier := project().rules.get(target):
        return earlier.node
    for name in filter(None, (stage.toolchain, *stage.needs)):
        project().toolchains[name]  # an unknown name is an error before anything runs
    _refuse_unsigned_files(stage)
    node = env.fs.File(str(target))
    rule = project().rules[target] = _Rule(stage, node, nodes, cached, override)
    # The step has its flags already, so its scanners must not see later changes to the paths.
    SCons.Builder.Builder(action=rule, **scanners)(env.Clone() if scanners else env, [node], nodes)
    RuleTarget.adopt(node)
    rule.finds_files = finds_files
    rule.plugins = [_plugin(env, stage, source) for source in stage.plugins]
    env.Depends(node, rule.plugins)
    return node


def is_taken(stage: Stage, target: Path, sources: Sequence[Any]) -> bool:
    """Whether some other step writes this target."""
    earlier = project().rules.get(target)
    if not earlier:
        return False
    if earlier.sources != list(sources) or earlier.stage.plugins != stage.plugins:
        return True
    return bool(earlier.stage != stage and sign(earlier.stage) != sign(stage))


def last_run(node: Any) -> dict[str, Any] | None:
    """The "seconds" that making this file took, and whether it was "cached"."""
    stamp = project().history.stamp(Path(node.abspath))
    return {"seconds": stamp.seconds, "cached": stamp.cached} if stamp else None


def file_node(env: Any, source: Any) -> Any:
    """env.File would expand a $ in the name."""
    return env.fs.File(str(source)) if isinstance(source, str | Path) else source


def _refuse_unsigned_files(stage: Stage) -> None:
    """A file that only an option's text names could change unnoticed."""
    words = [word for word in (*stage.passes, *stage.arguments) if isinstance(word, str)]
    for flag, value in itertools.pairwise(stage.arguments):
        words += [f"{flag}={value}"] if str(flag).endswith("-plugin") else []
    named = []
    for word in words:
        for spellings in _LIBRARY_PATHS.findall(word):
            names = filter(None, "".join(spellings).split(","))
            named += [(name, f'Transform("{name}") in passes=') for name in names]
        if plugin := _PLUGIN_PATH.fullmatch(word):
            named.append((plugin[1], "passes= with plugins="))
    for name, better in named:
        path = (project().root / name).resolve()
        if not any(path.is_relative_to(known.resolve()) for known in inputs_beside(stage)):
            raise UserError(
                f"stage '{stage.name}' names {name} in an option, where a change to that file "
                f"would not be noticed. Use {better}, or list the file in files=. "
                "A path in an option starts from the project's root."
            )


def _is_made(node: Any) -> bool:
    """Every folder has a builder, which only makes it empty."""
    is_folder = isinstance(node, SCons.Node.FS.Dir)
    return bool(node.has_explicit_builder() if is_folder else node.has_builder())


def _plugin(env: Any, stage: Stage, source: Path) -> Any:
    node = file_node(env, source)
    if not source.exists() and not node.has_builder():
        raise UserError(f"stage '{stage.name}': there is no plugin {project().short(source)}")
    if source.suffix == ".so":
        return node
    step, library = plugin_step(stage, source)
    return add_rule(env, step, library, [node], source_scanner=SCons.Scanner.C.CScanner())


def _run_rule(target: Any, source: Any, env: Any) -> int:
    """Not a method: SCons would walk the whole rule to sign one."""
    return int(project().rules[Path(target[0].abspath)].run())


class _Rule(SCons.Action.FunctionAction):  # type: ignore[misc]
    def __init__(
        self, stage: Stage, node: Any, sources: list[Any], cached: bool, override: Override | None
    ) -> None:
        super().__init__(_run_rule, {"strfunction": self._announce})
        self.stage = stage
        self.node = node
        self.target = Path(node.abspath)
        self.sources = sources
        self.cache = project().cache if cached else None
        self.is_cacheable = cached
        self.override = override
        self.plugins: list[Any] = []
        self.finds_files = False
        #: Why it must run, as `check` last found.
        self.reasons: list[str] = []

    def get_presig(self, *arguments: Any, **options: Any) -> bytes:
        return b"scons-mlir"  # the stamp has the real signature

    def get_implicit_deps(self, *arguments: Any, **options: Any) -> list[Any]:
        """SCons asks once every SConscript has been read, so every builder is known by now."""
        nodes = []
        with contextlib.suppress(UserError, OSError):  # running it will say what is wrong
            nodes += nodes_named(self.stage)
        for path in inputs_beside(self.stage):
            with contextlib.suppress(SCons.Errors.UserError):  # SCons has not heard of it
                nodes.append(self.node.fs.Entry(str(path), create=False))
        if made := [node for node in nodes if _is_made(node) and node is not self.node]:
            self.node.add_prerequisite(made)  # for the order alone: they are signed already
        return []

    def __str__(self) -> str:
        return f"stage '{self.stage.name}'"

    def check(self) -> list[str]:
        """Called once its inputs are up to date."""
        session.begin()
        if self.override:
            self.override.announce([path_of(node) for node in self.sources[:-1]])
        try:
            self.reasons = self._find_reasons()
        except (UserError, OSError):  # running it will say what is wrong
            self.reasons = ["its inputs cannot be read"]
        return self.reasons

    def run(self) -> int:
        session.begin()
        started = time.monotonic()
        try:
            was_cached, notes = self._make(started)
        except (Exception, SystemExit) as error:
            from scons_mlir.graph.rules.failure import describe_failure

            with contextlib.suppress(OSError):
                self._save_edits(None)
                self.target.unlink(missing_ok=True)
            message = describe_failure(self.stage, self.target, self._inputs(), error)
            if message is None:
                raise
            say(message, sys.stderr)
            return 1
        if SCons.Action.print_actions:
            took = "cached" if was_cached else f"{time.monotonic() - started:.1f} s"
            say(f"{self._line()} ({took})")
        for note in notes:
            say(f"note: {note}", sys.stderr)
        return 0

    def _find_reasons(self) -> list[str]:
        stamp = project().history.stamp(self.target)
        output = project().digests.of(self.target)
        if not stamp:
            return ["nothing is known of how it was made" if output else _MISSING]
        recipe = self._recipe(stamp.found)
        reasons = recipe.changes_since(stamp) if recipe.key != stamp.key else []
        if not output:
            reasons.append(_MISSING)
        elif output != stamp.output:
            was_killed = output == stamp.replaces
            reasons.append("the last build was stopped" if was_killed else "it was edited by hand")
        if not SCons.Action.execute_actions and not reasons:
            return [f"{name} may change" for name in self._waiting_inputs()]
        return reasons

    def _waiting_inputs(self) -> list[str]:
        """In a dry run, the inputs that a real one would have made again by now."""
        rules = (project().rules.get(path_of(node)) for node in (*self.sources, *self.plugins))
        return [project().name_of(rule.target) for rule in rules if rule and rule.reasons]

    def _recipe(self, found: Sequence[str] = ()) -> Recipe:
        others = [*(self.node.implicit or ()), *(self.node.depends or ())]
        return Recipe(self.stage, self.sources, others, bool(self.override), found)

    def _announce(self, target: Any, source: Any, env: Any) -> str | None:
        """A real run speaks when it has finished, and knows whether the cache served it."""
        return None if SCons.Action.execute_actions else self._line()

    def _line(self) -> str:
        why = f" [{self.reasons[0]}]" if self.reasons and self.reasons[0] != _MISSING else ""
        return f"{self.stage.name:<17} {project().short(self.target)}{why}"

    def _inputs(self) -> list[Path]:
        return [project().short(path_of(node)) for node in self.sources]

    def _make(self, started: float) -> tuple[bool, list[str]]:
        history = project().history
        began = time.time_ns()
        recipe = plain = self._recipe()
        with replacing(self.target) as output:
            if self.finds_files and self.cache:
                recipe = self._recipe(finding.recall(self.cache, plain.key, output))
            key: str | None = recipe.key
            notes = self.cache.restore(recipe.key, output) if self.cache else None
            was_cached = notes is not None
            if notes is None:
                notes, found = self._perform(output)
                if self.finds_files:
                    recipe = self._recipe(finding.names_of(found))
                    key = recipe.key
                if edited := plain.edited_since() or finding.edited_since(began, found):
                    key = None  # nothing may remember this output
                    say(
                        f"warning: {project().short(edited)} was edited while '{self.stage.name}' "
                        "was being built. Build again to be sure of the result.",
                        sys.stderr,
                    )
                else:
                    self._store(plain.key, recipe, output, notes)
            digest = sha256(output)
            self._save_edits(digest)
            made = digest, project().digests.of(self.target)
            took = time.monotonic() - started
            parts = recipe.stage, recipe.sources, recipe.files()
            history.remember(self.target, Stamp(key, *parts, *made, took, was_cached, recipe.found))
        for kept in kept_after_failure(self.target):
            kept.unlink(missing_ok=True)
        return was_cached, notes

    def _save_edits(self, new_output: str | None) -> None:
        if stamp := project().history.stamp(self.target):
            session.set_aside_if_edited(self.target, stamp)
        elif self.is_cacheable:  # the others, such as reports, differ at every build
            session.set_aside_if_unknown(self.target, new_output)

    def _perform(self, output: Path) -> tuple[list[str], list[Path]]:
        short = project().short
        names = filter(None, (self.stage.toolchain, *self.stage.needs))
        job = Job(
            self._inputs(),
            short(output),
            short(self.target),
            {name: project().toolchains[name] for name in names},
            plugins=[path_of(node) for node in self.plugins],
        )
        perform(self.stage, job)
        return [str(note) for note in job.notes], job.found if self.finds_files else []

    def _store(self, plain_key: str, recipe: Recipe, output: Path, notes: list[str]) -> None:
        try:
            if self.cache:
                self.cache.store(recipe.key, output, notes)
                if self.finds_files:
                    finding.remember(self.cache, plain_key, recipe.found, output)
        except OSError as error:
            say(f"warning: {self.target.name} was not cached: {error}", sys.stderr)
