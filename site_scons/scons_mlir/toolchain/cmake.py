"""Building a toolchain from source, in a tree that stays until the build has succeeded."""

import contextlib
import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TextIO

from scons_mlir.errors import UserError
from scons_mlir.system import processes
from scons_mlir.system.home import home
from scons_mlir.toolchain.distcc import HOSTS, Helpers, find_helpers
from scons_mlir.toolchain.llvm_preset import preset_options
from scons_mlir.toolchain.manifest import Build
from scons_mlir.toolchain.places import Places
from scons_mlir.toolchain.progress import step_counter
from scons_mlir.toolchain.with_cxx import SYSROOT, TRIPLE

#: Linking one of LLVM's large tools takes a few GB, and far more with debug information.
MEMORY_FOR_A_LINK = 4 << 30
MEMORY_FOR_A_DEBUG_LINK = 15 << 30
JOBS = "CMAKE_BUILD_PARALLEL_LEVEL"

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_STEP = re.compile(r"\[(\d+)/([1-9]\d*)\] ")
_LINK_FLAGS = "-fuse-ld=lld -static-libstdc++ -static-libgcc -Wno-unused-command-line-argument"
_UNUSED = "Manually-specified variables were not used by the project:"
_PREFIX = "toolchain"
_LINES_SHOWN = 25


@contextlib.contextmanager
def building(
    build: Build, places: Places, label: str, tools: Mapping[str, Path]
) -> Iterator["CMake"]:
    """`tools` has the folders of the toolchains `build`, `cxx` and, if needed, `build-python`."""
    places.log.parent.mkdir(parents=True, exist_ok=True)
    # The compilers inherit the lock, as they may outlive an installer that is killed.
    with places.log.open("a", buffering=1, encoding="utf-8") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        places.build.mkdir(parents=True, exist_ok=True)
        yield CMake(build, places, label, tools, log)


