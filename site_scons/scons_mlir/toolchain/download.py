"""HTTP with retries, and fetching one file whose SHA-256 is known. All our requests start here."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import NamedTuple, TypeVar
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3

from scons_mlir.errors import UserError
from scons_mlir.system.files import sha256
from scons_mlir.toolchain.mirror import without_password

RETRY_DELAYS = (0.5, 2.0, 6.0)  # seconds
LONGEST_SILENCE = 60.0  # seconds
LONGEST_RETRY_AFTER = 60  # seconds
CHUNK = 1 << 18
#: requests reads the first two by itself; the others are OpenSSL's.
CA_SETTINGS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")

_T = TypeVar("_T")
#: Is told how many of a file's bytes have arrived. It raises to stop the download.
Report = Callable[[int], None]


class Address(NamedTuple):
    url: str
    #: What to do when the server cannot give the file.
    advice: str
    #: These two take the place of the environment's settings.
    certificates: str | None = None
    proxy: str | None = None

    @property
    def local_path(self) -> Path | None:
        parts = urlsplit(self.url)
        return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


class _Transient(UserError):
    """A failure that another try may not meet."""

    #: Seconds that the server asked for.
    wait = 0.0


def download(
    address: Address, path: Path, size: int | None, digest: str | None, report: Report
) -> None:
    """`path` appears whole or not at all. The bytes that arrive are kept for the next call."""
    partial = path.with_name(f"{path.name}.part")

    def arrived() -> int:
        return partial.stat().st_size if partial.exists() else 0

    def attempt() -> None:
        resumed = _fetch_rest(address, partial, size, report)
        if digest and (found := sha256(partial)) != digest:
            partial.unlink()
            # It may be the earlier bytes that were wrong.
            raise (_Transient if resumed else UserError)(
                f"it is not the pinned file: its SHA-256 should be {digest}, and is {found}"
            )

    retrying(address, attempt, arrived)
    partial.replace(path)


def retrying(address: Address, attempt: Callable[[], _T], arrived: Callable[[], int] = int) -> _T:
    """Gives up only after several tries in a row that get no further."""
    failures, furthest = 0, arrived()
    while True:
        try:
            return attempt()
        except _Transient as error:
            failures = 1 if arrived() > furthest else failures + 1
            furthest = max(furthest, arrived())
            if failures <= len(RETRY_DELAYS):
                time.sleep(max(RETRY_DELAYS[failures - 1], error.wait))
                continue
            cause = f"{error} ({failures} tries). Check the network and run again"
        except UserError as error:
            cause = str(error)
        raise UserError(
            without_password(f"cannot download {address.url}: {cause}. {address.advice}")
        )


def request(address: Address, headers: Mapping[str, str], *also: int) -> requests.Response:
    """One try, for `retrying`. Any status but 200 and `also` is an error."""
    authorities = address.certificates or next(filter(None, map(os.environ.get, CA_SETTINGS)), None)
    try:
        response = requests.get(
            address.url,
            headers=headers,
            stream=True,
            timeout=LONGEST_SILENCE,
            verify=authorities or True,
            proxies=dict.fromkeys(["http", "https"], address.proxy) if address.proxy else None,
        )
    except requests.Timeout:
        raise _Transient("the server did not answer") from None
    except requests.ConnectionError as error:
        cause = _root_cause(error)
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            raise UserError(
                f"{cause}. If your network has its own certificates, name them in SSL_CERT_FILE"
            ) from None
        is_proxy = isinstance(error, requests.exceptions.ProxyError)
        raise _Transient(f"the proxy failed: {cause}" if is_proxy else cause) from None
    except (OSError, ValueError) as error:  # a malformed address, or no file of certificates
        raise UserError(str(error)) from None
    status = response.status_code
    if status == HTTPStatus.OK or status in also:
        return response
    response.close()
    answer = f"the server answered {status} {response.reason}"
    if status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        raise UserError(answer)
    busy = _Transient(answer)
    with contextlib.suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        busy.wait = min(urllib3.Retry().get_retry_after(response.raw) or 0, LONGEST_RETRY_AFTER)
    raise busy


def chunks(response: requests.Response, *, decode: bool) -> Iterator[bytes]:
    """Each as soon as it arrives, as `iter_content` drops what came just before a cut."""
    try:
        while chunk := response.raw.read1(CHUNK, decode_content=decode):
            yield chunk
    except urllib3.exceptions.ReadTimeoutError:
        raise _Transient(f"the server stalled for {LONGEST_SILENCE:g} s") from None
    except urllib3.exceptions.HTTPError:
        raise _Transient("the download was cut off") from None
    if response.raw.length_remaining:
        raise _Transient("the download was cut off")


def _fetch_rest(address: Address, partial: Path, size: int | None, report: Report) -> bool:
    """True if the file holds bytes from an earlier try."""
    if source := address.local_path:
        if not source.is_file():
            raise UserError("there is no such file")
        shutil.copyfile(source, partial)
        return False
    received = partial.stat().st_size if partial.exists() else 0
    report(received)
    if received and received == size:
        return True
    headers = {"Accept-Encoding": "identity"} | (
        {"Range": f"bytes={received}-"} if received else {}
    )
    ranged = (HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
    with request(address, headers, *ranged) as response:
        resumed = response.status_code != HTTPStatus.OK
        if not resumed:
            received = 0
        elif not response.headers.get("Content-Range", "").startswith(f"bytes {received}-"):
            partial.unlink(missing_ok=True)
            raise _Transient("the server did not send the rest of the file")
        with partial.open("ab" if resumed else "wb") as file:
            # Some servers call a .tar.gz "gzip-encoded"; its digest is that of the bytes as sent.
            for chunk in chunks(response, decode=False):
                file.write(chunk)
                file.flush()  # a killed process keeps it too
                received += len(chunk)
                if size is not None and received > size:
                    break
                report(received)
        # Without a length in the reply, a cut looks like the end of the file.
        if size and received < size and (resumed or "Content-Length" not in response.headers):
            raise _Transient("the download was cut off")
    return resumed


def _root_cause(error: BaseException) -> str:
    """requests wraps "Connection refused" in three layers of object addresses."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)
