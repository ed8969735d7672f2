"""Kernels are compiled and cached apart, and that changes no result."""

import re
import shutil

import numpy as np
import pytest

from scons_mlir.system.files import sha256
from support import Executable, refusal

SIZES = [(64, 96), (96, 128), (128, 160), (160, 64)]
SCHEDULE = '{%% from "steps.mlir" import distribute %%}{{ distribute(kernel, [%d]) }}'
#: Lists the input of each run of a tool.
SPY = """
import scons_mlir.job
def spy(self, tool, words, stdin, *rest, run=scons_mlir.job.Job._run_pinned):
    with open("tools.log", "ab") as log:
        log.write(stdin if isinstance(stdin, bytes) else stdin.read_bytes())
    return run(self, tool, words, stdin, *rest)
scons_mlir.job.Job._run_pinned = spy
"""


def layers(sizes=SIZES):
    """Products of several shapes. The sine of large numbers has a table in libdevice."""
    types = [f"tensor<64x{size}xf32>" for size in (sizes[0][0], *(n for _, n in sizes))]
    weights = [f"tensor<{k}x{n}xf32>" for k, n in sizes]
    body = "".join(
        f"%z{n} = arith.constant dense<0.0> : {types[n + 1]}\n"
        f"%m{n} = linalg.matmul ins(%x{n}, %w{n} : {types[n]}, {weight}) "
        f"outs(%z{n} : {types[n + 1]}) -> {types[n + 1]}\n"
        f"%x{n + 1} = math.sin %m{n} : {types[n + 1]}\n"
        for n, weight in enumerate(weights)
    )
    given = ", ".join(f"%w{n}: {weight}" for n, weight in enumerate(weights))
    return (
        f"func.func @f(%x0: {types[0]}, {given}, %y: tensor<8x24xf32>) -> "
        f"({types[-1]}, tensor<8x24xf32>) {{\n{body}%e = math.exp %y : tensor<8x24xf32>\n"
        f"return %x{len(sizes)}, %e : {types[-1]}, tensor<8x24xf32>\n}}"
    )


def assert_right(project, target):
    random = np.random.default_rng(0)
    x, *weights, y = (
        random.standard_normal(shape, np.float32) / 8 for shape in [(64, 64), *SIZES, (8, 24)]
    )
    results = Executable(project.root / "build/net" / target / "net")(x, *weights, y)
    for weight in weights:
        x = np.sin(x @ weight)
    np.testing.assert_allclose(results[0], x, atol=1e-4)
    np.testing.assert_allclose(results[1], np.exp(y), rtol=1e-5)


def files_of(project, target):
    return {
        file.name: sha256(file) for file in (project.root / "build/net" / target).glob("[0-9n]*")
    }


def stage_file(project, name):
    (file,) = (project.root / "build/net/sm_80").glob(f"*-{name}.*")
    return file


@pytest.fixture
def net(project):
    project.write("net.mlir", layers())
    project.write("mine.mlir", SCHEDULE % 1)
    project.write_sconstruct(
        'env.MlirProgram("net", "net.mlir", schedules={"map_192*": "mine.mlir"})'
    )
    return project


def test_the_bytes_depend_on_neither_the_jobs_nor_the_cache(net, target):
    build = (f"target={target}", "emulate=yes")
    net.scons(*build, "-j3")
    net.write("mine.mlir", SCHEDULE % 2)
    net.scons(*build, "-j3")
    assert_right(net, target)
    files = files_of(net, target)
    for jobs in ("-j1", "-j7"):
        shutil.rmtree(net.root / "build/net")
        net.scons(*build, jobs, "cache=off")
        assert files_of(net, target) == files


def test_another_model_compiles_only_its_own_kernels(net, tmp_path):
    net.scons("target=sm_80", "until=nvvm", f"cache={tmp_path / 'cache'}")
    net.write("net.mlir", layers([*SIZES[:2], (128, 192)]))
    net.write_sconstruct(f'{SPY}env.MlirProgram("net", "net.mlir")')
    net.scons("target=sm_80", "until=choose", f"cache={tmp_path / 'cache'}")
    (net.root / "tools.log").unlink()
    net.scons("target=sm_80", "until=nvvm", f"cache={tmp_path / 'cache'}")
    compiled = set(re.findall(rb"@matmul_64x(\d+)x", (net.root / "tools.log").read_bytes()))
    assert b"192" in compiled and b"96" not in compiled


