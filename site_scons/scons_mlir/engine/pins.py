"""Whether the pinned toolchains can do what is asked of them, known before anything is fetched."""

from scons_mlir.errors import UserError
from scons_mlir.job.releases import EARLIEST, LATEST, SHIPPED, major
from scons_mlir.toolchain import Toolchain

THEN_LOCK = "in toolchains/toolchains.toml, and run `scons-mlir toolchain lock`"


def doubt_about(new: Toolchain) -> str | None:
    """A warning for a release that is later than ours. An earlier one is an error."""
    release = major(new.version)
    known = (
        f"toolchain 'new' is {new.description}, and scons-mlir knows MLIR {EARLIEST} to {LATEST}"
    )
    if release is not None and release < EARLIEST:
        raise UserError(
            f"{known}. Pin {pin_of(new, SHIPPED)} {THEN_LOCK}. "
            "To run one stage on the older one, pin that under another name."
        )
    return (
        None
        if release in range(EARLIEST, LATEST + 1)
        else f"{known}. It is tried, but stages may fail."
    )


def pin_of(toolchain: Toolchain, version: object) -> str:
    return f'[toolchain.{toolchain.name}] version = "=={version}.*"'
