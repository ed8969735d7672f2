"""The report, as a person sees it in Chromium."""

import gzip
import json
import random
import re

import pytest

import llama_support
from browser_support import Page, chromium
from scons_mlir.workbench.stub import Stub
from support import ROOT, Project, refusal, tool

LLAMA_7B = ROOT.parent / "shared/data/llama2-7b.mlir.gz"
#: One kernel, used twice.
NET = """
    func.func @NAME(%x: tensor<8x1024xf32>, %y: tensor<8x1024xf32>)
        -> (tensor<8x1024xf32>, tensor<8x1024xf32>) attributes {note = "NOTE"} {
      %a = math.exp %x : tensor<8x1024xf32>
      %b = math.exp %y : tensor<8x1024xf32>
      return %a, %b : tensor<8x1024xf32>, tensor<8x1024xf32>
    }
"""
PLAIN_NET = NET.replace("NAME", "main")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def open_report(browser):
    def open_report(project, *arguments):
        project.scons(*arguments, "report")
        (made,) = project.root.glob("build/*/*/report.html")
        alone = project.root / "alone.html"  # it needs nothing beside it
        alone.write_bytes(made.read_bytes())
        return Page(browser, alone)

    yield open_report
    assert not browser.get_log("browser")


def test_llama_shows_every_stage_and_kernel(project, open_report):
    page = open_report(project, llama_support.MODEL, "target=sm_80", "emulate=no")
    build = project.root / "build/llama"
    files = {file.stem[3:]: file for file in sorted(build.rglob("[0-9][0-9]-*"))}
    stages = page.table("#graph")
    assert set(stages) == {"checkpoint.json", *files, "link"}
    assert len(page.texts("#graph path")) > len(stages)  # it branches
    for name, file in files.items():
        page.click(name)
        assert file.name in page.find("#stage-title").text
        assert page.texts("#stage-listing .line")

    page.click("Ops")
    counted = len(re.findall(r"= tosa\.|= \"tosa\.", files["export"].read_text()))
    assert page.table("#dialects")["export"]["tosa"] == f"{counted:,}"
    assert page.table("#dialects")["fuse"]["tosa"] == ""

    page.click("Kernels")
    kernels = page.table("#kernel-table")
    usage = tool("cuda", "cuobjdump", "-res-usage", build / "sm_80/llama")
    registers = dict(re.findall(r"Function (\w+):\s+REG:(\d+)", usage))
    assert {name: row["Registers"] for name, row in kernels.items()} == registers
    program = files["plan"].read_text()
    for name, row in kernels.items():
        assert int(row["Uses"]) == program.count(f"call @{name}(")
        assert re.fullmatch(r"grid [\d?x]+, block [\dx]+(, \d+ bytes shared)?", row["Launch"])
        for schedule in row["Schedule"].split(" + "):
            assert list(ROOT.glob(f"site_scons/**/schedules/{schedule}.mlir"))
        assert row["Spills"] == "0 B"
    name = max(registers, key=lambda name: int(registers[name]))
    page.click(name)
    assert f".entry {name}(" in page.texts("#kernel-listing .line")[0]
    page.find("#kernel-filter").send_keys(name)
    assert list(page.table("#kernel-table")) == [name]


def test_gpu_kernels_show_what_the_emulator_counted(project, open_report):
    project.write("net.mlir", PLAIN_NET)
    page = open_report(project, "model=net.mlir", "target=sm_80")
    page.click("Kernels")
    rows = page.table("#kernel-table").values()
    assert sum(float(row["Traffic"].removesuffix(" kB")) for row in rows) == 131.1  # 4 tensors
    for row in rows:
        assert (row["Sector use"], row["Bank conflicts"], row["Spills"]) == ("100%", "0", "0 B")
    assert "65.5 kB to the GPU and 65.5 kB back" in page.find("#counted").text
    assert "100% of it used" in page.find("#kernel-counts").text

    page = open_report(project, "model=net.mlir", "target=sm_80", "args=--random --benchmark 3")
    page.click("Kernels")
    assert re.search(r"with --random --benchmark 3: .* [1-9] graph", page.find("#counted").text)
    failed = project.try_scons("model=net.mlir", "target=sm_80", "args=--input absent", "report")
    assert "failed on the emulator: error: " in refusal(failed)


def test_a_kernel_that_is_short_of_registers_shows_its_spills(tmp_path, open_report):
    project = Project(
        tmp_path,
        """
        def starve(module):
            for op in module.walk():
                if "nvvm.kernel" in op.attributes:
                    op.attributes["nvvm.maxnreg"] = "24 : i32"
        env.MlirProgram("net", "net.mlir", target="sm_80", edit=lambda stages: stages.insert(
            Stage("starve", passes=[starve]), after="nvvm"))
    """,
    )
    project.write("net.mlir", Stub("matmul").instantiate("matmul", "f32", [1024] * 3))
    page = open_report(project, "emulate=no")
    page.click("Kernels")
    (row,) = page.table("#kernel-table").values()
    assert (row["Registers"], "Traffic" in row) == ("24", False)
    assert row["Spills"] not in ("0 B", "–")


