import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sparse_support import input_options, random_matrix
from support import TOOLCHAINS, refusal, succeeded

#: Ranks talk through shared memory, and to mpiexec on loopback.
ON_THIS_MACHINE = [
    *("-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"),
    *("-genv", "MPIR_CVAR_CH4_NETMOD", "ucx", "-genv", "UCX_TLS", "self,posix"),
]


@pytest.fixture(scope="module")
def on_ranks(sparse_project):
    sparse_project.scons("model=spmv-distributed", "target=cpu")
    program = sparse_project.root / "build/spmv-distributed/cpu/spmv-distributed"
    mpi = TOOLCHAINS["mpi"]

    def run(ranks, *options):
        command = [mpi.tool("mpiexec"), *ON_THIS_MACHINE, "-n", str(ranks), program, *options]
        return subprocess.run(
            command, env=mpi.environment(), capture_output=True, text=True, timeout=120
        )

    return run


@pytest.mark.parametrize(
    ("ranks", "grid", "shape"),
    [(1, "1x1", (101, 53)), (4, "2x2", (101, 53)), (6, "3x2", (101, 53)), (6, "3x2", (2, 1))],
)
def test_blocks_add_up_to_the_whole_product(on_ranks, tmp_path, ranks, grid, shape):
    a, x = random_matrix(shape[0] + 1, shape[1], 0.9).tocsr()[:-1], np.linspace(1, 2, shape[1])
    done = succeeded(on_ranks(ranks, *input_options(tmp_path, a, x), "--output", tmp_path))
    assert done.stdout.startswith(f"{grid} ranks")
    assert_allclose(np.load(tmp_path / "0.npy"), a @ x, atol=1e-12)


def test_a_fault_on_some_ranks_ends_all_with_one_message(on_ranks, tmp_path):
    message = refusal(on_ranks(4, *input_options(tmp_path, random_matrix(5, 4), np.ones(3))))
    assert message.count("error: ") == 1
    assert "input 1.npy" in message
