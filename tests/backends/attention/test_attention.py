"""Attention as one kernel, against PyTorch and NumPy."""

import json
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from cuda_support import counted, machine_code, spilling
from editing_support import override
from pytorch_support import run_in_torch
from support import Executable, Project, refusal, succeeded

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(3)
INPUTS, IN_BF16 = 7, 5  # of attentions.py, and the position of a result
# Wide vectors are compiled for this machine, which may lack them: LLVM then uses two narrow ones.
SCONSTRUCT = """
from scons_mlir.backends import find_target
here = find_target("cpu").kernel_stages[-1]
env.MlirProgram("torch", "attentions.py", target="cpu-haswell")
env.MlirProgram("torch", "attentions.py", target="cpu-x86-64-v4",
                edit=lambda stages: stages.replace(here.name, here))
env.MlirProgram("torch", "attentions.py", target="sm_80")
env.MlirProgram("spelled", "attentions.mlir", target="cpu-x86-64")
env.MlirProgram("spelled", "attentions.mlir", target="sm_80")
env.MlirProgram("edges", env.MlirExport("edges", "attentions.py", function="edges"))
env.MlirProgram("heads", env.MlirExport("heads", "attentions.py", function="heads"), target="sm_80")
halves = env.MlirExport("halves", "attentions.py", function="halves")
env.MlirProgram("halves", halves, target="sm_80")
"""
IN_BLOCKS = '{% from "steps.mlir" import in_blocks %}{{ in_blocks(6, 1, 4, 8) }}'
KEY_BLOCKS = """
%blocks = transform.param.constant {queries = 16, keys = 5} -> !transform.any_param
transform.annotate %kernel "scons_mlir.key_blocks" = %blocks
    : !transform.any_op, !transform.any_param
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("attention"), SCONSTRUCT)
    for name in ("attentions.py", "attentions.mlir"):
        shutil.copy(HERE / name, project.root)
    project.scons("emulate=yes")
    run_in_torch(project.root, "import attentions; attentions.save_cases()")
    return project.root


def kinds_called(folder):
    return re.findall(r"call @([a-z]+)_\w+\(", next(folder.glob("*-plan.mlir")).read_text())


def random(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def attend(scores, values):
    powers = np.exp(scores.astype("f8") - scores.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True) @ values


@pytest.mark.parametrize("target", ["cpu-haswell", "cpu-x86-64-v4", "sm_80"])
@pytest.mark.parametrize("case", ["long", "single", "spoiled"])
def test_results_match_pytorch(built, target, case):
    arrays = list(np.load(built / f"{case}.npz").values())
    results = Executable(built / f"build/torch/{target}/torch")(*arrays[:INPUTS])
    for number, (got, expected) in enumerate(zip(results, arrays[INPUTS:], strict=True)):
        rtol = 2**-7 if number == IN_BF16 else 0
        np.testing.assert_allclose(got, expected, rtol, 2e-5, err_msg=f"result {number}")


def test_two_masks_no_keys_and_rows_of_minus_infinity_match_pytorch(built):
    arrays = list(np.load(built / "edges.npz").values())
    results = Executable(built / "build/edges/cpu/edges")(*arrays[:4])
    for got, expected in zip(results, arrays[4:], strict=True):
        np.testing.assert_allclose(got, expected, 0, 2e-5)


def test_each_attention_is_one_kernel_and_nothing_else_is_taken_for_one(built):
    called = kinds_called(built / "build/torch/cpu-haswell")
    assert (called.count("attention"), called.count("matmul")) == (10, 4)
    assert kinds_called(built / "build/spelled/cpu-x86-64") == ["attention"] * 2

    assert kinds_called(built / "build/torch/sm_80").count("attention") == 10


@pytest.mark.parametrize("order", ["reverse", "shuffle:1"])
def test_a_gpu_takes_any_head_without_spills_or_bank_conflicts(built, monkeypatch, order):
    program = Executable(built / "build/heads/sm_80/heads")
    q, k = random(1, 8, 300, 256), random(1, 8, 70, 256)
    results, counts = counted(monkeypatch, program, q, k, order=order)
    for got, depth in zip(results, (64, 80, 128, 256), strict=True):
        keys = k[..., :depth]
        expected = attend(q[..., :depth] @ keys.swapaxes(2, 3) / depth**0.5, keys)
        np.testing.assert_allclose(got, expected, 0, 2e-5)
    assert [name.partition("_")[0] for name in counts["kernels"]] == ["attention"] * 4
    assert not any(kernel["bank_conflicts_in_loops"] for kernel in counts["kernels"].values())
    assert sum(bool(kernel["tensor_multiply_adds"]) for kernel in counts["kernels"].values()) == 3
    assert not spilling(machine_code(program))


def test_a_gpu_takes_16_bit_heads_and_keeps_small_powers(built, monkeypatch):
    program = Executable(built / "build/halves/sm_80/halves")
    q, k, v = (np.round(random(1, 2, n, 128) * 16) / 16 for n in (75, 150, 150))  # exact in bf16
    v[0, 0, 149, 2], v[0, 1, 3, 5] = np.inf, np.nan
    q[0, 0, 0], k[0, 0, 0] = 2, 2  # it leaves the other keys powers that f16 lacks
    results, counts = counted(monkeypatch, program, q, k, v)
    for got, depth, bits in zip(results, (40, 100, 64), (8, 8, 11), strict=True):
        scores = q[..., :depth] @ k[..., :depth].swapaxes(2, 3) / depth**0.5
        np.testing.assert_allclose(got, attend(scores, v[..., :depth]), 2**-bits, 1e-5)
    code = {name: text for name, text in machine_code(program).items() if "attention" in name}
    assert sum("HMMA.16816.F32.BF16" in text for text in code.values()) == 1
    assert not any(counts["kernels"][name]["bank_conflicts_in_loops"] for name in code)
    assert not spilling(code)


@pytest.fixture(params=["cpu-x86-64", "sm_80"])
def spelled(built, request):
    return Executable(built / "build/spelled" / request.param / "spelled")


def test_tosa_matches_numpy(spelled):
    q, k, v, mask = random(6, 20, 8), random(6, 8, 37), random(6, 37, 8), random(2, 1, 20, 37)
    mask[mask < -0.5] = -np.inf
    (result,) = spelled(q, k, v, mask, options=["--entry", "tosa"])
    np.testing.assert_allclose(result, attend(q @ k + mask.repeat(3, 0)[:, 0], v), 0, 1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0), (13, 65)])
def test_linalg_matches_numpy(spelled, queries, keys):
    q, k, v = random(queries, 4), random(4, keys), random(keys, 5)
    (result,) = spelled(q, k, v, options=["--entry", "linalg"])
    np.testing.assert_allclose(result, attend(q @ k, v), 0, 1e-5)


def test_lengths_that_differ_are_an_error(spelled):
    inputs = spelled.input_options([random(2, 4), random(4, 3), random(900, 5)])
    assert "needs to be equal differ" in refusal(spelled.try_run("--entry", "linalg", *inputs))


def test_scores_larger_than_the_memory_are_no_obstacle(built, tmp_path):
    spelled = Executable(built / "build/spelled/cpu-x86-64/spelled")
    length, memory = 12_000, 300 * 2**20
    q, k, v = random(length, 4), random(4, length), random(length, 5)
    options = ["--entry", "linalg", "--threads", "2", "--output", tmp_path]
    spelled.run(
        *options,
        *spelled.input_options([q, k, v]),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (memory, memory)),
    )
    np.testing.assert_allclose(np.load(tmp_path / "0.npy")[::999], attend(q[::999] @ k, v), 0, 1e-4)


def test_a_stored_schedule_or_tuning_for_one_of_its_parts_stays_in_effect(project):
    """The names are those that the parts had before there was a kernel for attention."""
    product, total = "matmul_2x3x20x37x8_f32_6744cd47", "reduce_NxN_f32_003bcdff"
    shutil.copy(HERE / "attentions.mlir", project.root)
    project.write_sconstruct('env.MlirProgram("net", "attentions.mlir", target="cpu-haswell")')
    script = '{% from "steps.mlir" import distribute %}{{ distribute(kernel, [1, 0, 0, 0]) }}'
    project.write(f"schedules/net/cpu-haswell/{product}.mlir", script)

    def build():
        said = project.scons("until=choose").stderr
        return said, next(project.root.glob("build/net/cpu-haswell/*-choose.mlir")).read_text()

    said, chosen = build()
    assert f"you have a schedule, tuning or override for {product}" in said
    assert f'scons_mlir.schedule = "{product}"' in chosen
    assert "@attention" not in chosen

    winners = {total: {"schedule": "registers", "parameters": {"ahead": 1234}}}
    project.write("net.tuning.json", json.dumps({"format": 1, "targets": {"cpu-haswell": winners}}))
    said, chosen = build()
    assert "lacks" not in said
    assert "ahead = 1234" in chosen


def test_a_stored_schedule_for_a_member_of_a_launch_stays_in_effect(project):
    shutil.copy(HERE / "attentions.mlir", project.root)
    project.write_sconstruct('env.MlirProgram("net", "attentions.mlir", target="sm_80")')
    project.write("schedules/net/sm_80/reduce_NxN_f32_8f9aeb70.mlir", "")
    assert "keeps its former kernels" in project.scons("until=choose").stderr


def test_an_override_of_the_former_kernels_stays_in_effect(project):
    shutil.copy(HERE / "attentions.mlir", project.root)
    edit = 'edit=lambda p: p.change("layout", passes=%s)'
    program = f'env.MlirProgram("net", "attentions.mlir", {edit})'
    project.write_sconstruct(program % 'p["layout"].passes[1:]')
    project.scons("until=schedule")
    succeeded(override(project.root, "schedule"))
    project.write_sconstruct(program % '[*p["layout"].passes, "canonicalize{top-down=true}"]')
    assert "keeps its former kernels" in project.scons().stderr
    q, k, v = random(13, 4), random(4, 9), random(9, 5)
    (result,) = Executable(project.root / "build/net/cpu/net")(
        q, k, v, options=["--entry", "linalg"]
    )
    np.testing.assert_allclose(result, attend(q @ k, v), 0, 1e-5)


@pytest.mark.parametrize(
    ("target", "script", "said"),
    [("cpu", IN_BLOCKS, "a power of two for lanes"), ("sm_80", KEY_BLOCKS, "8, 16, 32 or 64 keys")],
    ids=["cpu", "sm_80"],
)
def test_blocks_that_cannot_be_made_are_refused(project, target, script, said):
    shutil.copy(HERE / "attentions.mlir", project.root)
    project.write("own.mlir", script)
    schedules = '{"attention_*": "own.mlir"}'
    project.write_sconstruct(f'env.MlirProgram("net", "attentions.mlir", schedules={schedules})')
    assert said in refusal(project.try_scons("until=choose", f"target={target}"))
