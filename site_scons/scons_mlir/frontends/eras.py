"""Lowers TOSA with the toolchain that reads it. TOSA's syntax changed with every release."""

from scons_mlir.job import Job, ToolFailure

_TOSA_PASSES = [
    "func.func(tosa-to-scf, tosa-optional-decompositions, tosa-to-linalg-named, tosa-to-linalg,"
    " tosa-to-tensor, tosa-to-arith{include-apply-rescale=true})"
]


def lower_tosa(job: Job) -> None:
    failures = []
    for name in job.toolchains:
        try:
            job.output.write_bytes(job.opt(job.source, _TOSA_PASSES, toolchain=name))
            return
        except ToolFailure as failure:
            failures.append(failure)
    raise failures[0]
