"""Steps that run long, signals, limits and full disks."""

import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from editing_support import MODEL, Model, Small
from support import Project, refusal

SCONS = [sys.executable, "-m", "SCons", "-Q"]
#: Each keeps the pipe `alive` open for as long as any part of it runs.
ENDLESS = {
    "tool": "stage(tool='./tool')",
    "function": "stage(function=lambda job: (open('alive', 'w'), __import__('time').sleep(900)))",
}


def start_endless(root, kind, *lines):
    project = Small(root, *lines, ENDLESS[kind])
    project.write("tool", "#!/bin/sh\n(trap '' TERM; sleep 900) > alive\n").chmod(0o755)
    os.mkfifo(root / "alive")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*SCONS, "cache=off", "out.txt"], cwd=root, process_group=0, **pipes)


@pytest.mark.parametrize("kind", ENDLESS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_build_and_all_that_it_started(tmp_path, kind, number):
    with start_endless(tmp_path, kind) as build, (tmp_path / "alive").open() as alive:
        (os.killpg if number == signal.SIGINT else os.kill)(build.pid, number)
        said = "".join(build.communicate(timeout=120))
        assert alive.read() == ""
    assert build.returncode != 0
    assert "failed" not in said and "Traceback" not in said
    assert number == signal.SIGKILL or "interrupted" in said
    assert not (tmp_path / "out.txt").exists()


def test_a_step_that_runs_long_is_named(tmp_path):
    with start_endless(tmp_path, "tool") as build:
        line = build.stdout.readline()
        build.terminate()
        build.communicate()
    assert line.split()[:5] == ["mine", "out.txt", "(still", "running", "after"]


@pytest.mark.parametrize("hard", [3, resource.RLIM_INFINITY])
def test_a_tool_that_reached_a_limit_is_not_run_again(tmp_path, hard):
    """Unrolling so long a loop takes minutes."""
    model = Model(tmp_path)
    loop = "affine.for %i = 0 to 100000000 { func.call @g() : () -> () }\n  return"
    model.write("net.mlir", MODEL.replace("return", loop) + "func.func private @g()")
    model.insert('passes=["func.func(affine-loop-unroll{unroll-full})"]')
    done = subprocess.run(
        [*SCONS, "until=last", "cache=off"],
        cwd=tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (3, hard)),
        capture_output=True,
        text=True,
    )
    assert "mlir-opt was killed, as for lack of memory or past `ulimit -t`" in refusal(done)
    assert "bug report" not in done.stderr and "reproducer" not in done.stderr


def test_a_build_needs_no_standard_streams(tmp_path):
    model = Model(tmp_path)
    command = f"exec {shlex.join(SCONS)} until=last cache=off <&- 2>&-"
    subprocess.run(["sh", "-c", command], cwd=model.root, timeout=120, check=True)
    assert model.file("last").exists()


def test_show_fails_on_a_full_disk(tmp_path):
    Model(tmp_path)
    with Path("/dev/full").open("w") as full:
        command = [*SCONS, "-s", "until=last", "show"]
        done = subprocess.run(command, cwd=tmp_path, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "cannot write to standard output: No space left" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_full_disk_at_the_link_is_named(tmp_path):
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*unshare, "true"]).returncode:
        assert not os.environ.get("CI")
        pytest.skip("this machine has no user namespaces, in which to mount a small disk")
    project = Project(tmp_path, 'env.MlirProgram("net", "net.mlir")')
    project.write("net.mlir", MODEL)
    project.scons()
    small = "mv build/net/cpu old; mkdir build/net/cpu; mount -t tmpfs -o size=256k x build/net/cpu"
    script = f"{small}; cp old/[0-9]* build/net/cpu; {shlex.join(SCONS)} cache=off"
    done = subprocess.run([*unshare, script], cwd=tmp_path, capture_output=True, text=True)
    assert "stage 'link' failed" in refusal(done)
    assert "No space left on device. Make room for build/net/cpu/net" in done.stderr
