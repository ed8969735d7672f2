"""The one exception for faults that are not bugs of ours."""

import errno
from collections.abc import Iterable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class UserError(Exception):
    """Shown as `error: <message>` with no traceback. Names the cause and the next step."""


def suggestion(given: str, known: Iterable[str]) -> str:
    """The sentence that ends a message about a mistyped name."""
    import difflib

    names = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(given.lower(), names, n=1):
        return f"Did you mean '{names[close[0]]}'?"
    return f"Choose from: {', '.join(names.values())}." if names else "There are none."


def require_format(file: object, found: object, known: int) -> None:
    if found != known:
        raise UserError(
            f"{file} has format {found!r}, and this scons-mlir reads format {known}. "
            "Upgrade scons-mlir."
        )
