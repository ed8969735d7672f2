"""What a GPU can do, as far as kernels depend on it."""

import re
from dataclasses import dataclass
from typing import NamedTuple


class Release(NamedTuple):
    """The first that know a chip."""

    #: The oldest is used, so that old drivers can still compile it for newer GPUs.
    ptx: int
    llvm: int
    cuda: tuple[int, int]
    #: The CUDA that renamed it, and the new name.
    renamed: tuple[int, str] | None = None


#: About what a large GPU has.
PROCESSORS = 128

CHIPS = {
    **dict.fromkeys(("sm_75", "sm_80", "sm_86"), Release(71, 13, (11, 1))),
    "sm_87": Release(74, 16, (11, 4)),
    **dict.fromkeys(("sm_89", "sm_90"), Release(78, 16, (11, 8))),
    "sm_90a": Release(80, 18, (12, 0)),
    "sm_100": Release(86, 20, (12, 8)),
    "sm_101": Release(86, 20, (12, 8), (13, "sm_110")),
    "sm_103": Release(88, 21, (12, 9)),
    "sm_120": Release(87, 20, (12, 8)),
    "sm_121": Release(88, 21, (12, 9)),
    **dict.fromkeys(("sm_88", "sm_110"), Release(90, 22, (13, 0))),
}


@dataclass(frozen=True)
class Chip:
    name: str

    @property
    def capability(self) -> int:
        """80 for sm_80."""
        return int(re.findall(r"\d+", self.name)[0])

    @property
    def shared_bytes(self) -> int:
        """What a block may have on it, and on every later GPU that runs its code."""
        return (227 if self.has_warpgroups else 64 if self.is_turing else 99) * 1024

    @property
    def has_warpgroups(self) -> bool:
        """Whether it has wgmma. Code for it runs on no later GPU."""
        return self.name == "sm_90a"

    @property
    def is_turing(self) -> bool:
        """It has no cp.async, and its tensor cores take only f16, eight deep."""
        return self.name == "sm_75"