def test_a_cpu_kernel_shows_its_assembly(project, open_report):
    project.write("net.mlir", PLAIN_NET)
    page = open_report(project, "model=net.mlir", "target=cpu")
    page.click("Kernels")
    ((name, row),) = page.table("#kernel-table").items()
    assert row["Uses"] == "2"
    assert page.texts("#kernel-listing .line")[0] == f"{name}:"
    page.click("MLIR")
    assert "math.exp" in page.find("#kernel-listing").text


def test_a_pipeline_without_distinct_kernels_has_a_report_too(project, open_report, target):
    project.write("net.mlir", PLAIN_NET)
    page = open_report(project, "model=net.mlir", f"target={target}", "pipeline=reference")
    page.click("Kernels")
    rows = list(page.table("#kernel-table").values())
    if target == "cpu":
        assert page.find("#no-kernels").is_displayed()
        assert page.texts("#kernel-levels button") == ["Assembly"]
    else:
        assert [(row["Uses"], int(row["Registers"]) > 0) for row in rows] == [("1", True)] * 2
        assert ".entry" in page.texts("#kernel-listing .line")[0]


def test_markup_in_names_is_shown_as_text(project, open_report):
    markup = "<img src=x onerror=alert(1)>"
    ending = f"</script><!--{markup}"
    project.write(f"{markup}.mlir", NET.replace("NAME", f'"{ending}"').replace("NOTE", ending))
    page = open_report(project, f"model={markup}.mlir")
    assert page.find("h1").text.startswith(markup)
    assert page.browser.title.startswith(markup)
    page.click(f"{markup}.mlir")
    assert ending in page.find("#stage-listing").text
    page.click("Kernels")
    assert f"2 in {ending}" in page.find("#kernel-facts").text
    assert not page.texts("img")


def with_edit(root, lines):
    """A project with a stage that adds comments, then one that changes them to `lines`."""
    project = Project(
        root,
        """
        from pathlib import Path
        def comments(name):
            def write(job):
                job.output.write_text(Path(name).read_text() + Path("net.mlir").read_text())
            return Stage(name, function=write, files=[Path(name), Path("net.mlir")])
        def edit(stages):
            stages = stages.insert(comments("before"), after="upgrade")
            return stages.insert(comments("after"), after="before")
        env.MlirProgram("net", "net.mlir", edit=edit)
    """,
    )
    project.write("net.mlir", PLAIN_NET)
    for name, text in lines.items():
        project.write(name, "".join(f"// {line}\n" for line in text))
    return project


def test_a_stage_shows_what_it_changed_among_repeated_lines(tmp_path, open_report):
    choose = random.Random(0).choice
    before = [f"%{n} = {choose('abcdefgh')}" for n in range(3000)]
    after = [f"%{n + 1} = {line[-1]}" for n, line in enumerate(before)]
    after[2900:2901] = ["new near the end"]
    after[100:100] = ["new near the start"]
    page = open_report(with_edit(tmp_path, {"before": before, "after": after}))
    page.click("after")
    assert page.find("#stage-changes").text == "+2 −1 against before"
    assert page.texts(".line.added") == ["// new near the start", "// new near the end"]
    assert page.texts(".line.removed") == [f"// {before[2900]}"]

    page.find("#stage-tools [type=search]").send_keys("%2000 =\n")  # it is folded away
    assert page.texts(".line.found") == [f"// {after[2000]}"]
    page.find("#renumbering").click()
    page.click("after")
    assert int(page.find(".plus").text.replace(",", "")) > 2000
    page.click("Output")
    assert page.texts("#stage-listing .line")[:2] == [f"// {line}" for line in after[:2]]


def test_a_stage_that_was_overridden_says_so_here_and_in_the_record(project, open_report):
    project.write("net.mlir", PLAIN_NET)
    project.write("overrides/net.mlir/upgrade.mlir", PLAIN_NET)
    page = open_report(project, "model=net.mlir")
    page.click("upgrade")
    assert page.texts("#stage-work code") == ["overridden by hand"]
    record = json.loads((project.root / "build/net.mlir/cpu/net.build.json").read_text())
    assert [stage["name"] for stage in record["stages"] if stage["overridden"]] == ["upgrade"]


def test_it_tells_built_from_cached(project, open_report):
    project.write("net.mlir", PLAIN_NET)
    project.scons("model=net.mlir", "until=fuse")
    for file in project.root.glob("build/net.mlir/*-fuse.mlir"):
        file.unlink()
    project.scons("model=net.mlir", "until=fuse")
    project.scons("model=net.mlir", "until=split", "cache=off")
    stages = open_report(project, "model=net.mlir").table("#graph")
    assert (stages["fuse"]["Status"], stages["split"]["Status"]) == ("cached", "built")
    size = next(project.root.glob("build/net.mlir/cpu/*-split.mlir")).stat().st_size
    assert stages["split"]["Size"] == f"{size / 1000:.1f} kB"
    assert float(stages["split"]["Time"].removesuffix(" s")) > 0


@pytest.mark.skipif(not LLAMA_7B.exists(), reason=f"needs {LLAMA_7B.name}, which is not ours")
def test_a_7b_model_draws_only_what_is_in_sight(project, open_report):
    (project.root / "7b.mlir").write_bytes(gzip.decompress(LLAMA_7B.read_bytes()))
    page = open_report(project, "model=7b.mlir", "target=sm_80", "emulate=no")
    page.click("fuse")
    assert "against" in page.find("#stage-changes").text
    page.click("Output")
    assert 20 < len(page.texts(".line")) < 100
