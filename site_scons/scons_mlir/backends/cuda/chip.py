"""What a GPU can do, as far as kernels depend on it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Chip:
    name: str

    @property
    def is_turing(self) -> bool:
        """It has no cp.async, and its tensor cores take only f16, eight deep."""
        return self.name == "sm_75"