@pytest.mark.parametrize("saved_as", [str, lambda text: text.replace("\n", "\r\n")])
@pytest.mark.parametrize("stage", ["device-llvm", "ptx"])
def test_the_units_are_one_valid_file(net, stage, saved_as):
    """Other line ends make the next stage take it whole."""
    net.scons("target=sm_80", "until=ptx")
    copy = net.root / f"copy{stage_file(net, stage).suffix}"
    assert stage_file(net, "ptx").read_text().count("The next unit") > 0
    copy.write_bytes(saved_as(stage_file(net, stage).read_text()).encode())
    net.write_sconstruct(f"""
        def copy(job): job.output.write_bytes(job.files[0].read_bytes())
        fields = dict(function=copy, tool=None, arguments=[], files=["{copy.name}"])
        edit = lambda p: p.change("{stage}", **fields)
        env.MlirProgram("net", "net.mlir", edit=edit, schedules={{"map_192*": "mine.mlir"}})
    """)
    net.scons("target=sm_80", "emulate=yes")
    assert_right(net, "sm_80")


def test_units_that_share_a_variable_become_one_fatbin(net):
    net.scons("target=sm_80", "until=binary")
    assert stage_file(net, "binary").read_text().count("gpu.binary") > 1
    net.write_sconstruct("""
        def share(job):
            first, mark, rest = job.source.read_text().partition("// ---- The next unit")
            defined, used = ".visible .global .u32 x = 5;\\n", ".extern .global .u32 x;\\n"
            job.output.write_text(first + defined + mark + rest + used)
        edit = lambda p: p.insert(Stage("share", function=share), after="ptx")
        env.MlirProgram("net", "net.mlir", edit=edit, schedules={"map_192*": "mine.mlir"})
    """)
    shutil.rmtree(net.root / "build/net")
    net.scons("target=sm_80", "until=binary")
    assert stage_file(net, "binary").read_text().count("gpu.binary") == 1


def test_a_failure_shows_the_line_of_the_whole_file(net):
    net.write_sconstruct("""
        def spoil(job):
            first, last = job.source.read_text().rsplit("ret;", 1)
            job.output.write_text(f"{first}wrong;{last}")
        edit = lambda p: p.insert(Stage("spoil", function=spoil), after="ptx")
        env.MlirProgram("net", "net.mlir", edit=edit)
    """)
    said = refusal(net.try_scons("target=sm_80"))
    before, _ = stage_file(net, "spoil").read_text().split("wrong;")
    assert f"-spoil.ptx, line {before.count(chr(10)) + 1};" in said


def test_a_users_rewrite_runs_again_for_a_file_that_it_has_read(net, tmp_path):
    net.write_sconstruct("""
        def mark(module):
            for function in module.functions():
                function.attributes["mine.mark"] = open("mark.txt").read()
        edit = lambda p: p.insert(Stage("mark", passes=[mark], per_kernel=True), after="schedule")
        env.MlirProgram("net", "net.mlir", edit=edit)
    """)
    for mark in ('"first"', '"second"'):
        net.write("mark.txt", mark)
        net.scons("target=sm_80", "until=mark", "-j3", f"cache={tmp_path / 'cache'}")
        assert set(re.findall(r"mine.mark = (.\w+.)", stage_file(net, "mark").read_text())) == {
            mark
        }


def test_a_users_rewrite_sees_only_new_kernels(net, tmp_path):
    net.write_sconstruct("""
        def tell(module): print("sees", *(function.symbol for function in module.functions()))
        edit = lambda p: p.insert(Stage("tell", passes=[tell], per_kernel=True), after="schedule")
        env.MlirProgram("net", "net.mlir", edit=edit, schedules={"map_192*": "mine.mlir"})
    """)
    build = ("target=sm_80", "until=tell", f"cache={tmp_path / 'cache'}")
    assert net.scons(*build).stdout.count("sees") > len(SIZES)
    net.write("mine.mlir", SCHEDULE % 2)
    assert re.findall(r"sees (map_192|\w+)", net.scons(*build).stdout) == ["map_192"]
