"""`scons -c` removes what the build made, and nothing of the user's."""

import shutil

from editing_support import MODEL, Model
from support import refusal


def files_under(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir())
    return {str(path) for path in found if ".state" not in path.parts}


def test_edits_and_the_users_own_files_stay(project):
    project.write_sconstruct('env.MlirProgram("net", "net.mlir")')
    project.write("net.mlir", MODEL)
    project.scons("library", "module", "report", "package")
    project.scons("bench", "args=--runs 1")
    folder = project.root / "build/net/cpu"
    own = {"notes", "include/mine.h", "library/main.c", "bench/times.csv", "fallback/a/b"}
    edited = {"include/net.h", "report.html", "bench.json", "net.py"}
    for name in own | edited:
        project.write(folder / name, "mine")
    project.scons("-c")
    assert files_under(folder) == own | edited
    for name in own | edited:
        (folder / name).unlink()
    project.scons("library", "module", "report")
    project.scons("-c")
    assert not (project.root / "build/net").exists()


def test_an_edit_outlives_the_loss_of_the_stamps(tmp_path):
    model = Model(tmp_path)
    model.build()
    model.file("second").write_text("// mine")
    shutil.rmtree(tmp_path / "build/.state")
    assert "may have been edited" in model.build("-c").stderr
    assert model.file("second").read_text() == "// mine"


def test_an_edited_reproducer_is_set_aside(tmp_path):
    model = Model(tmp_path)
    model.insert('passes=["transform-interpreter"]')
    refusal(model.try_build())
    (model.outputs / "01-mine.reproducer.mlir").write_text("// smaller")
    refusal(model.try_build())
    model.build("-c")
    assert [path.read_text() for path in model.outputs.iterdir()] == ["// smaller"]
