"""Finds the toolchain that reads a model. TOSA changed with every release, and the rest often."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir.source import Text
from scons_mlir.ir.scripts import without_scripts
from scons_mlir.job import Job, ToolFailure, kept_after_failure
from scons_mlir.job.releases import is_later

#: By MLIR's major version.
TOOLCHAINS = {21: "new", 20: "mlir20", 19: "mlir19", 17: "old"}

_TOSA = re.compile(r"\btosa\.")
_CUSTOM_TOSA = re.compile(r"= tosa\.")  # since 18
#: Later releases parse this but ignore the shift, which would change the numbers.
_SHIFT_ATTRIBUTE = re.compile(r"\btosa\.mul\b[^:]*\{[^}]*\bshift = ")
_SINCE_20 = re.compile(r"!tosa\.shape|\bnan_mode\b|\btosa\.mul\b[^:{]*:|\btosa\.\w*conv.*acc_type")
_CHANGED_SINCE_19 = re.compile(r"\b(tosa\.|bufferization\.to_|tensor\.(un)?pack)")


@dataclass(frozen=True)
class Reading:
    toolchain: str
    migrated: bool
    #: As that toolchain prints it.
    text: bytes


def read(job: Job, code: str) -> Reading:
    failures = {}
    for toolchain, text in _attempts(code, list(job.toolchains), has_later_new(job)):
        try:
            # MLIR 21 prints a tosa.cond_if without its blocks' arguments.
            printed = job.opt(text.encode(), generic="tosa.cond_if" in text, toolchain=toolchain)
            kept_after_failure(job.target)[0].unlink(missing_ok=True)  # of an earlier attempt
            return Reading(toolchain, text != code, printed)
        except ToolFailure as failure:
            migrated = " after migration" if text != code else ""
            failures[f"{failure.toolchain.description}{migrated}"] = failure
    raise _nothing_reads(job, failures)


def has_later_new(job: Job) -> bool:
    return "new" in job.toolchains and is_later(job.toolchains["new"].version)


def bytecode_as_text(job: Job, bytecode: Text) -> bytes:
    """Its header names the release that wrote it. That one, or the next pinned, is first.

    A snapshot, such as TensorFlow has, may still be closer to the release before.
    """
    written_by = re.search(rb"MLIR(\d+)", bytecode[:64])
    release = int(written_by[1]) if written_by else max(TOOLCHAINS)
    pinned = [version for version, name in TOOLCHAINS.items() if name in job.toolchains]
    nearest_first = sorted(pinned, key=lambda other: (other < release, abs(other - release)))
    earlier = [version for version in nearest_first if version < release]
    versions = dict.fromkeys([*nearest_first[:2], *earlier[:1]])
    names = [TOOLCHAINS[version] for version in versions]
    has_branches = bytecode.find(b"cond_if") >= 0  # which MLIR 21 misprints
    failures = {}
    for name in names or list(job.toolchains):
        try:
            return job.opt(job.source, generic=has_branches, toolchain=name)
        except ToolFailure as failure:
            failures[failure.toolchain.description] = failure
    if release > max(TOOLCHAINS):
        raise UserError(
            f"{job.source} is bytecode of MLIR {release}, which no pinned toolchain reads. "
            f"Print it as text with that release: mlir-opt {job.source} -o model.mlir"
        )
    raise _nothing_reads(job, failures)


def _attempts(code: str, available: list[str], is_22: bool) -> Iterator[tuple[str, str]]:
    """The likeliest first, as trying a toolchain installs it."""
    from scons_mlir.frontends.mlir import backport, migrate

    ignores_shift = ("new", "mlir20") if _SHIFT_ATTRIBUTE.search(code) else ()
    first = available[0] if len(available) == 1 else "new"
    is_first_tried = len(available) == 1 or not ignores_shift
    if is_first_tried:
        yield first, code
    if (unscripted := without_scripts(code)) != code and is_first_tried:
        yield first, unscripted
    code = unscripted
    respell = backport.to_22 if is_22 else backport.from_22
    if is_first_tried and (migrated := respell(code)) != code:
        yield first, migrated
    if len(available) == 1:
        if first != "old" and (migrated := migrate.to_19(code)) != code:
            yield first, migrated
        return
    if not _CUSTOM_TOSA.search(code):
        yield "old", code
    if not _TOSA.search(code) and (migrated := migrate.to_21(code)) != code:
        yield "new", migrated
    if _CHANGED_SINCE_19.search(code):
        between = [("mlir19", text) for text in dict.fromkeys([code, migrate.to_19(code)])]
        if "mlir20" not in ignores_shift:
            between.insert(0 if _SINCE_20.search(code) else len(between), ("mlir20", code))
        yield from between


def _nothing_reads(job: Job, failures: dict[str, ToolFailure]) -> UserError:
    name, nearest = max(failures.items(), key=lambda item: _progress(item[1].diagnostic))
    diagnostic = re.sub(r"\S*\.failed\.mlir(?=:\d)", lambda _: str(job.source), nearest.diagnostic)
    return UserError(
        f"{diagnostic}\nThis is from {name}, which got furthest. Tried: {', '.join(failures)}.\n"
        "Mend that line, or export the model with MLIR 17 to 22."
    )


def _progress(diagnostic: str) -> tuple[bool, int]:
    """The verifier, whose messages name an op in this way, runs only once all is parsed."""
    first = re.search(r":(\d+):\d+: error: (.*)", diagnostic)
    return (bool(re.match(r"'[\w.]+' op ", first[2])), int(first[1])) if first else (False, 0)