def discard_tree(places: Places) -> None:
    """Leaves it if it is in use, or if the store is read-only."""
    with contextlib.suppress(OSError), places.log.open("a") as log:
        fcntl.flock(log, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Removing LLVM's source takes a while, and half of it must not pass for the whole.
        (places.build / "configured").unlink(missing_ok=True)
        shutil.rmtree(places.build / "fresh", ignore_errors=True)
        with contextlib.suppress(FileNotFoundError):
            (places.build / "source").rename(places.build / "fresh")
        shutil.rmtree(places.build)


class CMake:
    def __init__(
        self, build: Build, places: Places, label: str, tools: Mapping[str, Path], log: TextIO
    ) -> None:
        self._build = build
        self._label = label
        self._tools = tools
        self._log = log
        self._work = places.build
        self._source = self._work / "source"
        self._tree = self._work / "tree"

    def prepare(self, extract: Callable[[Path], None]) -> None:
        """Unpacks, patches and configures, unless an earlier run has."""
        is_resumed = self._source.exists()
        if not is_resumed:
            fresh = self._work / "fresh"
            shutil.rmtree(fresh, ignore_errors=True)
            fresh.mkdir(parents=True)
            extract(fresh / "source")
            for patch in self._build.patches:
                arguments = [
                    "--strip=1",
                    "--batch",
                    "--forward",
                    "--fuzz=0",
                    f"--input={patch.absolute()}",
                ]
                self._run(f"applying {patch.name}", ["patch", *arguments], fresh / "source")
            (fresh / "source").rename(self._source)
        doing = "resuming the build of" if is_resumed else "building"
        print(f"{doing} toolchain {self._label}; the log is {self._log.name}", file=sys.stderr)
        configured = self._work / "configured"
        if not configured.exists():
            self._configure()
            configured.touch()

    def install(self, staging: Path) -> Path:
        """Returns the folder, below `staging`, that has the result."""
        targets = self._build.targets
        helpers = Helpers({}, 0)
        if os.environ.get(HOSTS, "").strip():
            helpers = find_helpers(self._tools["cxx"], self._work / "distcc", self._environment())
        ninja = ["ninja", f"-j{jobs(helpers.slots)}", *targets]
        self._run("compiling", ninja, self._tree, **helpers.environment)
        # With DESTDIR, even a rule that names a whole path writes nowhere else.
        command = ["cmake", "-E", "env", f"DESTDIR={staging}", "cmake", "--install", "."]
        for components in [[f"--component={target}"] for target in targets] or [[]]:
            self._run("installing", [*command, *components], self._tree)
        if not (prefix := staging / _PREFIX).exists():
            raise UserError(
                "its build installs nothing. It needs install() rules, and each of 'targets' "
                "needs a component of the same name."
            )
        return prefix

    def _configure(self) -> None:
        top = self._source / self._build.folder
        if not (top / "CMakeLists.txt").is_file():
            raise UserError(
                f"its source has no {Path(self._build.folder, 'CMakeLists.txt')}. "
                "Say where the top one is with 'folder' in the manifest."
            )
        chosen = preset_options(self._build) | self._build.options
        options = self._tool_options() | self._link_options(chosen) | chosen
        options["CMAKE_INSTALL_PREFIX"] = f"/{_PREFIX}"
        command = ["cmake", "--fresh", "-GNinja", f"-S{top}", f"-B{self._tree}"]
        command += [f"-D{name}={value}" for name, value in options.items()]
        said = self._run("configuring", command, self._work)
        unused = said.partition(_UNUSED)[2].split()
        if names := [name for name in self._build.options if name in unused]:
            print(
                f"warning: CMake did not use {', '.join(names)}. Check 'options' in the manifest.",
                file=sys.stderr,
            )

    def _tool_options(self) -> dict[str, str]:
        """Nothing of this machine's is found or linked, so the result runs on any other."""
        cxx, python = self._tools["cxx"], self._tools.get("build-python", self._tools["build"])
        options = {
            "CMAKE_SYSROOT": str(cxx / SYSROOT),
            "CMAKE_FIND_ROOT_PATH": str(python) if self._build.python_bindings else "",
            "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
            "CMAKE_FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
            "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
            "CMAKE_IGNORE_PREFIX_PATH": str(self._tools["build"]),
            "CMAKE_INSTALL_LIBDIR": "lib",
            "CMAKE_INSTALL_RPATH": "$ORIGIN/../lib",
            "CMAKE_CXX_SCAN_FOR_MODULES": "OFF",
            "Python3_EXECUTABLE": str(python / "bin/python3"),
            "Python_EXECUTABLE": str(python / "bin/python3"),
        }
        for language, compiler in {"C": "clang", "CXX": "clang++", "ASM": "clang"}.items():
            options[f"CMAKE_{language}_COMPILER"] = str(cxx / "bin" / compiler)
            options[f"CMAKE_{language}_COMPILER_TARGET"] = TRIPLE
            options[f"CMAKE_{language}_COMPILER_LAUNCHER"] = "ccache"
        if self._build.cuda_runner:
            toolkit, stub = _cuda_toolkit()
            options["CUDA_RUNTIME_LIBRARY"] = options["CUDA_DRIVER_LIBRARY"] = str(stub)
            options["CMAKE_CUDA_COMPILER"] = str(toolkit / "bin/nvcc")
            options["CMAKE_FIND_ROOT_PATH"] += f";{toolkit}"
        return options

    def _link_options(self, chosen: Mapping[str, str]) -> dict[str, str]:
        is_debug = chosen["CMAKE_BUILD_TYPE"].lower() in ("debug", "relwithdebinfo")
        links = max(1, memory() // (MEMORY_FOR_A_DEBUG_LINK if is_debug else MEMORY_FOR_A_LINK))
        if self._build.preset:
            return {"LLVM_PARALLEL_LINK_JOBS": str(links)}
        return {"CMAKE_JOB_POOLS": f"links={links}", "CMAKE_JOB_POOL_LINK": "links"}

    def _environment(self) -> dict[str, str]:
        # Builds also run sh, sed, uname and the like.
        folders = [*(str(prefix / "bin") for prefix in self._tools.values()), os.defpath]
        passed = {
            name: value
            for name, value in os.environ.items()
            if name in ("HOME", "TMPDIR") or name.startswith("CCACHE_")
        }
        return {
            "LC_ALL": "C",
            "PATH": os.pathsep.join(folders),
            "PYTHONNOUSERSITE": "1",
            "CLANG_NO_DEFAULT_CONFIG": "1",
            "LDFLAGS": _LINK_FLAGS,
            "GIT_CEILING_DIRECTORIES": str(self._work),  # LLVM asks git for its revision
            "CCACHE_DIR": str(home() / "ccache"),
            # With these, the tree of a changed patch or option reuses this one's objects.
            "CCACHE_BASEDIR": str(self._work),
            "CCACHE_NOHASHDIR": "1",
        } | passed

    def _run(self, doing: str, command: list[str], folder: Path, /, **variables: str) -> str:
        """Returns what it printed, less its steps."""
        self._log.write(f"$ {shlex.join(command)}\n")
        lines: list[str] = []
        with (
            step_counter() as show,
            subprocess.Popen(
                [self._tools["build"] / "bin" / command[0], *command[1:]],
                cwd=folder,
                env=self._environment() | variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[self._log.fileno()],
                process_group=processes.group(),
                encoding="utf-8",
                errors="replace",
            ) as process,
        ):
            try:
                for line in process.stdout or ():
                    self._log.write(line)
                    if step := _STEP.match(line):
                        show(int(step[1]), int(step[2]))
                    else:
                        lines.append(line)
            except KeyboardInterrupt:
                process.terminate()  # ninja stops its compilers and removes what they half wrote
                self._log.write(process.communicate()[0])
                print("interrupted; the same command goes on from here", file=sys.stderr)
                raise
        if process.returncode in (-signal.SIGINT, 128 + signal.SIGINT):
            raise UserError("its build was interrupted. The same command goes on from here.")
        if process.returncode:
            shown = "".join(f"  {line[:400].rstrip()}\n" for line in lines[-_LINES_SHOWN:])
            raise UserError(
                f"{doing} failed:\n{shown}The whole log is {self._log.name}\n"
                f"The next try goes on in {self._work}; delete that to start afresh."
            )
        return "".join(lines)


def jobs(elsewhere: int) -> int:
    chosen = os.environ.get(JOBS) or str(len(os.sched_getaffinity(0)) + elsewhere)
    if not chosen.isdecimal() or not int(chosen):
        raise UserError(f"{JOBS} must be a number of jobs, not '{chosen}'")
    return int(chosen)


def memory() -> int:
    """In bytes: the machine's, or less in a container."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def _cuda_toolkit() -> tuple[Path, Path]:
    """Its folder, and its stand-in for the driver's library, which lets a link do without one."""
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda").resolve()
    stub = next(toolkit.glob("lib*/stubs/libcuda.so"), None)
    if not stub or not (toolkit / "bin/nvcc").is_file():
        raise UserError(
            "'cuda_runner' needs a CUDA toolkit with bin/nvcc and lib64/stubs/libcuda.so, "
            f"and {toolkit} is none. Name one in CUDA_HOME."
        )
    return toolkit, stub
