"""Whatever happens during a build, the next one gives what a clean build gives.

SCONS_MLIR_SEQUENCES=300 runs more of the random sequences.
"""

import contextlib
import functools
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from editing_support import MODEL, Model
from forked_scons import start_scons
from support import stages_run

SEQUENCES = int(os.environ.get("SCONS_MLIR_SEQUENCES", "9"))

#: `trouble` is undeclared on purpose: it stands for what no build can foresee.
CODE = """
import os, pathlib, signal, time
def scale(job):
    trouble = pathlib.Path("trouble")
    what = trouble.read_text() if trouble.exists() else ""
    job.output.write_text("half of it")
    if what == "raise":
        raise RuntimeError
    if what == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    original = job.files[0].read_text()
    if what in ("edit", "edit and undo"):
        job.files[0].write_text("9")
    number = int(job.files[0].read_text()) * FACTOR
    if what == "edit and undo":
        time.sleep(0.02)  # a tick of the file system's clock
        job.files[0].write_text(original)
    job.output.write_text(job.source.read_text().replace("constant 3", f"constant {number}"))
"""
TOOL = "test \"$(cat trouble)\" = fail && echo 'module {' && exit 1\nsed s/arith.muli/arith.%s/"
CHOICES = {
    "model": ["constant 2", "constant 4"],
    "factor": [1, 2],
    "file": ["5", "6"],
    "tool": ["subi", "xori"],
    "passes": ["canonicalize", "symbol-dce"],
    "extra": ["", '.insert(Stage("extra"), after="first")', '.drop("first")'],
}


def apply(model, settings):
    """Every file keeps one old time, and most edits keep the size."""
    model.write("net.mlir", MODEL.replace("constant 2", settings["model"]))
    model.write("number", settings["file"])
    model.script("tool", TOOL % settings["tool"])
    model.edit(
        'p.insert(Stage("scale", function=scale, files=["number"]), after="first")'
        '.insert(Stage("tool", tool="./tool"), after="scale")'
        f'.change("second", passes=["{settings["passes"]}"]){settings["extra"]}',
        f"FACTOR = {settings['factor']}{CODE}",
    )
    for path in (model.root / "models/net").iterdir():
        os.utime(path, (1e9, 1e9))


def start(model, **options):
    command = [sys.executable, "-m", "SCons", "-Q", "until=last", "cache=cache"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=model.root, **pipes, **options)


def fork(model, **options):
    return start_scons(model.root, "until=last", "cache=cache", **options)


def finish(model, *arguments):
    """What a build printed, which has to succeed."""
    log = model.root / "log"
    build = start_scons(model.root, "until=last", *arguments, log=log)
    build.join()
    assert build.exitcode == 0, log.read_text()
    return log.read_text()


def in_trouble(what):
    def build(model, chance):
        trouble = model.project.write("trouble", what)
        fork(model).join()
        trouble.unlink()

    return build


def killed_at_any_time(model, chance):
    log = model.project.write("log", "")
    build, lines = fork(model, log=log), chance.randrange(1, 4)
    while build.is_alive() and log.read_text().count("\n") < lines:
        time.sleep(0.002)
    time.sleep(chance.uniform(0, 0.02))
    with contextlib.suppress(ProcessLookupError):
        os.killpg(build.pid, signal.SIGKILL)
    build.join()


def on_a_full_disk(model, chance):
    fork(model, largest_file=chance.choice([0, 100, 300, 1000])).join()


def damage(model, chance, pattern):
    for path in sorted(model.root.glob(pattern)):
        if path.is_file() and (data := path.read_bytes()) and chance.random() < 0.7:
            at = chance.randrange(len(data))
            flipped = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]
            path.write_bytes(chance.choice([data[:at], flipped]))


def with_a_damaged_cache(model, chance):
    damage(model, chance, "cache/**/*")
    shutil.rmtree(model.outputs, ignore_errors=True)


