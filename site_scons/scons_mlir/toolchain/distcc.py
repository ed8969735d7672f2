"""Spreading a source build over the machines in DISTCC_HOSTS.

Helpers are asked for a compiler whose name has the pinned one's digest, so no other can answer.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.system import processes
from scons_mlir.system.files import replacing
from scons_mlir.system.home import home
from scons_mlir.toolchain.with_cxx import TRIPLE

HOSTS = "DISTCC_HOSTS"

_COMPILERS = ("clang", "clang++")
_LAUNCHER = "scons-mlir-distcc"
#: Debug information records the compiler's folder and columns, which differ on a helper.
_LAUNCH = """
case " $* " in *" -g"*) export DISTCC_HOSTS=localhost/{cores} ;; esac
compiler={cxx}-${{1##*/}}
shift
exec {distcc} "$compiler" "$@"
"""
_PROBE = "int sum(int *x, int n) { int s = 0; while (n--) s += x[n]; return s; }\n"
_PROBE_SECONDS = 20


class Helpers(NamedTuple):
    #: For the build.
    environment: dict[str, str]
    #: How many files they compile at once.
    slots: int


def server_environment(cxx: Path) -> dict[str, str]:
    """With it, distccd runs the pinned compiler and refuses every other."""
    folder = home() / "distcc" / cxx.name
    _write(folder / "commands", "".join(f"{path}\n" for path in _name_compilers(cxx, folder)))
    return {"DISTCC_CMDLIST": str(folder / "commands"), "DISTCC_CMDLIST_NUMWORDS": "1"}


def find_helpers(cxx: Path, folder: Path, environment: Mapping[str, str]) -> Helpers:
    """Those that compile as we do. `folder` is for our files, and `environment` is the build's."""
    if not (distcc := shutil.which("distcc")):
        raise UserError(f"{HOSTS} is set, but distcc is not installed. Install it, or unset that.")
    _name_compilers(cxx, folder)
    names = {"cxx": shlex.quote(cxx.name), "distcc": shlex.quote(str(Path(distcc).absolute()))}
    launch = _LAUNCH.format(cores=len(os.sched_getaffinity(0)), **names)
    _write(folder / _LAUNCHER, f"#!/bin/sh{launch}")
    own = {n: v for n, v in os.environ.items() if n.startswith("DISTCC_") or n == "SSH_AUTH_SOCK"}
    ours = {"DISTCC_DIR": str(folder), **environment, **own, "CCACHE_PREFIX": _LAUNCHER}
    ours["PATH"] = f"{folder}{os.pathsep}{ours['PATH']}"

    def ask(option: str) -> list[str]:
        done = processes.run([distcc, option], env=ours, capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"distcc cannot read {HOSTS}: {done.stderr.strip()}")
        return str(done.stdout).split()

    # Pump mode does not work behind ccache.
    hosts = [host.replace(",cpp", "") for host in ask("--show-hosts")]
    options = [word for word in os.environ[HOSTS].split() if word.startswith("--")]
    ours[HOSTS] = " ".join([*options, *_usable(hosts, ours)])
    print(f"compiling with distcc on {ours[HOSTS]}", file=sys.stderr)
    return Helpers(ours, int(ask("-j")[0]))


def _usable(hosts: list[str], environment: dict[str, str]) -> list[str]:
    with ThreadPoolExecutor() as pool:
        ours, *theirs = pool.map(lambda host: _probe(host, environment), ["localhost", *hosts])
    for host, result in zip(hosts, theirs, strict=True):
        if result != ours:
            reason = result if isinstance(result, str) else "its compiler is not the pinned one"
            print(f"warning: distcc host {host} is not used: {reason}", file=sys.stderr)
    usable = [host for host, result in zip(hosts, theirs, strict=True) if result == ours]
    if not usable:
        raise UserError(
            f"no host in {HOSTS} compiles with the pinned compiler. Run `scons-mlir toolchain "
            f"distccd` on each, in a checkout of this project, or unset {HOSTS} to build here."
        )
    return usable


def _probe(host: str, environment: dict[str, str]) -> bytes | str:
    """The object file that the host makes, which names its compiler, or why it makes none."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cpp").write_text(_PROBE)
        alone = {HOSTS: host, "DISTCC_DIR": folder, "DISTCC_FALLBACK": "0"}
        alone["DISTCC_SKIP_LOCAL_RETRY"] = "1"
        try:
            done = processes.run(
                [_LAUNCHER, "clang++", f"--target={TRIPLE}", "-O2", "-c", "probe.cpp", "-oprobe.o"],
                cwd=folder,
                env=environment | alone,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_PROBE_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return f"it did not answer in {_PROBE_SECONDS} s"
        if done.returncode:
            said = done.stderr.strip().partition("\n")[0].rpartition("ERROR: ")[2]
            return f"it is down, refuses this machine, or lacks the pinned compiler ({said})"
        return Path(folder, "probe.o").read_bytes()


def _name_compilers(cxx: Path, folder: Path) -> list[Path]:
    """Scripts and not links, as clang takes its mode and its target from its own name."""
    named = {name: folder / f"{cxx.name}-{name}" for name in _COMPILERS}
    for name, script in named.items():
        compiler = shlex.quote(str(cxx / "bin" / name))
        _write(script, f'#!/bin/sh\nCLANG_NO_DEFAULT_CONFIG=1 exec {compiler} "$@"\n')
    return list(named.values())


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write_bytes(os.fsencode(text))
        file.chmod(0o755)
