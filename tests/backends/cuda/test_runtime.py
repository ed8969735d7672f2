"""The CUDA runtime: replaying graphs, timing, naming ranges, and running out of memory."""

import json
import re
from pathlib import Path

import pytest

from emulator_support import run_stage, variables
from scons_mlir.engine.cxx import Compile, Link
from scons_mlir.stage import Stage
from support import Executable, Project

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    project = Project(
        tmp_path_factory.mktemp("replay"),
        f"""env.MlirProgram("replay", {str(HERE / "replay.mlir")!r}, target="sm_80", emulate=True,
                            main={str(HERE / "replay_main.cpp")!r})""",
    )
    project.scons()
    return Executable(project.root / "build/replay/sm_80/replay")


@pytest.fixture
def play(program, tmp_path, monkeypatch):
    """Gives the lines that the commands print, and the emulator's counts."""

    def play(commands, **settings):
        for name, value in variables(counts=tmp_path / "counts.json", **settings).items():
            monkeypatch.setenv(name, value)
        lines = program.run(input=commands.encode()).stdout.splitlines()
        return lines, json.loads((tmp_path / "counts.json").read_text())

    return play


def test_a_repeated_call_is_one_graph_launch_and_one_wait(play):
    start = "weights 2 prepare a accumulate 1 0 0 run a "
    _, first = play(start)
    lines, counts = play(start + "".join(f"set a 0 {x} 300 run a " for x in (10, 20, 30)))
    assert lines == ["2x300", "22x300", "62x300", "122x300"]
    expected = {"graph_launches": 3, "waits": 3, "direct_launches": 0, "uploaded_bytes": 3 * 1200}
    assert {name: counts[name] - first[name] for name in expected} == expected


def test_calls_that_are_prepared_anew_share_a_graph(play):
    steps = "".join(f"prepare a accumulate 0 {y} 0 run a " for y in range(1, 7))
    lines, counts = play("weights 1 " + steps)
    assert lines == [f"{total}x300" for total in (1, 3, 6, 10, 15, 21)]
    assert counts["graph_launches"] == 5


def test_other_buffers_and_new_weights_are_not_taken_for_the_old(play):
    both = "prepare a accumulate 1 0 0 prepare b accumulate 100 0 0 " + "run a run b " * 2
    lines, counts = play(f"weights 1 {both} weights 10 {both}")
    assert lines == [f"{total}x300" for total in (1, 101, 102, 202, 212, 1212, 1222, 2222)]
    assert counts["graph_launches"] >= 4


def test_a_branch_on_a_scalar_has_a_graph_for_each_value(play):
    flags = [0, 0, 0, 1, 1, 0, 1, *range(2, 40), 0, 0]
    lines, counts = play(
        "prepare a by_value 5 0 0 " + "".join(f"set a 1 {n} 0 run a " for n in flags)
    )
    assert lines == ["25x300" if flag else "10x300" for flag in flags]
    assert counts["graph_launches"] == 6


def test_what_depends_on_more_than_its_arguments_is_never_replayed(play):
    branches = "".join(f"set a 1 {flag} 300 run a " for flag in (0, 0, 0, 1, 0))
    sizes = "".join(f"prepare b open_size {n} 1 {n} run b run b " for n in (7, 9))
    lines, counts = play(f"prepare a by_content 5 0 0 {branches} {sizes}")
    assert lines == [*(f"{n}x300" for n in (10, 10, 10, 25, 10)), "8x7", "8x7", "10x9", "10x9"]
    assert counts["graph_launches"] == 0


def test_an_input_keeps_its_shape(play):
    lines, _ = play("prepare a open_size 1 1 7 set a 0 1 8 set a 2 1 7 run a")
    assert re.match(r"input 0 of 'open_size' was prepared as .*7.*, not .*8", lines[0])
    assert lines[1:] == ["'open_size' has no input 2. Positions count from 0.", "2x7"]


def test_a_call_returns_to_its_context_after_other_code_has_left_it(play):
    call = "prepare a by_value 5 0 0 run a "
    lines, _ = play(f"{call} unbind libcuda.so.1 {call}")
    assert lines == ["10x300", "10x300"]


def test_kernels_are_timed_one_by_one_though_their_call_has_a_graph(play):
    lines, counts = play("prepare a by_value 5 0 0 run a run a time a")
    launches, first_kernel, clock_moved = lines[2].split()
    assert (first_kernel in counts["kernels"], clock_moved) == (True, "1")
    assert (counts["direct_launches"], counts["graph_launches"]) == (2 * int(launches), 2)


def test_running_out_of_memory_says_how_much_is_needed(play):
    lines, _ = play("weights 1 prepare a open_size 1 1 1000000", memory=2**20)
    assert re.fullmatch(
        r"out of GPU memory: cannot allocate 3.8 MiB, with 10\d\d.\d KiB of 1.0 MiB free. "
        r"The model needs [\d.]+ KiB \(weights 1.2 KiB, state 2.3 KiB, intermediates .*",
        lines[0],
    )


def test_a_profiler_sees_calls_and_kernels_by_name(program, tmp_path, monkeypatch):
    compiler = Stage("compile", function=Compile(), needs=["cuda"])
    compiled = run_stage(compiler, [HERE / "nvtx_tool.c"], tmp_path / "tool.o")
    tool = run_stage(
        Stage("link", function=Link(1, [], ["-shared"])), [compiled], tmp_path / "tool.so"
    )
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(tool))
    ranges = program.run(input=b"weights 1 prepare a by_value 5 0 0 run a").stderr
    assert re.fullmatch(r"load weights\(\)by_value\((\w+_300_i32_\w+\(\))+\)", ranges)
