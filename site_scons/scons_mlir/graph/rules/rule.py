"""A stage as an SCons rule: when it is out of date, and how it runs."""

import contextlib
import functools
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import SCons.Action
import SCons.Builder
import SCons.Scanner.C
import SCons.Script

from scons_mlir.engine.history import Stamp
from scons_mlir.engine.perform import perform
from scons_mlir.errors import UserError
from scons_mlir.graph.console import say as say
from scons_mlir.graph.project import project
from scons_mlir.graph.rules import finding, running, session, watched
from scons_mlir.graph.rules.node import RuleTarget
from scons_mlir.graph.rules.ordering import prerequisites
from scons_mlir.graph.rules.overriding import Override
from scons_mlir.graph.rules.plugins import plugin_step
from scons_mlir.graph.rules.recipe import UNSURE, Recipe, path_of
from scons_mlir.graph.signing.signature import digest_of, sign
from scons_mlir.job import Job
from scons_mlir.stage import Stage
from scons_mlir.system import processes
from scons_mlir.system.files import replacing, sha256

_MISSING = "it doesn't exist"


def add_rule(
    env: Any,
    stage: Stage,
    target: Path,
    sources: Sequence[Any],
    *,
    cached: bool = True,
    override: Override | None = None,
    watch: bool = False,
    **scanners: Any,
) -> Any:
    """Returns the target's node. Asking twice for the same thing gives the same node.

    `watch`: the stage is ours, but reads what the user's files tell it to.
    """
    nodes = [file_node(env, source) for source in sources]
    if is_taken(stage, target, nodes):
        raise UserError(f"two different steps would both write {project().short(target)}")
    if earlier := project().rules.get(target):
        return earlier.node
    for name in filter(None, (stage.toolchain, *stage.needs)):
        project().toolchains[name]  # an unknown name is an error before anything runs
    node = env.fs.File(str(target))
    rule = project().rules[target] = _Rule(stage, node, nodes, cached, override)
    # The step has its flags already, so its scanners must not see later changes to the paths.
    SCons.Builder.Builder(action=rule, **scanners)(env.Clone() if scanners else env, [node], nodes)
    RuleTarget.adopt(node)
    rule.is_watched = watch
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


def _plugin(env: Any, stage: Stage, source: Path) -> Any:
    node = file_node(env, source)
    if not source.exists() and not node.has_builder():
        raise UserError(f"stage '{stage.name}': there is no plugin {project().short(source)}")
    if source.suffix == ".so":
        return node
    step, library = plugin_step(stage, source)
    return add_rule(
        env, step, library, [node], watch=True, source_scanner=SCons.Scanner.C.CScanner()
    )


def _run_rule(target: Any, source: Any, env: Any) -> int:
    return int(project().rules[Path(target[0].abspath)].run())


#: SCons would sign a function or a method anew for each rule, and asks anything else for that.
_RUN_RULE = functools.partial(_run_rule)
vars(_RUN_RULE)["get_contents"] = bytes


