"""Where this user's conda packages come from."""

import os
import re

from scons_mlir.errors import UserError

MIRROR = "SCONS_MLIR_CONDA_MIRROR"


def channel_url(channel: str) -> str:
    """The channel's address, with no slash at the end."""
    if mirror := os.environ.get(MIRROR):
        if not mirror.startswith(("http://", "https://")):
            raise UserError(f"{MIRROR} must start with https:// or http://")
        return f"{mirror.rstrip('/')}/{channel}"
    import rattler

    return str(rattler.Channel(channel).base_url).rstrip("/")


def without_password(message: str) -> str:
    """A mirror's address may hold a login, and error messages end up in shared logs."""
    return re.sub(r"(?<=://)[^/\s]*@", "", message)
