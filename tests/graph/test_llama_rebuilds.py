"""Which stages an edit to llama runs. benchmarks/rebuild_time.py times the same edits."""

import shutil

import pytest

from support import ROOT, Project, stages_run

SCHEDULE = '{%% from "steps.mlir" import distribute %%}{{ distribute(kernel, [%d]) }}'
MINE = "def mine(job): job.output.write_text(job.source.read_text() + '// %s')\n"
OPTIONS = """\
    edit=lambda p: p.insert(Stage("mine", function=mine, toolchain=None), after="fuse"),
    schedules={"map_576_*": "mine.mlir"},
)"""


class Llama:
    def __init__(self, root):
        self.project = Project(root)
        self.folder = shutil.copytree(ROOT / "models/llama", root / "models/llama")
        self.edit()

    def edit(self, comment="one", tile=1):
        script = (ROOT / "models/llama/SConscript").read_text().rstrip().removesuffix(")")
        (self.folder / "SConscript").write_text(MINE % comment + script + OPTIONS)
        (self.folder / "mine.mlir").write_text(SCHEDULE % tile)

    def ran(self, *arguments):
        """Without the cache, so that what does not run was found up to date."""
        return stages_run(self.project.scons("cache=off", "target=sm_80", *arguments))

    def stages(self, folder):
        files = sorted((self.project.root / "build/llama" / folder).glob("[0-9][0-9]-*"))
        return [file.stem[3:] for file in files]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    llama = Llama(tmp_path_factory.mktemp("llama"))
    llama.project.scons("target=sm_80")
    return llama


def test_a_comment_in_the_model_compiles_no_kernel(built):
    with (built.folder / "llama.mlir.jinja").open("a") as template:
        template.write("// a comment\n")
    ran = built.ran()
    assert ran[0] == "export"
    assert not {"prepare", "link", *built.stages("sm_80")} & set(ran)


def test_a_python_stage_with_until_runs_alone(built):
    built.ran()
    built.edit(comment="two")
    assert built.ran("until=mine") == ["mine"]
    built.edit()


def test_a_schedule_runs_only_the_kernels_stages(built):
    built.ran()
    built.edit(tile=2)
    stages = built.stages("sm_80")
    assert built.ran() == [*stages[stages.index("choose") :], "link", "record"]


def test_a_second_chip_reuses_every_stage_before_the_schedules(built):
    built.ran()
    ran = stages_run(built.project.scons("target=sm_90", "until=kernels"))
    assert "launches" in built.stages("sm_90")
    assert ran == []
