"""What one run of a stage turned out to depend on."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

#: In place of a variable's name: all of them.
EVERY_VARIABLE = "*"


class Use(enum.Enum):
    """The values are the letters that watch/log.h names."""

    READ = "r"
    #: A test for the file, which need not exist.
    LOOK = "s"
    LIST = "l"
    WRITE = "w"
    #: A write that keeps what the file had.
    APPEND = "a"
    #: It was run as a program.
    START = "x"


@dataclass
class Reads:
    #: In the order of their first use. The paths are absolute.
    uses: dict[tuple[Use, Path], None] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    #: Each tells the files that the stage's signature covers in another way.
    covered: list[Callable[[Use, Path], bool]] = field(default_factory=list)
    #: Files that count wherever they are.
    certain: set[tuple[Use, Path]] = field(default_factory=set)
    #: Why some of what it read may have gone unseen.
    doubt: str | None = None

    def note(self, use: Use, path: Path) -> None:
        self.uses[use, path.absolute()] = None
