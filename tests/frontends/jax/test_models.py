import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pytorch_support import assert_each_element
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
            return Result(activation(scale(batch["x"])) ** power + shift, None)

        x, shift = numpy.ones((2, 3), "f4"), numpy.float32(1)
        shapes = jax.export.symbolic_args_specs((x, shift), ("n, 3", ""), ["n <= 5"])
        return predict, ({"x": x}, 2), {"shift": shift}, shapes
"""
CALLER = """
import net, numpy
print(net.forward({"x": numpy.ones((1, 3), "f4")}, 2, shift=numpy.float32(-1)).scaled.tolist())
"""


def copy_models(project):
    for name in ("suites.py", "networks.py", "operators.py"):
        shutil.copy(HERE / name, project.root)
    return project.root / "suites.py"


def test_an_mlp_a_convolutional_network_a_transformer_and_a_gradient_match_jax(project):
    model = copy_models(project)
    for target in TARGETS:
        options = f"model={model}", "function=all_networks", f"target={target}", "emulate=yes"
        assert "'forward' agrees with jax.npz" in project.scons(*options, "check").stdout


def test_operators_match_jax_in_each_element(project):
    program = project.build_file(copy_models(project), "cpu", "function=all_operators", "check")
    with np.load(project.root / "build/suites.py/export/jax.npz") as example:
        inputs, outputs = ([example[n] for n in example if n.startswith(k)] for k in ("in", "out"))
    assert_each_element(program(*inputs), outputs, atol=1e-5)


def test_an_export_keeps_its_pytrees_and_follows_what_the_model_reads(project):
    project.write_sconstruct(
        'env.MlirProgram("net", "my net/net.py")\nenv.MlirModule("net", "my net/net.py")'
    )
    project.write("my net/net.py", SCALED)
    project.write("my net/layers.py", "from jax.nn import relu as activation")
    np.save(weight := project.root / "my net/weight.npy", np.array([1, -2, 3], "f4"))
    project.scons()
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


@pytest.mark.parametrize("is_own", [False, True])
def test_an_unsupported_operator_is_refused_with_its_line_of_python(project, is_own):
    project.write(
        "net.py",
        """\
        import jax.numpy as jnp

        def model():
            return lambda x: jnp.fft.rfft(x).real, jnp.ones(8)
        """,
    )
    options = [f"python={TOOLCHAINS['jax'].tool('python')}"] * is_own
    message = refusal(project.try_scons("model=net.py", *options))
    assert "net.py:4: 'stablehlo.fft' on tensor<5xcomplex<f32>> is not supported" in message
