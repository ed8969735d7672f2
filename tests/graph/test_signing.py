"""Changes that are easy to miss, and would leave a stale output behind a build that succeeds."""

import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from editing_support import MODEL, Model, Small, override
from support import refusal, stages_run, succeeded


@pytest.mark.parametrize("has_init", [True, False])
def test_a_submodule_is_signed(tmp_path, has_init):
    project = Small(
        tmp_path,
        "import mine.fold",
        "stage(function=lambda job: job.output.write_text(mine.fold.text()))",
    )
    if has_init:
        project.write("mine/__init__.py", "")
    project.follows("mine/fold.py", "def text(): return '{}'")


def test_functions_of_one_name_in_two_modules_differ(tmp_path):
    project = Small(
        tmp_path,
        "from pk import a, b",
        "stage('a.txt', function=a.run); stage('b.txt', function=b.run)",
    )
    project.write("pk/__init__.py", "def put(job, t): job.output.write_text(t)\nfrom . import a, b")
    for name in "ab":
        project.write(f"pk/{name}.py", f"from . import put\ndef run(job): put(job, '{name}')")
    assert [project.output(name=f"{name}.txt") for name in "ab"] == ["a", "b"]


def test_a_helper_edited_before_the_stage_imports_it_is_not_cached(tmp_path):
    project = Small(
        tmp_path,
        "def f(job):",
        "    if Path('edit').exists(): Path('edit').rename('site_scons/helper.py')",
        "    import helper",
        "    job.output.write_text(helper.TEXT)",
        "stage(function=f)",
    )
    project.write("site_scons/helper.py", "TEXT = 'one'")
    project.write("edit", "TEXT = 'three'")
    assert project.output() == "three"
    project.write("site_scons/helper.py", "TEXT = 'one'")
    assert project.output() == "one"


def test_a_file_added_to_a_folder_while_the_stage_runs_is_not_cached(tmp_path):
    project = Small(
        tmp_path,
        "def f(job):",
        "    if Path('b').exists(): Path('b').rename('data/b')",
        "    job.output.write_text(''.join(sorted(p.name for p in job.files[0].iterdir())))",
        "stage(function=f, files=['data'])",
    )
    project.write("data/a", "")
    project.write("b", "")
    assert project.output() == "ab"
    (tmp_path / "data/b").unlink()
    assert project.output() == "a"


@pytest.mark.parametrize(
    "fields",
    [
        "function=lambda job: job.output.write_text(job.files[0].read_text()), files=['table']",
        "function=lambda job: job.output.write_text(Path(table[0].abspath).read_text())",
    ],
    ids=["in files", "as a node"],
)
def test_a_generated_file_is_built_first(tmp_path, fields):
    late = "table = env.Command('table', 'table.in', Copy('$TARGET', '$SOURCE'))"
    Small(tmp_path, f"stage({fields})", late).follows("table.in")


def test_an_attribute_is_not_taken_for_the_node_of_that_name(tmp_path):
    project = Small(
        tmp_path,
        "made = stage(function=lambda job: job.output.write_text('x'))",
        "output = env.Command('later', made, Copy('$TARGET', '$SOURCE'))",
    )
    assert project.output(name="later") == "x"
    assert stages_run(project.scons("cache=off", "later")) == []


def test_a_folder_given_as_an_argument_is_signed(tmp_path):
    project = Small(tmp_path, "stage(tool='./tool', arguments=[Path('tables')])")
    project.write("tool", '#!/bin/sh\ncat "$1/a"').chmod(0o755)
    project.follows("tables/a")


def test_links_in_a_folder_are_followed(tmp_path):
    read = "lambda job: job.output.write_text((job.files[0] / 'common/a').read_text())"
    project = Small(tmp_path, f"stage(function={read}, files=['data'])")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/common").symlink_to("../common")
    (tmp_path / "data/loop").symlink_to(".")
    project.follows("common/a")


