"""Source builds of a miniature CMake project, with the pinned cmake, ninja and compiler."""

import signal
import subprocess
import time
from pathlib import Path

import pytest

import support
from scons_mlir.errors import UserError
from scons_mlir.toolchain import Toolchains, cmake
from scons_mlir.toolchain.prune import prune
from toolchain.channel import COMMAND, Project, archive_keys, contents, tar_of

PATIENCE = 120  # seconds; only a failing test waits this long
#: The step `gate` runs between compiling and linking.
SOURCE = {
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(mini CXX)
        add_library(words STATIC words.cpp)
        target_compile_definitions(words PRIVATE NUMBER=${NUMBER})
        add_custom_command(OUTPUT passed COMMAND sh ${GATE} COMMAND touch passed DEPENDS words)
        add_executable(hello main.cpp passed)
        target_link_libraries(hello words)
        install(TARGETS hello COMPONENT hello)
        install(FILES main.cpp DESTINATION ${CMAKE_INSTALL_PREFIX}/share)
    """,
    "words.cpp": 'const char *word() { return "hello"; }\nint number() { return NUMBER; }\n',
    "main.cpp": """
        #include <cstdio>
        const char *word();
        int number();
        int main() { std::printf("%s %d", word(), *new int(number())); }
    """,
}
#: Writes down what it was configured with, and compiles nothing.
LLVM = """
    cmake_minimum_required(VERSION 3.20)
    project(llvm NONE)
    get_cmake_property(names CACHE_VARIABLES)
    foreach(name ${names})
      file(APPEND ${CMAKE_BINARY_DIR}/options "${name}=${${name}}\\n")
    endforeach()
    install(FILES ${CMAKE_BINARY_DIR}/options DESTINATION share)
"""
PATCH = """\
--- a/words.cpp
+++ b/words.cpp
@@ -1,2 +1,2 @@
-const char *word() { return "hello"; }
+const char *word() { return "patched"; }
 int number() { return NUMBER; }
"""


@pytest.fixture(scope="module")
def build_tools() -> list[Path]:
    return [Toolchains.for_project(support.ROOT)[name].install() for name in ("build", "cxx")]


@pytest.fixture
def pins(build_tools: list[Path], store: Path, tmp_path: Path) -> Project:
    """Its store is empty but for the build tools."""
    store.mkdir(parents=True)
    for prefix in build_tools:
        (store / prefix.name).symlink_to(prefix)
    project = Project(tmp_path / "project")
    (project.root / "gate").touch()
    return project


def from_archive(pins: Project, files: dict[str, str] = SOURCE) -> str:
    archive = pins.root / "source.tar"
    archive.write_bytes(tar_of({f"mini-1/{name}": text for name, text in files.items()}))
    return archive_keys(archive)


def options(pins: Project, number: object = 7) -> str:
    return f'build.options = {{NUMBER = {number}, GATE = "{pins.root}/gate"}}\n'


def test_a_build_is_interrupted_resumed_packed_and_pinned(pins: Project, store: Path) -> None:
    (pins.root / "a.patch").write_text(PATCH)
    (pins.root / "gate").write_text(f"touch {pins.root}/reached; sleep {PATIENCE}")
    toolchain = pins.declare(from_archive(pins) + options(pins) + 'build.patches = ["a.patch"]')
    with subprocess.Popen(
        [*COMMAND, "install", "mini"],
        cwd=pins.root,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as installer:
        while not (pins.root / "reached").exists():
            assert installer.poll() is None, installer.communicate()[1]
            time.sleep(0.05)
        installer.send_signal(signal.SIGINT)
        assert "the same command goes on" in installer.communicate()[1]
    assert installer.returncode == 130
    assert not toolchain.installed

    (pins.root / "gate").write_text("")
    packed = support.succeeded(pins.command("pack", "mini"))
    assert "resuming the build" in packed.stderr
    assert " steps\n" in packed.stderr
    (log,) = store.with_name("logs").iterdir()
    for step in ("$ patch", "Configuring done", "words.dir/words.cpp.o", "Linking CXX executable"):
        assert log.read_text().count(step) == 1
    assert contents(store.with_name("builds")) == set()

    pins.manifest.write_text(f"format = 1\n{packed.stdout}")
    assert pins.toolchain().install() != toolchain.install()
    assert contents(pins.toolchain().install()) == {"bin/hello", "share/main.cpp"}
    assert pins.command("run", "mini", "--", "hello").stdout == "patched 7"
    program = pins.toolchain().tool("hello").read_bytes()
    assert b"libstdc++.so" not in program
    assert bytes(store) not in program


def test_a_git_commit_that_is_not_the_last(pins: Project) -> None:
    def git(*arguments: str) -> str:
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=repository, text=True)

    (repository := pins.root / "repository").mkdir()
    for name, text in SOURCE.items():
        (repository / name).write_text(text)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--message=first")
    commit = git("rev-parse", "HEAD").strip()
    git("rm", "words.cpp")
    git("commit", "--message=second")
    keys = f'version = "1"\ngit = "repository"\n{options(pins, 8)}build.targets = ["hello"]\n'
    with pytest.raises(UserError, match="git cannot fetch commit 0000"):
        pins.declare(f'{keys}commit = "{"0" * 40}"').install()
    toolchain = pins.declare(f'{keys}commit = "{commit}"')
    assert contents(toolchain.install()) == {"bin/hello"}
    assert subprocess.check_output([toolchain.tool("hello")]) == b"hello 8"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ('build.patches = ["a.patch", "a.patch"]', r"applying a\.patch failed"),
        ('build.patches = ["b.patch"]', r"cannot read the patch .*b\.patch"),
        ('build.preset = "llvm"\nbuild.folder = "."\nbuild.cuda_runner = true', "in CUDA_HOME"),
        ('build.folder = "src"', r"has no src/CMakeLists\.txt"),
        ("", r"(?s)compiling failed.*undeclared identifier 'seven'.*The whole log is"),
    ],
)
def test_a_failure_is_named(
    pins: Project, monkeypatch: pytest.MonkeyPatch, more: str, message: str
) -> None:
    monkeypatch.setenv("CUDA_HOME", str(pins.root))
    (pins.root / "a.patch").write_text(PATCH)
    with pytest.raises(UserError, match=message):
        pins.declare(from_archive(pins) + options(pins, '"seven"') + more).install()
    assert not list(pins.root.parent.glob("*/toolchains/mini-*"))


def test_the_digest_follows_the_patches_and_the_options(pins: Project) -> None:
    digests = set()
    for patch, number in [("a", 1), ("b", 1), ("b", 2), ("a", 1)]:
        (pins.root / "a.patch").write_text(patch)
        keys = from_archive(pins) + options(pins, number) + 'build.patches = ["a.patch"]'
        digests.add(pins.declare(keys).digest)
    assert len(digests) == 3


@pytest.mark.parametrize(("kind", "links"), [("Release", 4), ("Debug", 1)])
def test_the_preset_reaches_cmake_with_link_jobs_that_fit_in_memory(
    pins: Project, monkeypatch: pytest.MonkeyPatch, kind: str, links: int
) -> None:
    monkeypatch.setattr(cmake, "memory", lambda: 17 << 30)
    keys = from_archive(pins, {"llvm/CMakeLists.txt": LLVM}) + 'build.preset = "llvm"\n'
    keys += f'build.options.CMAKE_BUILD_TYPE = "{kind}"' if kind != "Release" else ""
    assert set((pins.declare(keys).install() / "share/options").read_text().splitlines()) >= {
        "LLVM_ENABLE_PROJECTS=mlir;clang;openmp",
        "LLVM_TARGETS_TO_BUILD=host;RISCV;NVPTX",
        f"CMAKE_BUILD_TYPE={kind}",
        "LLVM_ENABLE_ASSERTIONS=ON",
        "OPENMP_ENABLE_LIBOMPTARGET=OFF",
        "MLIR_ENABLE_CUDA_RUNNER=OFF",
        "CMAKE_CXX_COMPILER_LAUNCHER=ccache",
        f"LLVM_PARALLEL_LINK_JOBS={links}",
    }


def test_prune_spares_an_unfinished_build_until_its_pin_moves(pins: Project, store: Path) -> None:
    def trees_after_prune() -> int:
        list(prune(pins.root.parent, dry_run=False))
        return len(list(store.with_name("builds").iterdir()))

    keys = from_archive(pins, {"CMakeLists.txt": "unsound"})
    with pytest.raises(UserError, match="configuring failed"):
        pins.declare(keys + "build = {}").install()
    pins.manifest.write_text("half an edit")
    assert trees_after_prune() == 1
    pins.declare(keys + "build.options.A = 1")
    assert trees_after_prune() == 0


def test_an_option_that_cmake_does_not_use_is_named(
    pins: Project, capsys: pytest.CaptureFixture[str]
) -> None:
    script = "project(a NONE)\nmessage(${RTTI})\ninstall(FILES CMakeLists.txt DESTINATION share)"
    keys = from_archive(pins, {"CMakeLists.txt": script})
    pins.declare(keys + "build.options = {RTTI = true, RTII = true}").install()
    assert "did not use RTII. Check" in capsys.readouterr().err
