"""The local cache, and the command that manages it."""

import hashlib
import os
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from scons_mlir.cli import main
from scons_mlir.engine.cache import FolderCache
from support import refusal


def key(number):
    return hashlib.sha256(str(number).encode()).hexdigest()


def noise(number, size=10_000):
    return random.Random(number).randbytes(size)


class Shelf:
    """A cache whose entries are numbered, with room for ten and a half of the usual size."""

    def __init__(self, root, limit=106_000):
        self.cache = FolderCache(root / "cache", limit)
        self.root = root

    def store(self, number, content=None, notes=()):
        file = self.root / f"in{number}"
        file.write_bytes(noise(number) if content is None else content)
        self.cache.store(key(number), file, list(notes))

    def restore(self, number):
        file = self.root / f"out{number}"
        if self.cache.restore(key(number), file) is None:
            assert not file.exists()
            return None
        return file.read_bytes()

    def entry(self, number):
        return next(self.cache.folder.rglob(f"{key(number)}*"), None)

    def fill(self, count):
        for number in range(count):
            self.store(number)
            os.utime(self.entry(number), (number, number))

    def size(self):
        return sum(file.stat().st_size for file in self.cache.folder.rglob("*.zst"))


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("SCONS_MLIR_HOME", str(tmp_path))
    return Shelf(tmp_path)


@pytest.mark.parametrize("content", [b"", b"\n\0text"])
@pytest.mark.parametrize("mode", [0o644, 0o755])
def test_an_output_comes_back_with_its_notes_and_mode(shelf, tmp_path, content, mode):
    made, restored = tmp_path / "made", tmp_path / "restored"
    made.write_bytes(content)
    made.chmod(mode)
    shelf.cache.store(key(0), made, ["two\nlines", "é"])
    assert shelf.cache.restore(key(0), restored) == ["two\nlines", "é"]
    assert restored.read_bytes() == content
    assert restored.stat().st_mode & 0o700 == mode & 0o700


def test_a_large_output_is_compressed_and_never_held_in_memory(shelf, tmp_path):
    made, restored = tmp_path / "made", tmp_path / "restored"
    with made.open("wb") as file:
        file.truncate(200_000_000)
    tracemalloc.start()
    shelf.cache.store(key(0), made, [])
    assert shelf.cache.restore(key(0), restored) == []
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000
    assert shelf.size() < 100_000
    assert restored.stat().st_size == 200_000_000
    restored.unlink()


def test_no_cut_or_flipped_byte_gives_another_result(shelf, tmp_path):
    content = noise(0, 300)
    shelf.store(0, content, ["a note"])
    entry, output = shelf.entry(0), tmp_path / "output"
    sound = entry.read_bytes()
    for at in range(len(sound)):
        entry.write_bytes(sound[:at])
        assert shelf.restore(0) is None
        entry.write_bytes(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :])
        if (notes := shelf.cache.restore(key(0), output)) is not None:  # a bit that means nothing
            assert (notes, output.read_bytes()) == (["a note"], content)


def test_an_entry_under_another_key_is_a_miss(shelf):
    shelf.fill(2)
    shelf.entry(0).replace(shelf.entry(1))
    assert shelf.restore(1) is None


def test_the_least_recently_used_entries_go_first(shelf):
    shelf.fill(10)
    assert shelf.restore(0) == noise(0)
    shelf.store(10)
    assert [number for number in range(11) if not shelf.entry(number)] == [1, 2]


def test_an_entry_larger_than_the_limit_evicts_nothing(shelf):
    shelf.fill(3)
    shelf.store(3, noise(3, 200_000))
    assert [bool(shelf.entry(number)) for number in range(4)] == [True, True, True, False]


@pytest.mark.parametrize("damage", [b"", b"\xff" * 50])
def test_the_limit_holds_after_the_tally_is_damaged(shelf, damage):
    shelf.fill(10)
    next(shelf.cache.folder.glob("*/size")).write_bytes(damage)
    shelf.store(10)
    assert 90_000 < shelf.size() <= shelf.cache.limit


def test_the_limit_holds_when_many_store_at_once(shelf):
    def store_then_restore(number):
        shelf.store(number)
        assert shelf.restore(number) in (None, noise(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(store_then_restore, range(200)))
    assert 0 < shelf.size() <= shelf.cache.limit


def test_info_and_prune(shelf, capsys):
    shelf.fill(5)
    assert main(["cache", "info"]) == 0
    assert f"5 entries, {shelf.size() / 1000:.1f} kB" in capsys.readouterr().out
    assert main(["cache", "prune", "--size", "25k"]) == 0
    assert "removed 3 entries" in capsys.readouterr().out
    assert [number for number in range(5) if shelf.entry(number)] == [3, 4]


def test_clear_removes_only_what_is_ours(shelf):
    shelf.fill(3)
    beside = shelf.entry(0).parent
    killed = beside / f".12-34-partial-{key(7)}.zst"
    being_written = beside / f".12-35-partial-{key(7)}.zst"
    others = [shelf.cache.folder / "thesis.tex", shelf.cache.folder / f"{key(9)}.zst", beside / "a"]
    for file in (killed, being_written, *others):
        file.write_text("text")
    for file in (killed, *others):
        os.utime(file, (0, 0))
    assert main(["cache", "clear", str(shelf.cache.folder)]) == 0
    left = {
        file for file in shelf.cache.folder.rglob("*") if file.is_file() and file.name != "size"
    }
    assert left == {being_written, *others}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["prune", "--size", "lots"], "not a size"),
        (["clear", "/no/such/folder"], "is not a folder"),
        (["info", "http://cache.invalid"], "managed on its server"),
    ],
)
def test_the_command_explains_bad_input(shelf, capsys, arguments, message):
    assert main(["cache", *arguments]) == 1
    assert message in capsys.readouterr().err


def test_a_build_keeps_to_the_limit_and_a_no_op_leaves_the_cache_alone(project):
    project.write_sconstruct("""
        import random
        from functools import partial
        def write(seed, job):
            job.output.write_bytes(random.Random(seed).randbytes(10_000))
        for n in range(8):
            env.MlirStage(f"out{n}", [], Stage("noise", function=partial(write, n), toolchain=None))
    """)
    project.scons("cache=store", environment={"SCONS_MLIR_CACHE_SIZE": "35k"})
    entries = set(project.root.glob("store/*/*/*"))
    assert 1 <= len(entries) <= 3
    project.scons("cache=store", environment={"SCONS_MLIR_CACHE_SIZE": "1"})
    assert set(project.root.glob("store/*/*/*")) == entries
    failed = project.try_scons("cache=store", environment={"SCONS_MLIR_CACHE_SIZE": "-1"})
    assert "not a size" in refusal(failed)