def test_a_helper_on_the_python_path_is_signed(tmp_path):
    project = Small(
        tmp_path,
        "def f(job):",
        "    import helper",
        "    job.output.write_text(helper.TEXT)",
        "stage(function=f)",
    )
    environment = {"PYTHONPATH": str(tmp_path / "tools")}
    project.follows("tools/helper.py", "TEXT = '{}'", environment=environment)


@pytest.mark.parametrize("holder", ["Config", "CONFIG"])
def test_settings_in_a_modules_class_or_object_are_signed(tmp_path, holder):
    project = Small(
        tmp_path,
        "import helper",
        f"helper.{holder}.tile = env.MlirVariable('tile', 8, 'tile size')",
        "stage(function=helper.f)",
    )
    project.write(
        "helper.py",
        f"""
        import dataclasses
        @dataclasses.dataclass
        class Config:
            tile: int = 0
        CONFIG = Config()
        def f(job): job.output.write_text(str({holder}.tile))
        """,
    )
    assert [project.output(), project.output("tile=16")] == ["8", "16"]


#: In each, `word` is set from the command line and reaches the output.
HELD_BY_A_MODULE = {
    "array": (
        "import numpy; held = numpy.array([0] * 5000 + [*word.encode(), *[0] * 5000], 'u1')",
        "bytes(held).strip(bytes(1)).decode()",
    ),
    "namespace": ("import argparse; held = argparse.Namespace(word=word)", "held.word"),
    "pattern": ("import re; held = re.compile('a' * 300 + word)", "held.pattern[300:]"),
    "range": ("held = range(len(word))", "'one' if len(held) == 3 else 'three'"),
    "partial": ("import functools; held = functools.partial(str, word)", "held()"),
    "closure": ("held = (lambda kept: lambda: kept)(word)", "held()"),
    "default": ("def held(kept=word): return kept", "held()"),
    "attribute": ("def held(): pass\nheld.word = word", "held.word"),
    "deque": ("import collections; held = collections.deque([word])", "held[0]"),
    "deep": ("held = [[[[[[[[[[[[word]]]]]]]]]]]]", 'str(held).strip("[\']")'),
    "dunder": ("__version__ = word", "__version__"),
    "struct": (
        "import struct; held = struct.Struct(f'{len(word)}s')",
        "held.pack(b'one' if held.size == 3 else b'three').decode()",
    ),
    "generator": ("held = (each for each in [word])", "next(held)"),
}


@pytest.mark.parametrize("kind", HELD_BY_A_MODULE)
def test_a_modules_value_is_signed_or_named(tmp_path, kind):
    project = Small(tmp_path, "import helper; stage(function=helper.f)")
    made, used = HELD_BY_A_MODULE[kind]
    start = "import logging, sys, threading\nlock, log = threading.Lock(), logging.getLogger()"
    start += "\nfrom random import seed\nwith open(__file__) as closed: unused = iter(closed)"
    word = "word = sys.argv[-1].partition('=')[2]"
    project.write(
        "helper.py", f"{start}\n{word}\n{made}\ndel word\ndef f(job): job.output.write_text({used})"
    )
    assert [project.output(f"word={word}") for word in ("one", "three")] == ["one", "three"]
    again = project.scons("cache=off", "out.txt", "word=three")
    if kind == "generator":
        assert "runs in every build: helper.held holds a generator" in again.stderr
    else:
        assert (stages_run(again), again.stderr) == ([], "")


@pytest.mark.parametrize("way", ["import helper", "helper = __import__('hel' + 'per')"])
def test_a_module_that_the_function_imports_has_its_values_signed(tmp_path, way):
    project = Small(
        tmp_path,
        f"def f(job): {way}; job.output.write_text(helper.WORD)",
        "stage(function=f)",
        "__import__('helper').WORD = ARGUMENTS['word']",
    )
    project.write("helper.py", "")
    assert [project.output(f"word={word}") for word in ("one", "three")] == ["one", "three"]