def twice_at_once(model, chance):
    for build in [fork(model), fork(model)]:
        build.join()
        assert build.exitcode == 0


MISHAPS = [
    *map(in_trouble, ["raise", "kill", "fail", "edit", "edit and undo"]),
    killed_at_any_time,
    on_a_full_disk,
    with_a_damaged_cache,
    twice_at_once,
]


def outputs(model):
    return {path.name: path.read_bytes() for path in model.outputs.iterdir()}


@pytest.fixture(scope="module")
def clean_build(tmp_path_factory):
    known = {}

    def build(settings):
        if (key := str(settings)) not in known:
            model = Model(tmp_path_factory.mktemp("clean"))
            apply(model, settings)
            finish(model, "cache=off")
            known[key] = outputs(model)
        return known[key]

    return build


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_a_random_sequence_ends_each_step_as_a_clean_build(tmp_path, clean_build, seed):
    chance = random.Random(seed)
    model = Model(tmp_path)
    settings = {name: chance.choice(values) for name, values in CHOICES.items()}
    # A small sample still meets every mishap.
    for mishap in [chance.choice(MISHAPS), MISHAPS[2 * seed % 9], MISHAPS[(2 * seed + 1) % 9]]:
        edited = dict(settings)
        # The first reaches 'scale', where most of the trouble is.
        for name in [chance.choice(["model", "factor", "file"]), *chance.sample([*CHOICES], 2)]:
            edited[name] = chance.choice([v for v in CHOICES[name] if v != settings[name]])
        apply(model, edited)
        mishap(model, chance)
        settings = chance.choice([edited, edited, settings])  # or undo it
        apply(model, settings)
        assert "edited by hand" not in finish(model, "cache=cache")
        assert outputs(model) == clean_build(settings)
        assert list(model.root.glob("cache/**/*.zst"))
        assert not list(model.root.glob("**/.*partial*"))


@pytest.mark.parametrize("what", ["edit", "edit and undo"])
def test_an_input_edited_during_a_build_is_not_remembered(tmp_path, clean_build, what):
    model = Model(tmp_path)
    settings = {name: values[0] for name, values in CHOICES.items()}
    apply(model, settings)
    trouble = model.project.write("trouble", what)
    assert "models/net/number was edited while" in model.build("cache=cache").stderr
    trouble.unlink()
    apply(model, settings)
    assert "scale" in stages_run(model.build("cache=cache"))
    assert outputs(model) == clean_build(settings)


def test_code_edited_after_it_was_loaded_is_not_remembered(tmp_path):
    model = Model(tmp_path)
    model.write("mine.py", "def mine(job): job.output.write_text('module @old {}')")
    editor = "import pathlib; f = pathlib.Path('mine.py'); t = f.read_text()\n"
    editor += "if 'old' in t: f.write_text(t.replace('old', 'newer'))"
    model.insert("function=mine", f"from mine import mine\n{editor}")
    model.build("cache=cache")
    assert "@old" in model.file("last").read_text()
    model.build("cache=cache")
    assert "@newer" in model.file("last").read_text()


def test_a_second_build_waits_for_the_first(tmp_path):
    model = Model(tmp_path)
    model.script("tool", "read go < gate; cat")
    model.insert('tool="./tool"')
    os.mkfifo(tmp_path / "gate")
    first = start(model)
    with (tmp_path / "gate").open("w"):  # opens once the tool is running
        second = start(model)
        assert "waiting for another build" in second.stderr.readline()
    assert "last" in first.communicate()[0]
    assert "is up to date" in second.communicate()[0]


def test_a_full_disk_is_an_error_that_says_so(tmp_path):
    model = Model(tmp_path)
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50, 50))
    build = start(model, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    errors = build.communicate()[1]
    assert build.returncode == 2
    assert "Make room for build/net/cpu-short/00-first.mlir" in errors
    assert "Traceback" not in errors
    assert model.files() == []
