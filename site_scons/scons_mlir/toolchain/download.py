"""Fetching one file whose size and SHA-256 are known."""

import hashlib
import os
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

import requests

from scons_mlir.errors import UserError
from scons_mlir.toolchain.mirror import MIRROR, without_password

RETRY_DELAYS = (0.5, 2.0, 6.0)  # seconds
LONGEST_SILENCE = 60.0  # seconds
CHUNK = 1 << 18
#: requests reads the first two by itself; the others are OpenSSL's.
CA_SETTINGS = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR")


class _Transient(UserError):
    """A failure that another try may not meet."""


def download(url: str, path: Path, size: int, sha256: str, report: Callable[[int], None]) -> None:
    """`report` is told how many bytes have arrived. The caller removes `path` after a failure."""
    try:
        for delay in RETRY_DELAYS:
            try:
                return _try_once(url, path, size, sha256, report)
            except _Transient:
                report(0)
                time.sleep(delay)
        return _try_once(url, path, size, sha256, report)
    except _Transient as error:
        cause = (
            f"{error} ({len(RETRY_DELAYS) + 1} tries). "
            f"Check the network and run again, or set {MIRROR} to a mirror."
        )
    except UserError as error:
        cause = str(error)
    raise UserError(without_password(f"cannot download {url}: {cause}"))


def _try_once(url: str, path: Path, size: int, sha256: str, report: Callable[[int], None]) -> None:
    digest = hashlib.sha256()
    received = 0
    with _request(url) as response, path.open("wb") as file:
        _check_status(response)
        try:
            for chunk in response.iter_content(CHUNK):
                received += len(chunk)
                digest.update(chunk)
                if received > size:
                    break
                file.write(chunk)
                report(received)
        except requests.RequestException:
            raise _Transient(f"the download of {size} bytes was cut off") from None
        # Without a length in the reply, a cut looks like the end of the file.
        if received < size and "Content-Length" not in response.headers:
            raise _Transient(f"the download of {size} bytes was cut off")
    if digest.hexdigest() != sha256:
        raise UserError(
            f"it is not the file that the lock pins: its SHA-256 should be {sha256}. "
            f"Try another mirror ({MIRROR})."
        )


def _request(url: str) -> requests.Response:
    authorities = next(filter(None, map(os.environ.get, CA_SETTINGS)), None)
    try:
        return requests.get(url, stream=True, timeout=LONGEST_SILENCE, verify=authorities or True)
    except requests.Timeout:
        raise _Transient("the server did not answer") from None
    except requests.ConnectionError as error:
        cause = _root_cause(error)
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            raise UserError(
                f"{cause}. If your network has its own certificates, name them in SSL_CERT_FILE."
            ) from None
        raise _Transient(cause) from None
    except OSError as error:  # a malformed address, or a missing file of certificates
        raise UserError(str(error)) from None


def _check_status(response: requests.Response) -> None:
    status = response.status_code
    answer = f"the server answered {status} {response.reason}"
    if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        raise _Transient(answer)
    if status != HTTPStatus.OK:
        raise UserError(
            f"{answer}. Set {MIRROR} to a mirror that has the file, "
            "or pin another with `scons-mlir toolchain lock --upgrade NAME`."
        )


def _root_cause(error: BaseException) -> str:
    """requests wraps "Connection refused" in three layers of object addresses."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)
