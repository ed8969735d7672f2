"""The machines that the pinned toolchains run on."""

import platform

from scons_mlir.errors import UserError

_OLDEST_GLIBC = (2, 28)


def describe_machine() -> str:
    libc = " ".join(platform.libc_ver()).strip() or "a C library other than glibc"
    system = f"{platform.machine()} {platform.system().replace('Darwin', 'macOS')}"
    return f"{system} with {libc}" if platform.system() == "Linux" else system


def require_supported_machine() -> None:
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        libc, version = platform.libc_ver()
        if libc == "glibc" and tuple(map(int, version.split(".")[:2])) >= _OLDEST_GLIBC:
            return
    raise UserError(
        f"this is {describe_machine()}, but scons-mlir needs x86-64 Linux with glibc "
        f"{_OLDEST_GLIBC[0]}.{_OLDEST_GLIBC[1]} or later. Use such a machine or container, or "
        "WSL 2 on Windows."
    )
