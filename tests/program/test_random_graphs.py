"""Random graphs give NumPy's numbers exactly. SCONS_MLIR_GRAPHS=500 tries that many."""

import functools
import os

import numpy as np
import pytest

from emulator_support import every_emulation
from program.graph_control import random_graph
from program.graph_maps import remapped
from support import Project

SEEDS = range(int(os.environ.get("SCONS_MLIR_GRAPHS", "30")))
PER_FILE = 50  # a build's fixed cost is that of many graphs


def check(executable, seed, graph, results):
    inputs = [array for _, _, array in graph.arguments]
    found = executable(*inputs, options=["--entry", f"g{seed}"])
    for array, result in zip(found, results, strict=True):
        np.testing.assert_array_equal(array, graph.arrays[result], result.name, strict=True)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def project(first, required):
        graphs = {seed: random_graph(seed, required) for seed in SEEDS[first : first + PER_FILE]}
        made = Project(tmp_path_factory.mktemp("graphs"))
        made.write("net.mlir", "".join(g.function(f"g{n}", r) for n, (g, r) in graphs.items()))
        return made

    return functools.cache(lambda target, *which: project(*which).build_file("net.mlir", target))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("required", [None, remapped], ids=["any", "remapped"])
def test_graph(build, target, required, seed, monkeypatch):
    graph = random_graph(seed, required)
    for _ in every_emulation(target, monkeypatch):
        check(build(target, seed - seed % PER_FILE, required), seed, *graph)
