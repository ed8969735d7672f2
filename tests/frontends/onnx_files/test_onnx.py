"""ONNX files, which `check` compares with ONNX Runtime."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from scons_mlir.commands.check.compare import is_like_noise
from support import ROOT, TOOLCHAINS, Executable, refusal, stages_run, succeeded

MINILM = "Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9"


@pytest.fixture
def project(project):
    script = Path(__file__).with_name("models.py")
    subprocess.run([TOOLCHAINS["onnx"].tool("python"), script, project.root], check=True)
    return project


def check(project, *arguments):
    done = project.scons(*arguments, "emulate=yes", "check")
    assert "agrees with onnx.npz" in done.stdout
    return done


def test_an_old_opset_keeps_its_meaning(project):
    (project.root / "old.onnx").rename(project.root / "An Old.ONNX")
    check(project, "model=An Old.ONNX")


def test_open_sizes_names_and_external_data(project):
    options = "model=encoder.onnx", "fix=axes=[1]"
    check(project, *options, "target=cpu,sm_80")
    built = project.root / "build/encoder.onnx"
    assert 'scons_mlir.weight = "weight"' in (built / "00-export.mlir").read_text()

    x, mask = np.ones((3, 5, 8), np.float32), -np.ones((3, 5), np.float32)
    np.savez(project.root / "inputs", **{"in:0": x, "mask": mask})
    program = Executable(built / "cpu/encoder")
    inputs = program.input_options([x, mask[:2]])
    said = program.try_run(*inputs).stderr
    assert "dimension 0 of mask (batch) must equal dimension 0 of in:0" in said

    data = project.root / "encoder.data"
    np.fromfile(data, np.float32)[::-1].tofile(data)
    files = program.input_options([x, mask])
    done = check(project, *options, f"args={' '.join(map(str, files))}")
    assert "export" in stages_run(done)
    assert "fuse" not in stages_run(done)

    project.scons(*options, "module")
    script = """import numpy, encoder
for name, array in encoder.forward(**numpy.load(sys.argv[1])).items(): print(name, array.shape)"""
    command = [sys.executable, "-c", f"import sys\n{script}", project.root / "inputs.npz"]
    printed = succeeded(subprocess.run(command, cwd=built / "cpu", capture_output=True, text=True))
    assert printed.stdout.startswith("pooled (3, 12)\nheads/out (3, 5, 3, 4)\nstates (5, 2, 3, 4)")


def test_integer_operators_are_exact(project):
    np.save(project.root / "x.npy", np.random.default_rng(0).integers(0, 256, (3, 4, 6, 6), "u1"))
    done = check(project, "model=quantized.onnx", "target=cpu,sm_80", "args=--input x.npy")
    assert "roundings" not in done.stdout


def test_a_published_quantized_model(project):
    name, revision = MINILM
    shutil.copy(hf_hub_download(name, "onnx/model_quantized.onnx", revision=revision), project.root)
    check(project, "model=model_quantized.onnx")
    kernels = next(project.root.glob("build/*/cpu/*-kernels.mlir")).read_text()
    assert "@attention_" in kernels


def test_roundings_excuse_only_errors_of_their_own_size():
    expected, noise, other = np.random.default_rng(0).normal(size=(3, 1000))
    nudged = expected + 0.01 * noise
    assert is_like_noise(expected + 0.01 * other, expected, nudged)
    assert not is_like_noise(expected + 0.03 * other, expected, nudged)
    assert not is_like_noise(expected + 0.2 * (np.arange(1000) == 7), expected, nudged)
    assert not is_like_noise(expected + np.nan, expected, nudged)


def test_a_truncated_file_is_refused(project):
    whole = (project.root / "old.onnx").read_bytes()
    for length in (0, len(whole) // 2):
        (project.root / "cut.onnx").write_bytes(whole[:length])
        assert "cut.onnx is cut short" in refusal(project.try_scons("model=cut.onnx"))


def test_missing_external_data_is_refused(project):
    (project.root / "encoder.data").unlink()
    said = refusal(project.try_scons("model=encoder.onnx"))
    assert "the data of 'weight' is in encoder.data, which is missing" in said


def test_an_unknown_operator_is_refused_with_its_node(project):
    said = refusal(project.try_scons("model=unknown.onnx"))
    assert "org.example.Sharpen, in the node 'sharpen'" in said


def test_an_input_that_gives_axes_is_asked_for(project):
    assert "Give it with fix='axes=VALUE'" in refusal(project.try_scons("model=encoder.onnx"))
    assert "cannot be read" in refusal(project.try_scons("model=encoder.onnx", "fix=axes"))


@pytest.mark.parametrize(("target", "count"), [("cpu", 16), ("sm_80", 6)])
def test_a_sample_of_the_node_tests(target, count):
    script = ROOT / "benchmarks/conformance/onnx_nodes.py"
    options = ["--target", target, "--choose", str(count), "--seed", str(count)]
    done = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert f"{count} cases: {count} right" in succeeded(done).stdout
