"""What the front end's stages do."""

import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from scons_mlir.errors import UserError
from scons_mlir.frontends.mlir import eras
from scons_mlir.frontends.mlir.source import check_code, is_bytecode, open_source
from scons_mlir.ir.scripts import without_scripts
from scons_mlir.job import Job, ToolFailure
from scons_mlir.passes.constants import SYMBOL

if TYPE_CHECKING:
    from scons_mlir.frontends.mlir.extract import Extracted

_READ_BY = "// Read by the toolchain "
_ALIGNMENT = 256
#: MLIR 21 has none of these.
_REMOVED_NAMED_OPS = re.compile(rb"linalg\.(elemwise_|matmul_unsigned)")
_GONE_IN_22 = re.compile(rb"\blinalg\.(batch_)?matmul_transpose_")


def import_model(job: Job) -> None:
    code = extract(job).code
    check_code(code, job.source)
    reading = eras.read(job, code.decode(errors="replace"))
    job.output.write_bytes(f"{_READ_BY}{reading.toolchain}\n".encode() + reading.text)
    if len(job.toolchains) > 1:
        migrated = ", after a migration of its syntax" if reading.migrated else ""
        reader = job.toolchains[reading.toolchain]
        job.notes.append(
            f"the model is read by toolchain {reader.name} ({reader.description}){migrated}"
        )


def assemble_constants(job: Job) -> None:
    """They go in a section for large data, so that the code can still reach its own past 2 GB."""
    from scons_mlir.frontends.mlir.extract import data_of

    with tempfile.TemporaryDirectory(dir=job.output.parent, prefix=job.output.name) as folder:
        data, options = Path(folder, "data"), Path(folder, "options")
        with data.open("wb") as file, options.open("w") as symbols:
            for number, literal in enumerate(extract(job).constants):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                print(f"--add-symbol={SYMBOL}{number}=.data:{file.tell()},object", file=symbols)
                file.writelines(data_of(literal, job.source))
        job.run(
            "llvm-objcopy",
            *("--input-target=binary", "--output-target=elf64-x86-64"),
            *("--wildcard", "--strip-symbol=_binary_*"),  # they spell the file's path
            "--rename-section=.data=.ldata,alloc,load,data,large",
            *(f"--set-section-alignment=.data={_ALIGNMENT}", f"@{options}", data, job.output),
        )


def lower_tosa(job: Job) -> None:
    text = job.source.read_bytes()
    named = re.match(rf"{_READ_BY}(\S+)".encode(), text)
    toolchain = named[1].decode() if named and named[1].decode() in job.toolchains else None
    if b"tosa." in text:
        from scons_mlir.frontends.mlir import tosa

        text = tosa.lower(job, text, toolchain or next(iter(job.toolchains)))
    if _REMOVED_NAMED_OPS.search(text) or (eras.has_later_new(job) and _GONE_IN_22.search(text)):
        text = job.opt(text, ["func.func(linalg-generalize-named-ops)"], toolchain=toolchain)
    job.output.write_bytes(text)


def upgrade(job: Job, *, script_follows: bool = False) -> None:
    from scons_mlir.frontends.mlir import backport, migrate, sequential
    from scons_mlir.frontends.mlir.sparsify import sparsify
    from scons_mlir.frontends.mlir.wrapping import NOT_APPLIED, has_wrapping, unwrap

    code = migrate.to_21(without_scripts(job.source.read_text(encoding="utf-8")))
    if eras.has_later_new(job):
        code = backport.to_22(backport.without_new_ops(code))
    try:
        text = job.opt(code)
    except ToolFailure as failure:
        raise UserError(
            f"{failure}\nThis op has changed since the release that wrote it, and no migration "
            "covers that. Write it as MLIR 21 does, or export the model again."
        ) from None
    if has_wrapping(text) or sequential.has_scheduling(text):
        module = job.read(text)
        sequential.drop_deallocations(module)
        sequential.run_in_order(module)
        unwrap(module)
        job.notes += (note for note in module.notes if note != NOT_APPLIED or not script_follows)
        text = job.opt(module)
    job.output.write_bytes(sparsify(job, text))


def extract(job: Job) -> "Extracted":
    from scons_mlir.frontends.mlir.extract import extract_constants

    text = open_source(job.source)
    text = eras.bytecode_as_text(job, text) if is_bytecode(text) else text
    return extract_constants(text, job.source)
