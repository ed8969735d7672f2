"""Lines that steps print at the same time as SCons."""

import io

from scons_mlir.graph.console import say


def test_a_line_stays_whole_when_scons_speaks_after_every_write():
    class Shared(io.StringIO):
        def write(self, text):
            return super().write(text and f"{text}scons: up to date\n")

    say("a step (0.1 s)", stream := Shared())
    assert stream.getvalue().splitlines() == ["a step (0.1 s)", "scons: up to date"]
