"""What the program is compiled and linked against."""

import shutil

from scons_mlir.job import Job

MPI_FILES = ["include/mpi.h", "include/mpi_proto.h", "include/mpio.h", "lib/libmpi.so"]


def copy_from_toolchain(name: str, job: Job) -> None:
    shutil.copyfile(job.toolchains["mpi"].install() / name, job.output)
