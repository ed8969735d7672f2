"""`runner=`, through a real sshd on loopback and through prefixes."""

import ctypes.util
import json
import os
import platform
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import ssh_support
from cache_support import dead_port
from graph.test_check import WRONG_SCHEDULE
from machine_support import system_program
from scons_mlir.commands.machines.address import parse_address
from scons_mlir.commands.machines.machine import Program
from scons_mlir.commands.machines.ssh import OverSsh
from scons_mlir.errors import UserError
from scons_mlir.system.digests import Digests
from support import Project, refusal, save_weights

SCONSTRUCT = """
    schedules = {"matvec_*": "wrong.mlir"} if env.MlirVariable("wrong", 0, "") else {}
    weights = env.MlirCheckpoint("net", "./weights")
    env.MlirProgram("net", "net.mlir", checkpoint=weights, schedules=schedules)
"""
NET = """
    func.func @f(%x: tensor<64xf32>, %w: tensor<32x64xf32> {scons_mlir.weight = "w"})
        -> tensor<32xf32> {
      %zeros = arith.constant dense<0.0> : tensor<32xf32>
      %y = linalg.matvec ins(%w, %x : tensor<32x64xf32>, tensor<64xf32>)
          outs(%zeros : tensor<32xf32>) -> tensor<32xf32>
      return %y : tensor<32xf32>
    }
"""
W = np.random.default_rng(0).integers(-4, 5, (32, 64)).astype("f4")
X = np.arange(64, dtype="f4")
ODD = 'it\'s "a" $HOME; `b` *'
BOX = "runner=ssh://box"
OLD_CPU = "target=cpu-x86-64-v2"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ssh_support.sshd(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture(autouse=True)
def with_its_ssh(request, monkeypatch):
    if "server" in request.fixturenames:
        monkeypatch.setenv("PATH", request.getfixturevalue("server").environment["PATH"])


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("runner") / "my project", SCONSTRUCT)
    project.write("net.mlir", NET)
    project.write("wrong.mlir", WRONG_SCHEDULE)
    project.write("weights/config.json", "{}")
    project.write("weights/optimizer.pt", "not needed to run")
    save_weights(project.root / "weights/model.safetensors", {"w": W})
    return project


def args(*words):
    return "args=" + shlex.join(map(str, words))


def test_run_takes_weights_and_inputs_there_and_brings_results_back(net, server, tmp_path):
    there, given, results = tmp_path / f"far {ODD}", net.root / f"-{ODD}.npy", tmp_path / ODD
    there.mkdir()
    (there / "theirs").touch()
    np.save(given, X)
    logins = server.logins()
    with server.logging_in_with("echo Welcome >&2"):
        net.scons(f"{BOX}{there}", "run", args("--input", given.name, f"--output={results}"))
    np.testing.assert_array_equal(np.load(results / "0.npy"), W @ X)
    assert server.logins() == logins + 1
    (ours,) = there.glob("scons-mlir-*")
    assert (there / "theirs").exists()
    assert [path.name for path in ours.iterdir()] == ["kept"]
    assert len(list(ours.glob("kept/*/*"))) == 4  # program, input, weights and config.json


@pytest.mark.parametrize("first_runner", [[], [BOX]])
def test_only_results_of_an_earlier_run_are_removed(net, server, tmp_path, first_runner):
    two = "func.func @two(%x: f32) -> (f32, f32) { return %x, %x : f32, f32 }"
    project = Project(tmp_path)
    project.write("two.mlir", two + "func.func @one(%x: f32) -> f32 { return %x : f32 }")

    def run(entry, *runner):
        given = args("--random", "--entry", entry, "--output", "out")
        project.scons("model=two.mlir", "target=cpu", "run", given, *runner)
        return sorted(path.name for path in (tmp_path / "out").iterdir())

    assert run("two", *first_runner) == ["0.npy", "1.npy"]
    np.save(tmp_path / "out/2.npy", X)
    assert run("one", BOX) == ["0.npy", "2.npy"]
    run("two", *first_runner)
    (tmp_path / "out/1.npy").replace(tmp_path / "out/2.npy")
    assert run("two", BOX) == ["0.npy", "1.npy", "2.npy"]


def test_the_emulator_is_found_in_a_folder_with_a_colon(net, server, tmp_path):
    emulated = "target=sm_80", "emulate=yes", "check"
    assert "agrees with" in net.scons(f"{BOX}{tmp_path}/a:b", *emulated).stdout