class _Rule(SCons.Action.FunctionAction):  # type: ignore[misc]
    def __init__(
        self, stage: Stage, node: Any, sources: list[Any], cached: bool, override: Override | None
    ) -> None:
        super().__init__(_RUN_RULE, {"strfunction": self._announce})
        self.stage = stage
        self.node = node
        self.target = Path(node.abspath)
        self.sources = sources
        self.cache = project().cache if cached else None
        self.is_cacheable = cached
        self.override = override
        self.plugins: list[Any] = []
        self.is_watched = False
        #: Why it must run, as `check` last found.
        self.reasons: list[str] = []

    def get_presig(self, *arguments: Any, **options: Any) -> bytes:
        return b"scons-mlir"  # the stamp has the real signature

    def get_implicit_deps(self, *arguments: Any, **options: Any) -> list[Any]:
        """SCons asks once every SConscript has been read, so every builder is known by now."""
        found = stamp.found if (stamp := self._stamp) else ()
        if made := prerequisites(self.stage, self.node, found):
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
            with running.step(self._line()):
                was_cached, notes = self._make(started)
        except (Exception, SystemExit) as error:
            if processes.stopped.is_set():
                return 1  # SCons says that the build was interrupted
            from scons_mlir.graph.rules.failure import describe_failure

            with contextlib.suppress(OSError):
                self._save_edits(None)
                self.target.unlink(missing_ok=True)
            with running.step(self._line()):
                message = describe_failure(self.stage, self.target, self._inputs(), error)
            session.remember_kept(self.target)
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

    @functools.cached_property
    def _stamp(self) -> Stamp | None:
        """Read once, as ordering and checking both need it."""
        session.begin()
        return project().history.stamp(self.target)

    def _find_reasons(self) -> list[str]:
        stamp = self._stamp
        output = project().digests.of(self.target)
        if not stamp:
            return ["nothing is known of how it was made" if output else _MISSING]
        recipe = self._recipe().having_found(stamp.found)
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

    def _recipe(self) -> Recipe:
        others = [*(self.node.implicit or ()), *(self.node.depends or ())]
        return Recipe(self.stage, self.sources, others, bool(self.override))

    def _announce(self, target: Any, source: Any, env: Any) -> str | None:
        """A real run speaks when it has finished, and knows whether the cache served it."""
        return None if SCons.Action.execute_actions else self._line()

    def _line(self) -> str:
        why = f" [{self.reasons[0]}]" if self.reasons and self.reasons[0] != _MISSING else ""
        return f"{self.stage.name:<17} {project().short(self.target)}{why}"

    def _inputs(self) -> list[Path]:
        return [project().short(path_of(node)) for node in self.sources]

    def _make(self, started: float) -> tuple[bool, list[str]]:
        began = time.time_ns()
        if self.override:
            self.override.refuse_if_anothers([path_of(node) for node in self.sources[:-1]])
        recipe = plain = self._recipe()
        reads_more = watched.may_read_more(self.stage, plain.signer)
        is_watched = self.is_watched or reads_more
        cache = None if plain.signer.doubt else self.cache
        session.discard_kept(self.target)
        with replacing(self.target) as output:
            notes = cache.restore(plain.key, output) if cache else None
            if cache and (names := finding.recall(notes)):
                notes = None
                output.unlink()
                with contextlib.suppress(OSError):  # they may be another user's files
                    recipe = plain.having_found(names)
                    notes = cache.restore(recipe.key, output)
            key: str | None = recipe.key
            was_cached = notes is not None
            if notes is None:
                job, before = self._job(output), self._found_last_time()
                self._speed_up(job, plain, reads_more)
                if is_watched:
                    watched.perform_watched(self.stage, job, plain.signer)
                else:
                    perform(self.stage, job)
                notes = [str(note) for note in job.notes]
                signed = plain.signer.description
                found = finding.names_of(job, plain.declared, signed, began) if is_watched else ()
                recipe = plain.having_found(found)
                key = recipe.key if self._is_sure(recipe, job, began, before) else None
                if key:
                    self._store(plain, recipe, output, notes)
                if key and job.units and not found:
                    job.units.keep()
            digest = sha256(output)
            self._save_edits(digest)
            made = digest, project().digests.of(self.target)
            took = time.monotonic() - started
            parts = recipe.stage, recipe.sources, recipe.files()
            stamp = Stamp(key, *parts, *made, took, was_cached, recipe.found)
            project().history.remember(self.target, stamp)
        self._stamp = stamp  # SCons scans a generated header only if it is then up to date
        return was_cached, notes

    def _found_last_time(self) -> dict[Path, str | None]:
        with contextlib.suppress(OSError):
            return finding.digests_of(self._stamp.found if self._stamp else ())
        return {}

    def _is_sure(
        self, recipe: Recipe, job: Job, began: int, before: dict[Path, str | None]
    ) -> bool:
        """Otherwise nothing may remember this output."""
        if doubt := recipe.signer.doubt or job.reads.doubt:
            recipe.stage[UNSURE] = "not all that it reads is known"
            say(f"warning: '{self.stage.name}' runs in every build: {doubt}.", sys.stderr)
            return False
        edited = recipe.signer.edited_since()
        if edited := edited or finding.edited_since(began, recipe.found, job, before):
            say(
                f"warning: {project().short(edited)} was edited while '{self.stage.name}' "
                "was being built. Build again to be sure of the result.",
                sys.stderr,
            )
        return not edited

    def _save_edits(self, new_output: str | None) -> None:
        if stamp := project().history.stamp(self.target):
            session.set_aside_if_edited(self.target, stamp)
        elif self.is_cacheable:  # the others, such as reports, differ at every build
            session.set_aside_if_unknown(self.target, new_output)

    def _job(self, output: Path) -> Job:
        short = project().short
        names = filter(None, (self.stage.toolchain, *self.stage.needs))
        return Job(
            self._inputs(),
            short(output),
            short(self.target),
            {name: project().toolchains[name] for name in names},
            plugins=[path_of(node) for node in self.plugins],
        )

    def _speed_up(self, job: Job, recipe: Recipe, reads_more: bool) -> None:
        from scons_mlir.graph.rules.warming import warm_tools
        from scons_mlir.job.units import Units

        cores = SCons.Script.GetOption("num_jobs")
        if self.stage.per_kernel:
            memory = self.cache.local if self.cache and not recipe.signer.doubt else None
            workers = 1 if reads_more or self.is_watched else cores  # a watch follows one thread
            job.units = Units(digest_of(recipe.stage), memory, workers)
        if job.toolchains and not reads_more:
            job.warm = warm_tools(self.stage, self.node, cores, self.is_watched)

    def _store(self, plain: Recipe, recipe: Recipe, output: Path, notes: list[str]) -> None:
        try:
            if self.cache:
                self.cache.store(recipe.key, output, notes)
                if recipe.found:
                    finding.remember(self.cache, plain.key, recipe.found, output)
        except OSError as error:
            say(f"warning: {self.target.name} was not cached: {error}", sys.stderr)
