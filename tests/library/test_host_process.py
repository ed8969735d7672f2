"""A module among what its host does: overwriting weights, signals, forks and a long life."""

import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from support import Project, save_weights, succeeded

SCONSTRUCT = 'env.MlirModule("large", "large.mlir", checkpoint=env.MlirCheckpoint("large", "old"))'
PRELUDE = """
import os, shutil, signal, subprocess, sys, threading, time, numpy as np, large

signal.alarm(100)  # a hang fails
old, new, path = (f"{folder}/model.safetensors" for folder in sys.argv[1:])
ONES = np.ones((8, 1024), "f4")

def opened():
    shutil.copyfile(old, path)
    return large.Model(sys.argv[3])

def outcome(call, *arguments):
    try:
        return np.unique(call(*arguments)).tolist()
    except large.Error as error:
        assert "was changed while the model was using it" in str(error), error
        return "error"

def rewrite():
    with open(path, "r+b") as file:
        file.write(open(new, "rb").read())

def copy_with_the_same_times():
    times = os.stat(path)
    shutil.copyfile(new, path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

def write_through_a_mapping_and_touch():
    np.memmap(path, "u1", "r+")[:] = np.fromfile(new, "u1")
    subprocess.run(["touch", path])

def truncate():
    os.truncate(path, 100)

def during_calls(model, write):
    threading.Timer(0.05, write).start()
    while (seen := outcome(model.times, 200)) != "error":
        assert seen == [201], seen
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    project, built = Project(tmp_path_factory.mktemp("large"), SCONSTRUCT), set()
    shutil.copy(Path(__file__).with_name("large.mlir"), project.root)
    for name, value in (("old", 1), ("new", 2), ("live", 1)):
        weights = {"w": np.full((1024, 1280), value, "f4")}
        save_weights(project.root / name / "model.safetensors", weights)
    project.write("old/config.json", "{}")

    def run(target, script):
        if target not in built:
            project.scons(f"target={target}", "emulate=yes", "module")
            built.add(target)
        folders = [project.root / name for name in ("old", "new", "live")]
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), *folders]
        folder = project.root / "build/large" / target
        return subprocess.run(command, cwd=folder, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("target", ["cpu", "kokkos"])
def test_overwritten_weights_are_an_error_where_kernels_read_the_file(run, target):
    script = """
        for write in (rewrite, truncate, copy_with_the_same_times):
            unused, used = opened(), large.Model(sys.argv[3])
            assert outcome(used.product, ONES) == [1024]
            write()
            for model in (unused, used):
                assert outcome(model.product, ONES) == outcome(model.times, 0) == "error"
            during_calls(opened(), write)
        assert outcome(large.Model(sys.argv[3]).product, ONES) == [2048]
    """
    succeeded(run(target, script))


def test_a_touch_is_no_write_and_hides_none(run):
    script = """
        model = opened()
        for command in ("touch", "chmod u+r", "touch -d yesterday"):
            subprocess.run([*command.split(), path], check=True)
            assert outcome(model.times, 1) == [2], command
        write_through_a_mapping_and_touch()
        assert outcome(model.times, 1) == "error"
    """
    succeeded(run("cpu", script))


def test_a_forked_child_ends_cleanly_on_vulkan(run):
    script = """
        os.environ["MESA_SHADER_CACHE_DIR"] = sys.argv[3]  # while it is empty, its threads work
        model = opened()
        assert outcome(model.times, 1) == [2]
        if not (child := os.fork()):
            signal.alarm(30)
            try:
                model.times(1)
            except large.Error as error:
                print(error)
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert outcome(model.times, 1) == [2]
    """
    assert "was forked after" in succeeded(run("vulkan", script)).stdout


def test_the_modules_own_functions_go_on_with_the_new_weights(run):
    script = """
        assert outcome(large.times, 0) == [1]
        shutil.copyfile(shutil.copyfile(old, path), old)
        assert [outcome(large.times, 0) for _ in range(2)] == ["error", [1]]
    """
    succeeded(run("cpu", script))


def test_a_gpu_keeps_its_copy_of_overwritten_weights(run):
    script = "model = opened(); truncate(); assert outcome(model.times, 0) == [1]"
    succeeded(run("sm_80", script))


def test_weights_that_are_replaced_or_open_for_writing_stay_the_old_ones(run):
    script = """
        model = opened()
        os.chmod(path, 0o600)
        assert outcome(model.times, 1) == [2]
        os.replace(shutil.copyfile(new, path + ".new"), path)
        assert outcome(model.times, 1) == [2]

        shared = np.memmap(path, "f4", "r+", os.path.getsize(path) - 4 * 1024 * 1280)
        shared[:] = 3  # later writes to these pages leave the file's times alone
        model = large.Model(sys.argv[3])
        shared[:1000] = 4
        assert outcome(model.times, 0) in ([3], "error")
    """
    succeeded(run("cpu", script))


def test_the_hosts_own_handling_of_bus_errors_goes_on(run):
    script = """
        import faulthandler, mmap
        seen = []
        for name in ("before", "after"):
            model = name == "after" and opened()
            signal.signal(signal.SIGBUS, lambda *_, name=name: seen.append(name))
            during_calls(model or opened(), truncate)
            signal.raise_signal(signal.SIGBUS)
        assert seen == ["before", "after"], seen

        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])
        during_calls(opened(), truncate)
        assert signal.SIGBUS in signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGBUS])

        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        model = opened()
        faulthandler.enable()
        own = mmap.mmap(os.open(path, os.O_RDONLY), 0, prot=mmap.PROT_READ)
        during_calls(model, truncate)
        print("survived", flush=True)
        own[-1]
    """
    done = run("cpu", script)
    assert (done.stdout, done.returncode) == ("survived\n", -7), done.stderr
    assert done.stderr.count("Fatal Python error: Bus error") == 1


@pytest.mark.parametrize("target", ["cpu", "kokkos", "sm_80"])
def test_a_fork_during_a_call_leaves_a_child_that_ends(run, target):
    script = """
        x, is_done = np.ones(20_000, "f4"), False
        def keep_calling():
            while not is_done:
                assert large.twice(x).min() == 2 and (GPU or large.times(5).max() == 6)
        large.twice(x)
        threads = [threading.Thread(target=keep_calling) for _ in range(2)]
        for thread in threads:
            thread.start()
        for _ in range(5):
            time.sleep(0.01)
            if not (child := os.fork()):
                signal.alarm(30)
                try:
                    os.write(1, b"%d\\n" % large.times(2).max())
                except large.Error as error:
                    os.write(1, f"{error}\\n".encode())
                os._exit(0)
            os.waitpid(child, 0)
        is_done = True
    """
    done = succeeded(run(target, script.replace("GPU", str(target == "sm_80"))))
    lines = done.stdout.splitlines()
    assert len(lines) == 5 and "Traceback" not in done.stderr
    assert all("was forked after" in line if target == "sm_80" else line == "3" for line in lines)


@pytest.mark.parametrize("target", ["cpu", "kokkos"])
def test_memory_for_outgrown_shapes_is_given_back(run, target):
    script = """
        def held():
            return int(open("/proc/self/statm").read().split()[1]) * 4096 / x.nbytes
        x = np.ones(24_000_000, "f4")
        with opened() as model:
            model.twice(x[:1])
            before = held()
            for size in (9, 11, 13, 15, 18, 21, 24):
                assert model.twice(x[: size * 1_000_000])[-1] == 2
            assert held() - before < 1.3, held() - before
        assert held() - before < 0.1, held() - before
    """
    succeeded(run(target, script))
