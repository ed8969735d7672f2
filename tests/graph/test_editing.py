"""Stages of a user's own, and what runs again after an edit."""

import os
import re
import shutil
import subprocess

import pytest

from editing_support import MODEL, Model
from support import CASES, TOOLCHAINS, refusal, stages_run


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path / "a project")


def test_an_edit_to_each_stage_runs_exactly_that_stage(project):
    """Each edit leaves the stage's output the same, so what follows must stay."""
    shutil.copy(CASES / "constant_in_kernel.mlir", project.root / "net.mlir")
    project.write_sconstruct(
        """
        from functools import partial
        from scons_mlir.engine.perform import perform
        DefaultEnvironment(tools=[])

        def edited(stage):
            if stage.passes:
                fields = dict(passes=[*stage.passes, lambda module: None])
            else:
                fields = dict(tool=None, arguments=[], function=partial(perform, stage))
            return stage.change(**fields, per_kernel=stage.per_kernel)

        def edit(pipeline):
            for stage in pipeline:
                if stage.name in ARGUMENTS["edited"].split(","):
                    pipeline = pipeline.replace(stage.name, edited(stage))
            return pipeline

        env.MlirProgram("net", "net.mlir", target="sm_80", edit=edit)
        """
    )
    project.scons("edited=")
    objects = [path.relative_to(project.root) for path in project.root.glob("build/net/**/??-*.o")]
    names = [path.stem[3:] for path in project.root.glob("build/net/**/[0-9][0-9]-*")]
    assert {"fuse", "llc", "binary"} <= set(names)
    for count, name in enumerate(names, 1):
        done = project.scons(f"edited={','.join(names[:count])}", "cache=off", *objects)
        assert stages_run(done) == [name]
    assert "link" not in stages_run(project.scons(f"edited={','.join(names)}", "cache=off"))


def test_a_changed_output_runs_what_follows_and_says_why(model):
    assert model.ran() == ["first", "second", "last"]
    model.edit('p.change("second", passes=["symbol-dce"])')
    done = model.build()
    assert stages_run(done) == ["second", "last"]
    assert "[passes of 'second' changed]" in done.stdout
    assert "01-second.mlir changed]" in done.stdout
    model.edit('p.change("second", passes=["symbol-dce"], toolchain="old")')
    done = model.build("--debug=explain")
    assert stages_run(done) == ["second"]
    assert "second.mlir' because toolchain of 'second' changed" in done.stdout


def test_a_new_pin_is_named(model):
    model.build()
    pins = shutil.copytree(CASES.parents[1] / "toolchains", model.root / "toolchains")
    manifest = pins / "toolchains.toml"
    manifest.write_text(manifest.read_text().replace('"lib/{clang,gcc}/**",', ""))
    assert model.build("-n").stdout.count("[toolchain new changed]") == 3


def test_inserting_and_dropping_a_stage_that_changes_nothing(model):
    model.build()
    model.insert("")
    assert model.ran() == ["mine"]
    assert model.files() == ["00-first.mlir", "01-mine.mlir", "02-second.mlir", "03-last.mlir"]
    model.edit()
    assert model.ran() == []
    assert model.files() == ["00-first.mlir", "01-second.mlir", "02-last.mlir"]


REPLACE = "job.output.write_text(job.source.read_text().replace('constant 3', 'constant ' + {}))"
#: In each, the 7 reaches the output.
WAYS_TO_WRITE_A_STAGE = {
    "constant": "N = '7'\ndef value(): return N",
    "cached helper": "import functools\n@functools.cache\ndef value(): return '7'",
    "class": "class A:\n def __init__(self): self.n = self.get()\n"
    " @staticmethod\n def get(): return '7'\ndef value(): return A().n",
    "instance": "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass A:\n n: str\n"
    "a = A('7')\ndef value(): return a.n",
    "library object": "import string\nt = string.Template('7')\ndef value(): return t.substitute()",
}


@pytest.mark.parametrize("way", WAYS_TO_WRITE_A_STAGE)
def test_a_function_is_signed_with_what_it_uses(model, way):
    code = f"{WAYS_TO_WRITE_A_STAGE[way]}\ndef mine(job): {REPLACE.format('value()')}"
    model.insert("function=mine", code)
    model.build()
    model.insert("function=mine", "UNRELATED = 1\n" + code)
    assert model.ran() == []
    model.insert("function=mine", code.replace("'7'", "'8'"))
    assert model.ran() == ["mine", "second", "last"]
    assert "constant(10 " in model.file("last").read_text()


def test_two_lambdas_on_one_line_are_told_apart(model):
    both = (
        f"both = [lambda job: {REPLACE.format('str(7)')}, lambda job: {REPLACE.format('str(8)')}]"
    )
    for position, folded in enumerate([9, 10]):
        model.insert(f"function=both[{position}]", both)
        model.build()
        assert f"constant({folded} " in model.file("last").read_text()


