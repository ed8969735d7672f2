"""scons-mlir as someone else has it: installed from a wheel, in a project of their own."""

import os
import subprocess
import sys
import sysconfig
import uuid
import venv
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, Executable, refusal, stages_run, succeeded


def command(*arguments, cwd, **environment):
    arguments = list(map(str, arguments))
    environment = os.environ | environment
    return subprocess.run(arguments, cwd=cwd, env=environment, capture_output=True, text=True)


def scons_mlir(*arguments, **options):
    return command(f"{sysconfig.get_path('scripts')}/scons-mlir", *arguments, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An environment with a wheel that was built from the sdist. Its dependencies are ours."""
    root = tmp_path_factory.mktemp("installed")
    build = (sys.executable, "-m", "build", "--no-isolation", "--outdir", root)
    succeeded(command(*build, cwd=ROOT))
    venv.create(root / "venv")
    (packages,) = root.glob("venv/lib/*/site-packages")
    install = (sys.executable, "-m", "pip", "--python", root / "venv/bin/python", "install")
    succeeded(command(*install, "--no-deps", "--no-index", *root.glob("*.whl"), cwd=root))
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return root / "venv"


def test_init_builds_and_runs_and_llama_builds(installed, tmp_path):
    succeeded(command(installed / "bin/scons-mlir", "init", "my project", cwd=tmp_path))
    root = tmp_path / "my project"

    def scons(*arguments):
        return succeeded(command(installed / "bin/python", "-m", "SCons", *arguments, cwd=root))

    assert f"in {installed}" in command(installed / "bin/scons-mlir", "doctor", cwd=root).stdout
    assert scons("-s", "target=cpu,sm_80", "emulate=yes", "run").stdout.count("0: 2x3xf32") == 2
    x = np.random.default_rng(0).standard_normal((2, 4), np.float32)
    weights = [[1, 0, -1], [0.5, 2, 0], [0, -0.5, 1], [0.25, 1, 0.5]]
    for target in ("cpu", "sm_80"):
        (y,) = Executable(root / "build/net" / target / "net")(x)
        np.testing.assert_allclose(y, np.maximum(x @ weights + [1, 0.5, 0.25], 0), atol=1e-6)

    question = "args=--prompt 'What is the capital of France?' --tokens 12"
    assert "Paris" in scons("-s", "model=llama", "run", question).stdout
    # An upgrade may change only what the exporter imports.
    (imported,) = installed.glob("lib/*/site-packages/scons_mlir/*/llama/llama_config.py")
    imported.write_text(f"{imported.read_text()}# {uuid.uuid4()}\n")  # new to the cache too
    assert "export" in stages_run(scons("model=llama", "until=export"))
    succeeded(command(installed / "bin/scons-mlir", "override", "export", cwd=root))
    assert list(root.glob("models/llama/overrides/**/export.mlir"))


def test_init_loses_nothing(tmp_path):
    (tmp_path / ".gitignore").write_bytes(b"/build/\r\nmine")
    succeeded(scons_mlir("init", "--model", "Llama", cwd=tmp_path))
    assert (tmp_path / "models/llama/main.cpp").exists()
    assert (tmp_path / ".gitignore").read_bytes() == b"/build/\r\nmine\n.sconsign*\n__pycache__/\n"
    assert "SConstruct is there already" in refusal(scons_mlir("init", cwd=tmp_path))
    assert not (tmp_path / "models/net").exists()
    (tmp_path / "SConstruct").unlink()
    (tmp_path / "models/llama/main.cpp").write_text("mine")
    assert "main.cpp is in the way" in refusal(scons_mlir("init", "--model=llama", cwd=tmp_path))
    assert "Did you mean 'llama'?" in refusal(scons_mlir("init", "--model=lama", cwd=tmp_path))
    assert "cannot write" in refusal(scons_mlir("init", ".gitignore", cwd=tmp_path))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/toolchains").touch()
    assert "toolchains is in the way" in refusal(scons_mlir("init", "other", cwd=tmp_path))
    assert not (tmp_path / "other/models").exists()


def test_a_projects_own_targets_are_no_unknown_commands(project):
    project.write("models/net/SConscript", "")
    project.write_sconstruct(
        """
        env.Alias("both", env.Command("one", [], "touch one"))
        env.MlirModels()
        """
    )
    project.scons("both", "one")
    assert "unknown command 'two'" in refusal(project.try_scons("two"))


def test_doctor(project):
    model = ROOT / "tests/cases/full_reduction.mlir"
    for chip, target in (("sm_86", "sm_86"), ("sm_90", "sm_90a")):
        emulator = project.build_file(model, chip).path.with_name("emulator")
        done = scons_mlir("doctor", cwd=project.root, LD_LIBRARY_PATH=str(emulator))
        report = succeeded(done).stdout
        assert f"{chip}: build with target={target}\n" in report and "MLIR 21.1.8" in report
    if not any(Path("/dev", name).exists() for name in ("dri", "nvidiactl", "dxg")):
        assert "`run` and `check` use lavapipe" in report

    project.write("toolchains/toolchains.toml", "format = ")
    done = scons_mlir("doctor", cwd=project.root, SCONS_MLIR_HOME=str(model))
    assert "problems" in refusal(done)
    assert "is not valid TOML" in done.stdout and "nothing can be written" in done.stdout


def test_another_machine_is_told_so(project):
    for program in (
        [sys.executable, "-m", "SCons"],
        [f"{sysconfig.get_path('scripts')}/scons-mlir"],
    ):
        message = refusal(command("setarch", "i686", *program, cwd=project.root))
        assert "this is i686 Linux" in message and "needs x86-64 Linux" in message
