"""Where this user's conda packages and archives come from."""

import os
import re

from scons_mlir.errors import UserError

MIRROR = "SCONS_MLIR_CONDA_MIRROR"
ARCHIVE_MIRROR = "SCONS_MLIR_ARCHIVE_MIRROR"


def channel_url(channel: str) -> str:
    """The channel's address, with no slash at the end."""
    if mirror := _setting(MIRROR):
        return f"{mirror}/{channel}"
    import rattler

    return str(rattler.Channel(channel).base_url).rstrip("/")


def archive_url(url: str) -> str:
    if not url.startswith("file:") and (mirror := _setting(ARCHIVE_MIRROR)):
        return f"{mirror}/{url.partition('?')[0].rpartition('/')[2]}"
    return url


def without_password(message: str) -> str:
    """A mirror's address may hold a login, and error messages end up in shared logs."""
    return re.sub(r"(?<=://)[^/\n]*@", "", message)


def _setting(name: str) -> str:
    mirror = os.environ.get(name, "")
    if mirror and not mirror.startswith(("http://", "https://")):
        raise UserError(f"{name} must start with https:// or http://")
    return mirror.rstrip("/")