def test_a_modules_helper_is_signed_even_where_python_would_miss_the_edit(model, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    model.write("mine.py", f"from numbers_ import N\ndef mine(job): {REPLACE.format('N')}")
    model.insert("function=mine", "from mine import mine")
    for number in (7, 8):
        os.utime(model.write("numbers_.py", f"N = '{number}'"), (1e9, 1e9))
        done = model.build()
        assert f"constant({number + 2} " in model.file("last").read_text()
    assert "[models/net/numbers_.py changed]" in done.stdout


def test_a_modules_constant_may_come_from_the_environment(model, monkeypatch):
    model.write("settings.py", "import os\nN = os.environ['N']")
    model.write("mine.py", f"import settings\ndef mine(job): {REPLACE.format('settings.N')}")
    model.insert("function=mine", "from mine import mine")
    for number in (7, 8):
        monkeypatch.setenv("N", str(number))
        model.build()
        assert f"constant({number + 2} " in model.file("last").read_text()


def test_files_start_from_the_sconscripts_folder_and_may_be_folders(model):
    code = f"def mine(job): {REPLACE.format('(job.files[0] / str(0)).read_text()')}"
    model.insert('function=mine, files=["data"]', code)
    for number in (7, 8):
        model.write("data/0", str(number))
        model.build()
        assert f"constant({number + 2} " in model.file("last").read_text()


def test_a_tool_by_path_is_signed_by_its_content(model):
    model.insert('tool="bin/my-opt", arguments=["3"]')
    for number in (7, 8):
        model.script("bin/my-opt", f'sed "s/constant $1/constant {number}/"')
        done = model.build()
        assert f"constant({number + 2} " in model.file("last").read_text()
    assert "[models/net/bin/my-opt changed]" in done.stdout


def test_a_tool_by_name_never_comes_from_the_path(model, monkeypatch):
    model.script("bin/my-opt", "cat")
    monkeypatch.setenv("PATH", f"{model.root / 'models/net/bin'}:{os.environ['PATH']}")
    model.insert('tool="my-opt"')
    assert 'give its path: tool="path/to/my-opt"' in refusal(model.try_build())


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ('p.insert(Stage("x", pases=[]), after="first")', "SConscript:9: Stage has no argument"),
        ('p.insert(Stage("x", ["cse"]), after="first")', "Write Stage(name, passes=,"),
        ('p.insert(Stage("x"), after="frist")', "Did you mean 'first'?"),
        ('p.insert(Stage("x"))', "one of after= and before="),
        ('p.insert("cse", after="first")', "'cse' is not a stage"),
        ('p.change("first", passes="--cse -o x.mlir")', "Give only flags"),
        ('p.change("first", toolchain="nwe")', "Did you mean 'new'?"),
        ('p.change("first", passes=[Transform("no.mlir")])', "models/net/no.mlir"),
        ('p.change("first", plugins=["no.cpp"])', "no plugin models/net/no.cpp"),
        ('p.change("first", passes=[str])', "returned a new one"),
        ('p.change("first", passes=[lambda: 1])', "takes a Module"),
        ('p.change("first", passes=[lambda module: env["X"]])', "could not be noticed"),
        ('env.MlirOpt("a", "b", pass_=[])', "SConscript:9: MlirOpt has no argument 'pass_'"),
        ("None", "edit= must return a pipeline"),
    ],
)
def test_a_mistake_in_an_edit_is_a_message(model, edit, cause):
    model.edit(edit)
    message = refusal(model.try_build())
    assert cause in message
    assert 'File "' not in message


def test_a_mistake_outside_any_method_is_a_message(model):
    model.edit(code='Stage("no spaces")')
    message = refusal(model.try_build())
    assert re.fullmatch(r"error: \S.*SConscript:3: stage name 'no spaces' may hold .*\n", message)


def test_an_exception_is_reported_at_the_users_line(model):
    model.insert("passes=[mine]", 'def mine(module):\n    module.root.attributes["absent"]')
    message = refusal(model.try_build())
    assert "stage 'mine' failed" in message
    assert "models/net/SConscript:4: in mine: module.root" in message
    assert "KeyError: 'absent'" in message


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("func-bufferize", "Use one-shot-bufferize"),
        ("test-lower-to-nvvm", "Use gpu-lower-to-nvvm-pipeline"),
        ("buffer-deallocation", 'toolchain="'),
        ("gpu-host-register", "It is buddy-opt's"),
        ("canonicalise", "Did you mean 'canonicalize'?"),
    ],
)
def test_a_missing_pass_comes_with_advice(model, name, advice):
    TOOLCHAINS["old"].install()
    model.edit(f'p.change("first", passes=["{name}"])')
    assert advice in refusal(model.try_build())


def test_a_failing_pass_leaves_a_reproducer_until_it_is_mended(model):
    model.insert('passes=["canonicalize", "transform-interpreter", "cse"]')
    command = refusal(model.try_build()).partition("only the failing pass: ")[2].splitlines()[0]
    again = subprocess.run(command, shell=True, cwd=model.root, capture_output=True, text=True)
    assert "__transform_main" in again.stderr
    reproducer = (model.outputs / "01-mine.reproducer.mlir").read_text()
    assert "constant 5" in reproducer
    assert "cse" not in reproducer
    model.insert('passes=["canonicalize"]')
    model.build()
    assert len(model.files()) == 4


def test_a_leftover_cast_is_reported_at_its_stage_and_line(model):
    model.write("net.mlir", MODEL.replace("i32", "index"))
    model.insert('passes=["convert-arith-to-llvm"], removes=["unrealized_conversion_cast"]')
    message = refusal(model.try_build())
    assert "stage 'mine' failed" in message
    file, line = re.search(r"(\S+):(\d+): 'unrealized_conversion_cast'", message).groups()
    assert "unrealized" in (model.root / file).read_text().splitlines()[int(line) - 1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [("exit 0", "printed nothing"), ("kill -SEGV $$", "my-opt died"), ("exit 3", "status 3")],
)
def test_a_tool_that_fails_quietly_is_noticed(model, body, cause):
    model.script("my-opt", body)
    model.insert('tool="./my-opt"')
    assert cause in refusal(model.try_build())
