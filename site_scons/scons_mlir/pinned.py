"""Whether the pinned toolchains can do what is asked of them, known before anything is fetched."""

import re
from typing import NamedTuple

from scons_mlir.errors import UserError
from scons_mlir.releases import EARLIEST, LATEST, major
from scons_mlir.toolchain import Toolchain


class _Chip(NamedTuple):
    #: The first releases that know it.
    llvm: int
    cuda: tuple[int, int]
    #: The CUDA that renamed it, and the new name.
    renamed: tuple[int, str] | None = None


_CHIPS = {
    **dict.fromkeys(("sm_75", "sm_80", "sm_86"), _Chip(13, (11, 1))),
    "sm_87": _Chip(16, (11, 4)),
    **dict.fromkeys(("sm_89", "sm_90"), _Chip(16, (11, 8))),
    "sm_90a": _Chip(18, (12, 0)),
    **dict.fromkeys(("sm_100", "sm_120"), _Chip(20, (12, 8))),
    "sm_101": _Chip(20, (12, 8), (13, "sm_110")),
    **dict.fromkeys(("sm_103", "sm_121"), _Chip(21, (12, 9))),
    **dict.fromkeys(("sm_88", "sm_110"), _Chip(22, (13, 0))),
}
_LOCK = "in toolchains/toolchains.toml, and run `scons-mlir toolchain lock`"


def doubt_about(new: Toolchain) -> str | None:
    """A warning for a release that is later than ours. An earlier one is an error."""
    release = major(new.version)
    known = (
        f"toolchain 'new' is {new.description}, and scons-mlir knows MLIR {EARLIEST} and {LATEST}"
    )
    if release is not None and release < EARLIEST:
        raise UserError(
            f"{known}. Pin {_pin(new, LATEST)} {_LOCK}. "
            "To run one stage on the older one, pin that under another name."
        )
    return None if release in (EARLIEST, LATEST) else f"{known}. It is tried, but stages may fail."


def require_chip(name: str, llvm: Toolchain, cuda: Toolchain) -> None:
    """LLVM would only warn of a chip that it does not know, and compile for another."""
    if not (chip := _CHIPS.get(name)):
        return
    cuda_version = tuple(map(int, re.findall(r"\d+", cuda.version)[:2]))
    lacking = {}
    if (major(llvm.version) or chip.llvm) < chip.llvm:
        lacking[llvm.description] = _pin(llvm, chip.llvm)
    if cuda_version and cuda_version < chip.cuda:
        lacking[f"the ptxas of {cuda.description}"] = _pin(cuda, "{}.{}".format(*chip.cuda))
    if lacking:
        raise UserError(
            f"target {name} is not known to {' or to '.join(lacking)}. "
            f"Pin {' and '.join(lacking.values())} {_LOCK}."
        )
    if chip.renamed and cuda_version >= chip.renamed[:1]:
        raise UserError(
            f"{cuda.description} calls {name} {chip.renamed[1]}. Build for that target, or pin "
            f"{_pin(cuda, chip.renamed[0] - 1)} {_LOCK}."
        )


def _pin(toolchain: Toolchain, version: object) -> str:
    return f'[toolchain.{toolchain.name}] version = "=={version}.*"'
