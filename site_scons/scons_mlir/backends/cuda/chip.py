"""What a GPU can do, as far as kernels depend on it."""

import re
from dataclasses import dataclass

#: The oldest PTX that knows each chip, so that old drivers can still compile it for newer GPUs.
PTX_VERSIONS = {
    **{"sm_75": 71, "sm_80": 71, "sm_86": 71, "sm_87": 74, "sm_89": 78, "sm_90": 78, "sm_90a": 80},
    **{"sm_100": 86, "sm_101": 86, "sm_103": 88, "sm_120": 87, "sm_121": 88},
    **{"sm_88": 90, "sm_110": 90},  # pins.py refuses these until the pins know them
}


@dataclass(frozen=True)
class Chip:
    name: str

    @property
    def capability(self) -> int:
        """80 for sm_80."""
        return int(re.findall(r"\d+", self.name)[0])

    @property
    def ptx_version(self) -> int:
        return PTX_VERSIONS[self.name]

    @property
    def is_turing(self) -> bool:
        """It has no cp.async, and its tensor cores take only f16, eight deep."""
        return self.name == "sm_75"
