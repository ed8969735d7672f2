"""Python's garbage collector."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def collect_seldom() -> None:
    """By default it scans a large module, or a build's graph, again and again and finds nothing."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