def test_check_bench_and_tune_run_there(net, server):
    assert "agrees with plain loops" in net.scons(BOX, "check").stdout
    with server.logging_in_with("export OMP_NUM_THREADS=3"):
        measured = json.loads(net.scons("-s", BOX, "bench", "args=--json --runs 3").stdout)
    assert measured["device"] == "the CPU, 3 threads"
    assert measured["runner"]["host"] == platform.node()
    assert BOX in measured["reproduce"]
    assert json.loads((net.root / "build/net/cpu/bench.json").read_text()) == measured
    tuned = net.scons(BOX, "tune", "args=--budget 1 --threads 1").stdout
    assert " tried)" in tuned
    assert len(list(server.folder.glob("home/.cache/scons-mlir/remote/*/kept/*/*"))) > 3


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="needs a machine without a GPU")
def test_the_machine_that_runs_decides_on_the_emulator(net, server, tmp_path):
    said = refusal(net.try_scons(BOX, "target=sm_80", "wrong=1", "check"))
    assert "runs on the CUDA emulator" in said
    assert "The first kernel to differ from plain loops is matvec_32x64" in said

    shutil.copy(net.root / "build/net/sm_80/emulator/libcuda.so.1", tmp_path)
    driver, run = {"LD_LIBRARY_PATH": str(tmp_path)}, ["target=sm_80", "wrong=1", "run"]
    assert "emulator" in net.scons(BOX, *run, environment=driver).stderr
    with server.logging_in_with(f"export LD_LIBRARY_PATH={tmp_path}"):
        assert "emulator" not in net.scons(BOX, *run).stderr
    assert "emulator" not in net.scons(f"runner=env LD_LIBRARY_PATH={tmp_path}", *run).stderr


def test_qemu_as_a_prefix(net):
    qemu = f"runner={system_program('qemu-x86_64', 'qemu-user')} -cpu Nehalem"
    assert "agrees with plain loops" in net.scons(qemu, OLD_CPU, "check").stdout
    assert "lacks features that the model was" in refusal(net.try_scons(qemu, "check"))


def test_a_prefix_may_print_and_its_words_are_kept_secret(net):
    net.write("launch", '#!/bin/sh\necho "job 7"; shift; "$@"; echo done').chmod(0o755)
    done = net.scons("runner=./launch hunter2", "bench", "args=--runs 3")
    assert "through ./launch ..., on the host" in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert subprocess.run(["grep", "-r", "hunter2", net.root]).returncode == 1


def test_times_of_different_machines_are_not_mixed(net):
    """Each run seems to be on a new kind of CPU."""
    rename = """sed -i 's/"cpu":"[^"]*/"cpu":"Other '$$/ build/.scratch-*/report.json"""
    net.write("roam", f'#!/bin/sh\n"$@" || exit\n{rename} || :').chmod(0o755)
    assert "and the runner has Other" in refusal(net.try_scons("runner=./roam", "tune"))
    said = refusal(net.try_scons("runner=./roam", "bench", "args=--runs 1"))
    assert "their times cannot be compared" in said


def test_a_runner_that_cannot_be_used(net, server):
    with dead_port() as port:
        said = refusal(net.try_scons(f"{BOX}:{port}", "run"))
    assert "cannot reach box" in said
    assert "Connection refused" in said
    assert "'srun-' is not a program" in refusal(net.try_scons("runner=srun- -G1", "check"))


