"""ssh://[user@]host[:port][/folder]"""

import re
from typing import NamedTuple

from scons_mlir.errors import UserError

_FORM = re.compile(
    r"ssh://(?:(?P<user>\w[\w.@+-]*)@)?(?:(?P<host>\w[\w.+-]*)|\[(?P<ipv6>[\w:][\w:.%]*)\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<folder>/.*)?"
)


class Address(NamedTuple):
    host: str
    #: For ssh. What the address leaves out comes from the user's configuration.
    options: list[str]
    #: Absolute, or from the home folder there. Empty for the default.
    folder: str


def parse_address(text: str) -> Address:
    """No message repeats the text, which may hold a password."""
    if re.match(r"ssh://[^/\[]*:(?![0-9]+/).*@", text, re.DOTALL):
        raise UserError("runner= takes no password. Use a key, or let ssh ask for the password.")
    if not (found := _FORM.fullmatch(text)) or not 0 < int(found["port"] or 22) < 1 << 16:
        raise UserError(
            "runner= must have the form ssh://[USER@]HOST[:PORT][/FOLDER], where USER and HOST "
            "start with a letter or a digit. Put ssh's options in ~/.ssh/config."
        )
    given = {"-l": found["user"], "-p": found["port"]}
    options = [word for option, value in given.items() if value for word in (option, value)]
    folder = re.sub(r"^/~(/|$)", "./", (found["folder"] or "").rstrip("/"))
    return Address(found["host"] or found["ipv6"], options, folder)
