"""Editing a stage's output by hand."""

import json
import shutil

import pytest

from editing_support import MODEL, Model, override
from support import refusal, stages_run, succeeded

COPY = "models/net/overrides/net/cpu-short/second.mlir"


@pytest.fixture
def model(tmp_path):
    model = Model(tmp_path)
    model.build()
    return model


def make_it_nine(path):
    path.write_text(path.read_text().replace("constant 5", "constant 9"))


def test_the_build_goes_on_from_the_copy_and_says_so_each_time(model):
    assert COPY in succeeded(override(model.root, "second")).stdout
    make_it_nine(model.root / COPY)
    for expected in (["second", "last"], []):
        done = model.build()
        assert stages_run(done) == expected
        assert done.stderr == f"note: 'second' is overridden by {COPY}\n"
    assert "constant(9 " in model.file("last").read_text()
    assert "already there" in refusal(override(model.root, "second"))
    (model.root / COPY).unlink()
    assert "[the override of 'second' is gone]" in model.build().stdout
    assert "constant(5 " in model.file("last").read_text()


def test_a_copy_may_be_saved_with_a_byte_order_mark(model):
    succeeded(override(model.root, "second"))
    make_it_nine(copy := model.root / COPY)
    copy.write_text(copy.read_text(), "utf-8-sig", newline="\r\n")
    model.build()
    assert "constant(9 " in model.file("last").read_text()


def test_a_changed_input_is_a_warning_until_the_copy_is_kept(model):
    succeeded(override(model.root, model.file("second")))
    model.write("net.mlir", MODEL.replace("constant 3", "constant 4"))
    for _ in range(2):
        assert "warning: the input of 'second' has changed" in model.build().stderr
    succeeded(override(model.root, "--keep", COPY))
    assert "warning" not in model.build().stderr


def test_a_copy_follows_its_stage_and_is_never_ignored_silently(model):
    succeeded(override(model.root, "second"))
    model.insert("")
    assert model.build().stderr == f"note: 'second' is overridden by {COPY}\n"
    model.edit('p.drop("second")')
    assert f"warning: {COPY} is not used" in model.build().stderr


def test_faults_name_the_file_to_mend(model):
    assert "Did you mean 'second'?" in refusal(override(model.root, "secnod"))
    succeeded(override(model.root, "second"))
    (model.root / COPY).write_text("not MLIR")
    assert f"make changes in {COPY}" in refusal(model.try_build())
    (model.root / f"{COPY}.origin").write_text(json.dumps({"format": 2}))
    assert "Upgrade scons-mlir" in refusal(model.try_build())


def test_an_edit_under_build_is_set_aside_and_can_become_an_override(model):
    make_it_nine(model.file("second"))
    done = model.build()
    assert stages_run(done) == ["second"]
    assert "was edited by hand" in done.stderr
    succeeded(override(model.root, done.stderr.split()[-1]))
    model.build()
    assert "constant(9 " in model.file("last").read_text()


def test_neither_dropping_a_stage_nor_cleaning_loses_an_edit(model):
    model.file("second").write_text("one")
    model.edit('p.drop("second")')
    model.build()
    model.file("last").write_text("two")
    model.build("-c")
    assert sorted(path.read_text() for path in model.outputs.iterdir()) == ["one", "two"]


def test_models_of_one_name_have_their_own_overrides(project):
    def shown(folder):
        return project.try_scons("-s", f"model={folder}/m.mlir", "until=fuse", "show")

    def override_with(folder, old, new):
        succeeded(shown(folder))
        copy = project.root / succeeded(override(project.root, "prepare")).stdout.split()[1][:-1]
        copy.write_text(copy.read_text().replace(f"constant {old}", f"constant {new}"))
        return copy

    project.write("a/m.mlir", MODEL)
    project.write("b/m.mlir", MODEL.replace("constant 3", "constant 4"))
    first = override_with("a", 5, 50)
    assert "constant 6 " in shown("b").stdout
    second = override_with("b", 6, 60)
    assert "constant 50" in shown("a").stdout
    assert "constant 60" in shown("b").stdout

    shutil.rmtree(second.parent)
    origin = first.with_name("prepare.mlir.origin")  # as the first release wrote it
    origin.write_text(json.dumps({"format": 1, "inputs": json.loads(origin.read_text())["inputs"]}))
    assert "constant 50" in shown("a").stdout
    assert "may belong to a/m.mlir, and not to b/m.mlir" in refusal(shown("b"))
    origin.write_text('{"format": 1, "model": "a/m.mlir"}')
    assert "constant 6 " in shown("b").stdout


def test_a_target_with_an_export_of_its_own_takes_the_override_for_all_targets(project):
    project.write("net.mlir", MODEL)
    project.write_sconstruct(
        "from scons_mlir import Stage\n"
        'own = {"cpu*": Stage("export", passes=["canonicalize"])}\n'
        'env.MlirProgram("net", "net.mlir", export=Stage("export", passes=["cse"]), export_for=own)'
    )
    project.scons("until=prepare", "target=sm_80")
    succeeded(override(project.root, "prepare"))
    make_it_nine(project.root / "overrides/net/prepare.mlir")
    project.scons("until=fuse", "target=cpu")
    assert "constant 9" in next(project.root.glob("build/net/cpu/*-fuse.mlir")).read_text()
    assert "constant 5" in next(project.root.glob("build/net/cpu/*-export.mlir")).read_text()
    assert "addi" in next(project.root.glob("build/net/*-export.mlir")).read_text()