@pytest.mark.parametrize(
    "text",
    [
        "ssh://me:hunter2@box",
        "ssh://me:hun/ter2@box/",
        "ssh://-oProxyCommand=hunter2",
        "ssh://-hunter2@box",
        "ssh://box:hunter2",
        "ssh://box:99999",
        "ssh://",
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(text):
    with pytest.raises(UserError) as refused:
        parse_address(text)
    assert "ter2" not in str(refused.value)


def test_addresses():
    assert parse_address("ssh://me@[::1]:2/~/a b/") == ("::1", ["-l", "me", "-p", "2"], "./a b")
    assert parse_address("ssh://box:22/a@b") == ("box", ["-p", "22"], "/a@b")


class Script:
    """A shell script as the program, which spares these tests a build."""

    def __init__(self, folder, text, address="ssh://box"):
        folder.mkdir(exist_ok=True)
        (folder / "script").write_text(f"#!/bin/sh\n{text}\n")
        (folder / "script").chmod(0o755)
        self.machine = OverSsh(address, folder, Digests(folder / "digests"))
        self.program = Program(folder / "script", folder)

    def __call__(self, *arguments):
        done = self.machine.run(self.program, list(map(str, arguments)))
        return done.stdout.decode()


def test_only_changes_are_copied_and_no_copy_is_stale(server, tmp_path):
    address = f"ssh://box{tmp_path}/far"
    file, other = tmp_path / "a/data", Script(tmp_path / "b", "cat data", address)
    (tmp_path / "b/data").write_text("other")

    def copies():
        return {path: path.stat().st_ino for path in tmp_path.glob("far/*/kept/*/*")}

    cat = Script(tmp_path / "a", "cat data", address)
    for text in ("one", "two"):
        file.write_text(text)
        os.utime(file, (1e9, 1e9))
        assert cat("data") == text
    assert other("data") == "other"
    before = copies()
    assert len(before) == 4
    assert OverSsh(address, file.parent, Digests(tmp_path / "d")).run(cat.program, ["data"]).stdout
    assert copies() == before
    file.unlink()
    assert cat("data") == ""


def test_arguments_stay_text_and_written_files_come_back(server, tmp_path):
    script = Script(
        tmp_path / "a", 'printf "%s|" "$@"; echo more >>"$1"; echo new >new; : >../../x'
    )
    (tmp_path / "log").write_text("old\n")
    texts = [ODD, "two\nlines", "", "x" * 300, "--prompt", str(tmp_path), "/no/such/file"]
    texts += ["--input", str(tmp_path / "only there")]
    assert script("../log", *texts).split("|")[1:-1] == texts
    assert (tmp_path / "log").read_text() == "old\nmore\n"
    assert (tmp_path / "a/new").read_text() == "new\n"
    assert not (tmp_path.parent / "x").exists()


def test_a_lost_connection_is_not_the_programs_fault(server, tmp_path):
    script = Script(tmp_path, "echo started; sleep 100")
    with (
        pytest.raises(ConnectionError, match="cannot reach box"),
        script.machine.start(script.program, [], stdout=subprocess.PIPE) as process,
    ):
        assert process.stdout.readline() == b"started\n"
        subprocess.run([*process.args[:-3], "-Oexit", "box"], check=True)
        process.wait()


def test_a_connection_that_the_user_keeps_open_is_used(server, tmp_path):
    with server.configured_with(f"ControlPath {server.folder}/%h"):
        master = ["ssh", "-MT", "-oRemoteCommand=echo; cat", "box"]
        with subprocess.Popen(master, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            process.stdout.readline()
            logins, script = server.logins(), Script(tmp_path, "echo hello")
            try:
                assert script() == "hello\n"
            finally:
                process.terminate()
    assert server.logins() == logins


def test_a_missing_rsync_is_named(server, tmp_path, monkeypatch):
    for name in ("sh", "uname"):
        (tmp_path / name).symlink_to(shutil.which(name))
    with (
        server.logging_in_with(f"PATH={tmp_path}"),
        pytest.raises(ConnectionError, match="on box: rsync is not installed"),
    ):
        Script(tmp_path / "a", "")()
    monkeypatch.setenv("PATH", str(server.folder / "bin"))
    with pytest.raises(UserError, match="needs rsync here"):
        Script(tmp_path / "a", "")


WAITS = r"""
    #include <signal.h>
    #include <stdio.h>
    #include <unistd.h>
    int main(void) {
      int status;
      signal(SIGTERM, SIG_IGN);
      printf("pid %d\n", getpid());
      fflush(stdout);
      if (scanf("%d", &status) != 1) sleep(100);
      return status;
    }
"""


@pytest.mark.parametrize("ending", ["input", signal.SIGINT, signal.SIGKILL])
def test_input_status_and_signals(net, server, ending):
    net.write("waits.c", WAITS)
    header = (net.root / "SConstruct").read_text().partition("schedules")[0]
    net.write("Waits", header + 'env.MlirProgram("waits", "net.mlir", main="waits.c")')
    with subprocess.Popen(
        [sys.executable, "-m", "SCons", "-s", "-fWaits", BOX, "run"],
        cwd=net.root,
        **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as scons:
        line = scons.stdout.readline()
        assert line, scons.stderr.read()
        if ending == signal.SIGINT:
            os.killpg(scons.pid, ending)
        elif ending == signal.SIGKILL:
            scons.kill()
        said = scons.communicate("7\n" if ending == "input" else None, timeout=30)[1]
    assert ("Error 7" in said) == (ending == "input")
    assert "Traceback" not in said
    assert "error: " not in said
    deadline = time.monotonic() + 10
    while Path("/proc", line.split()[1]).exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not Path("/proc", line.split()[1]).exists()
