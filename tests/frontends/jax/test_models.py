import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from pytorch_support import assert_each_element
from scons_mlir.frontends.exports import Unpack
from scons_mlir.job import Job
from support import TARGETS, TOOLCHAINS, Executable, refusal, stages_run, succeeded

HERE = Path(__file__).parent
SCALED = """
    import collections, jax, numpy
    from layers import activation

    Result = collections.namedtuple("Result", "scaled nothing")

    def model():
        weight = numpy.load("weight.npy")

        @jax.jit
        def scale(x):
            return x * weight

        def predict(batch, power, *, shift):
            return Result(activation(scale(batch["[x]"])) ** power + shift, None)

        x, shift = numpy.ones((2, 3), "f4"), numpy.float32(1)
        shapes = jax.export.symbolic_args_specs((x, shift), ("n, 3", ""), ["n <= 5"])
        return predict, ({"[x]": x}, 2), {"shift": shift}, shapes
"""
CALLER = """
import net, numpy
print(net.forward({"[x]": numpy.ones((1, 3), "f4")}, 2, shift=numpy.float32(-1)).scaled.tolist())
"""


def assert_matches_jax(project, suite, target):
    """In each element. `check` would build the kernels a second time."""
    for name in ("suites.py", "networks.py", "operators.py"):
        shutil.copy(HERE / name, project.root)
    program = project.build_file("suites.py", target, f"function={suite}")
    export = project.root / "build/suites.py/export/model.safetensors"
    Unpack("example")(Job([export], example := project.root / "jax.npz", example, {}))
    with np.load(example) as arrays:
        inputs, outputs = ([arrays[n] for n in arrays if n.startswith(k)] for k in ("in", "out"))
    assert_each_element(program(*inputs), outputs, atol=1e-5)


def test_an_mlp_a_convolutional_network_a_transformer_and_a_gradient_match_jax(project):
    for target in TARGETS:
        assert_matches_jax(project, "all_networks", target)


def test_operators_match_jax(project):
    assert_matches_jax(project, "all_operators", "cpu")


def test_an_export_keeps_its_pytrees_and_follows_what_the_model_reads(project):
    project.write_sconstruct(
        'env.MlirProgram("net", "my net/net.py")\nenv.MlirModule("net", "my net/net.py")'
    )
    project.write("my net/net.py", SCALED)
    project.write("my net/layers.py", "from jax.nn import relu as activation")
    np.save(weight := project.root / "my net/weight.npy", np.array([1, -2, 3], "f4"))
    assert "'forward' agrees with jax.npz" in project.scons("check", "build/net").stdout
    folder = project.root / "build/net/cpu"
    called = subprocess.run([sys.executable, "-c", CALLER], cwd=folder, capture_output=True)
    assert succeeded(called).stdout == b"[[0.0, -1.0, 8.0]]\n"
    assert stages_run(project.scons()) == []

    np.save(weight, np.array([4, 5, -6], "f4"))
    assert set(stages_run(project.scons())) <= {"export", "record"}
    program, shift = Executable(folder / "net"), np.float32(0)
    np.testing.assert_array_equal(program(np.ones((5, 3), "f4"), shift)[0], [[16, 25, 0]] * 5)
    too_many = program.input_options([np.ones((6, 3), "f4"), shift])
    assert "constraint n <= 5" in refusal(program.try_run(*too_many))

    project.write("my net/layers.py", "def activation(x):\n    return x if x.sum() > 0 else -x")
    message = refusal(project.try_scons())
    assert "my net/layers.py:2: in activation" in message
    assert "TracerBoolConversionError" in message


def test_a_users_own_interpreter_traces_and_a_refusal_names_the_line_of_python(project):
    project.write(
        "fourier.py",
        """\
        import jax.numpy as jnp

        def model():
            return lambda x: jnp.fft.rfft(x).real, jnp.ones(8)
        """,
    )
    python = TOOLCHAINS["jax"].tool("python")
    message = refusal(project.try_scons("model=fourier.py", f"python={python}", "until=import"))
    assert "fourier.py:4: 'stablehlo.fft' on tensor<5xcomplex<f32>> is not supported" in message
