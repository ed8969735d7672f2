"""Where a shared cache is, and the secrets that open it. No message here may quote one."""

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from scons_mlir.errors import UserError

TOKEN = "SCONS_MLIR_CACHE_TOKEN"


@dataclass(frozen=True)
class Address:
    #: Without a user or password, so it may be shown.
    url: str
    authorization: str | None = field(repr=False)


def parse_address(text: str) -> Address:
    try:
        parts = urlsplit(text)
        is_sound = parts.hostname and parts.port != 0 and "@" not in parts.path
    except ValueError:
        is_sound = False
    if not is_sound or parts.query or parts.fragment or parts.scheme not in ("http", "https"):
        raise UserError(
            "the URL in cache= must look like http[s]://[user:password@]host[:port][/path]. "
            "Percent-encode any / ? # in a password."
        )
    login, _, host = parts.netloc.rpartition("@")
    return Address(f"{parts.scheme}://{host}{parts.path.rstrip('/')}", _authorization(login))


def _authorization(login: str) -> str | None:
    if token := os.environ.get(TOKEN, "").strip():
        if not re.fullmatch(r"[!-~]+", token):
            raise UserError(f"{TOKEN} must be one word of ASCII. Set it to the token alone.")
        return f"Bearer {token}"
    if not login:
        return None
    pair = unquote_to_bytes(login if ":" in login else f"{login}:")
    return f"Basic {base64.b64encode(pair).decode()}"
