"""Whatever happens during a build, the next one gives what a clean build gives.

SCONS_MLIR_SEQUENCES=1000 runs more of the random sequences.
"""

import contextlib
import functools
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

from editing_support import Model
from forked_scons import start_scons
from graph.edited_projects import TROUBLE, Exported, Namesakes, OwnStages, Scheduled, WithMain

SEQUENCES = int(os.environ.get("SCONS_MLIR_SEQUENCES", "9"))


def start(model, **options):
    command = [sys.executable, "-m", "SCons", "-Q", "until=last", "cache=cache"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=model.root, **pipes, **options)


def fork(model, cache="cache", **options):
    arguments = [*model.arguments, f"cache={cache}"]
    return start_scons(model.root, *arguments, **options, **model.variables)


def finish(model, cache):
    """What a build printed, which has to succeed."""
    log = model.root / "log"
    build = fork(model, cache, log=log)
    build.join()
    assert build.exitcode == 0, log.read_text()
    return log.read_text()


def in_trouble(what):
    def build(model, chance):
        trouble = model.project.write(TROUBLE, what)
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


@pytest.fixture(scope="module")
def clean_build(tmp_path_factory):
    known = {}

    def build(kind, settings):
        if (key := (kind, str(settings))) not in known:
            model = kind(tmp_path_factory.mktemp("clean"))
            model.apply(settings)
            finish(model, "off")
            known[key] = model.results()
            shutil.rmtree(model.root)
        return known[key]

    return build


def kind_of(seed):
    """The slow kinds are rare. A small sample meets all but the slowest."""
    rare = [(250, 100, Exported), (50, 6, WithMain), (25, 7, Scheduled), (25, 8, Namesakes)]
    return next((kind for period, first, kind in rare if seed % period == first), OwnStages)


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_a_random_sequence_ends_each_step_as_a_clean_build(tmp_path, clean_build, seed):
    chance, kind = random.Random(seed), kind_of(seed)
    model, choices = kind(tmp_path), kind.CHOICES
    settings = {name: chance.choice(values) for name, values in choices.items()}
    # A small sample still meets every mishap.
    for mishap in [chance.choice(MISHAPS), MISHAPS[2 * seed % 9], MISHAPS[(2 * seed + 1) % 9]]:
        edited = dict(settings)
        for name in chance.sample([*choices], chance.choice([1, 1, 2, 3])):
            edited[name] = chance.choice([v for v in choices[name] if v != settings[name]])
        model.apply(edited)
        mishap(model, chance)
        settings = chance.choice([edited, edited, settings])  # or undo it
        model.apply(settings)
        assert "edited by hand" not in finish(model, "cache")
        assert model.results() == clean_build(kind, settings)
        assert list(model.root.glob("cache/**/*.zst"))
        assert not list(model.root.glob("**/.*partial*"))
    shutil.rmtree(model.root)


@pytest.mark.parametrize("what", ["edit", "edit and undo"])
def test_an_input_edited_during_a_build_is_not_remembered(tmp_path, clean_build, what):
    model = OwnStages(tmp_path)
    settings = {name: values[0] for name, values in model.CHOICES.items()}
    model.apply(settings)
    trouble = model.project.write(TROUBLE, what)
    assert "models/net/number was edited while" in finish(model, "cache")
    trouble.unlink()
    model.apply(settings)
    assert re.search(r"^scale .* s\)$", finish(model, "cache"), re.MULTILINE)
    assert model.results() == clean_build(OwnStages, settings)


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
