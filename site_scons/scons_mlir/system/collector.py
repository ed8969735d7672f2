"""Python's garbage collector."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # about 100 MB


def collect_seldom(expected: int = 0) -> None:
    """By default it scans a large module, or a build's graph, again and again and finds nothing.

    It then lets at least this many objects be made between two scans.
    """
    gc.set_threshold(max(_OBJECTS_BETWEEN_COLLECTIONS, gc.get_threshold()[0], expected), 2, 2)