def test_an_installed_package_is_signed(tmp_path):
    project = Small(
        tmp_path, "def f(job): import words; job.output.write_text(words.W)", "stage(function=f)"
    )
    environment = {"PYTHONPATH": str(tmp_path / "site-packages"), "PYTHONDONTWRITEBYTECODE": "1"}
    for word in ("one", "three"):
        project.write("site-packages/words.py", f"W = '{word}'")
        project.write("site-packages/Other-1.dist-info/RECORD", f"words.py,sha256={word},9\n")
        assert project.output(environment=environment) == word
    project.write("site-packages/words.py", "from more_words import W")
    project.write("site-packages/Other-1.dist-info/METADATA", "Requires-Dist: More-Words>=1\n")
    for word in ("one", "three"):
        project.write("site-packages/more_words.py", f"W = '{word}'")
        (installed := tmp_path / f"site-packages/more_words-{len(word)}.dist-info").mkdir()
        assert project.output(environment=environment) == word
        installed.rmdir()


def edited_model(root):
    model = Model(root)
    model.build()
    model.file("second").write_text(model.file("second").read_text() + "// mine\n")
    return model


def test_an_override_from_a_set_aside_edit_keeps_that_edits_origin(tmp_path):
    model = edited_model(tmp_path)
    model.write("net.mlir", MODEL.replace("3 : i32", "4 : i32"))
    model.build()
    succeeded(override(tmp_path, *model.outputs.glob("*.edited.mlir")))
    assert "the input of 'second' has changed" in model.build().stderr
    kept = override(tmp_path, "--keep", "second")
    assert "as last built" in succeeded(kept).stdout
    assert "warning" not in model.build().stderr


def test_a_hand_edit_outlives_the_loss_of_the_stamps(tmp_path):
    model = edited_model(tmp_path)
    shutil.rmtree(tmp_path / "build/.state")
    assert "may have been edited by hand" in model.build().stderr
    (aside,) = model.outputs.glob("*.edited.*")
    assert "// mine" in aside.read_text()
    succeeded(override(tmp_path, aside))
    assert "came from is unknown" in model.build().stderr


def test_a_warm_uploader_replaces_a_truncated_blob(tmp_path):
    held = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.command == "PUT":
                held[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            body = b"" if self.command == "PUT" else held.get(self.path, b"")
            self.send_response(200 if self.path in held else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_PUT = do_GET

    project = Small(tmp_path, "stage(function=lambda job: job.output.write_text('x'))")
    environment = {"SCONS_MLIR_HOME": str(tmp_path / "home"), "SCONS_MLIR_CACHE_TIMEOUT": "60"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        arguments = [f"cache=http://127.0.0.1:{server.server_port}", "upload=yes", "out.txt"]
        project.scons(*arguments, environment=environment)
        sound = dict(held)
        (blob,) = (path for path in held if path.startswith("/cas/"))
        held[blob] = held[blob][:10]
        (tmp_path / "out.txt").unlink()
        project.scons(*arguments, environment=environment)
        server.shutdown()
    assert held == sound


@pytest.mark.parametrize("address", ["localhost:8080", "me:hunter2@host:8080"])
def test_an_address_without_a_scheme_is_not_a_folder(tmp_path, address):
    project = Small(tmp_path, "stage(function=lambda job: job.output.write_text('x'))")
    done = project.try_scons(f"cache={address}", "out.txt")
    assert "http://" in refusal(done)
    assert "hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("passes=[lambda module: module.ops.append('hello')]", "not a well-formed Op"),
        ("function=__import__('json').loads", "which is given a Job"),
    ],
)
def test_a_fault_with_no_line_of_the_users_has_no_traceback(tmp_path, fields, said):
    model = Model(tmp_path)
    model.insert(fields)
    assert said in refusal(model.try_build())
