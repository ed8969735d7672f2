"""A user's main calls `_mlir_ciface_<entry>` as upstream defines it, in every pipeline."""

from pathlib import Path

import numpy as np
import pytest

import flat_llama_support as flat_llama
from scons_mlir.backends.reference import NAMES
from support import Executable, Project, refusal

MAIN = Path(__file__).with_name("llama-main.cpp")


def build(project, target, pipeline):
    project.scons(f"target={target}", f"pipeline={pipeline}", "emulate=yes")
    folder = target if pipeline == "tuned" else f"{target}-{pipeline}"
    return Executable(project.root / "build/net" / folder / "net")


@pytest.mark.parametrize("pipeline", ["tuned", *NAMES])
def test_flat_llama(project, pipeline):
    project.write("llama.mlir", flat_llama.mlir())
    project.write_sconstruct(f'env.MlirProgram("net", "llama.mlir", main="{MAIN}", weights=[0])')
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.5, flat_llama.COUNT).astype(np.float32)
    weights.tofile(project.root / "weights")
    prompt = random.integers(flat_llama.VOCABULARY, size=70).tolist()

    llama = build(project, "sm_80", pipeline)
    done = llama.run("weights", "logits", *map(str, prompt), cwd=project.root)

    for token in done.stdout.split():
        expected = flat_llama.logits(weights, prompt + [0] * (flat_llama.TOKENS - len(prompt)))
        assert int(token) == expected[len(prompt) - 1].argmax()
        prompt.append(int(token))
    assert len(prompt) == 72
    logits = np.fromfile(project.root / "logits", np.float32).reshape(expected.shape)
    np.testing.assert_allclose(logits, expected, atol=1e-3)


ENTRIES = """
    func.func @mix(%w: tensor<3xf32>, %x: tensor<?xf32>, %n: i8)
        -> (i8, tensor<3xf32>, f64, tensor<?xf32>, tensor<?xf32>) {
      %twice = arith.addf %w, %w : tensor<3xf32>
      %wide = arith.sitofp %n : i8 to f64
      return %n, %twice, %wide, %x, %x : i8, tensor<3xf32>, f64, tensor<?xf32>, tensor<?xf32>
    }
    func.func @exp(%x: f32) -> f32 {
      %zero = arith.constant 0.0 : f32
      %positive = arith.cmpf ogt, %x, %zero : f32
      cf.assert %positive, "x must be positive"
      %square = arith.mulf %x, %x : f32
      return %square : f32
    }
"""
CALLER = r"""
    #include <cstdint>
    #include <cstdio>
    #include <cstdlib>
    #include <initializer_list>
    struct Row { float *allocated, *aligned; int64_t offset, size, stride; };
    struct Results { int8_t n; Row twice; double wide; Row x, again; };
    extern "C" void _mlir_ciface_mix(Results *, Row *, Row *, int8_t);
    extern "C" float _mlir_ciface_exp(float);

    int main(int, char **argv) {
      float first[] = {1, 2, 3}, second[] = {4, 5, 6}, values[] = {9, 10, 11, 12, 13};
      Row w{first, first, 0, std::atoi(argv[1]), 1}, x{values, values, 1, 2, 2};
      std::printf("%g\n", _mlir_ciface_exp(std::atof(argv[2])));
      for (float *weights : {first, first, second}) {
        Results r;
        w.aligned = weights;
        _mlir_ciface_mix(&r, &w, &x, -7);
        std::printf("%d %g %g %ld %g\n", r.n, r.twice.aligned[2], r.wide, r.x.size,
                    r.again.aligned[1]);
        for (Row row : {r.twice, r.x, r.again})
          std::free(row.allocated);
        first[2] = 100; // unseen where the weight is on the device already
      }
    }
"""


@pytest.fixture(
    scope="module", params=[("sm_80", "tuned"), ("sm_80", "reference"), ("cpu", "tuned")], ids=str
)
def caller(request, tmp_path_factory):
    sconstruct = 'env.MlirProgram("net", "net.mlir", main="main.cpp", weights=[0])'
    project = Project(tmp_path_factory.mktemp("caller"), sconstruct)
    project.write("net.mlir", ENTRIES)
    project.write("main.cpp", CALLER)
    return build(project, *request.param)


def test_scalars_strides_several_results_and_weights(caller):
    again = 200 if caller.path.parent.name == "cpu" else 6  # the CPU reads weights where they are
    lines = ["9", *(f"-7 {twice} -7 2 12" for twice in (6, again, 12))]
    assert caller.run("3", "3").stdout.splitlines() == lines


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["2", "3"], "_mlir_ciface_mix: argument 0: it must be 3xf32, not 2xf32"),
        (["3", "-1"], "_mlir_ciface_exp: x must be positive"),
    ],
)
def test_an_error_is_a_message_and_status_1(caller, arguments, message):
    done = caller.try_run(*arguments)
    assert message in refusal(done)
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("weights", "message"), [("[1]", "weights= names argument 1"), ("0", "such as [0]")]
)
def test_bad_weights_are_refused(project, weights, message):
    project.write("net.mlir", ENTRIES)
    project.write_sconstruct(f'env.MlirProgram("net", "net.mlir", weights={weights})')
    assert message in refusal(project.try_scons())
