"""Editing a stage's output by hand."""

import json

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
