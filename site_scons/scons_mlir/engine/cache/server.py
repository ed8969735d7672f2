"""Requests to a cache's server, which together may waste only a few seconds of a build.

A socket's timeout would not do: it starts again at each byte, and leaves out the name lookup. So a
request runs in a thread of its own, and its caller watches the clock.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from http import HTTPStatus
from http.client import responses
from typing import IO, Any, TypeVar

import requests
from urllib3.exceptions import HTTPError

from scons_mlir.engine.cache.address import TOKEN, Address
from scons_mlir.toolchain.download import CA_SETTINGS

#: A request is late once it has taken this long, plus the time its bytes take at the rate below.
_ROUND_TRIP = 0.25  # seconds
_SLOWEST_RATE = 250_000  # bytes a second
#: Seconds. However fast a transfer began, it is soon late if it stalls.
_MOST_CREDIT = 1.0
_TICK = 0.05  # seconds
_CHUNK = 1 << 16

_Result = TypeVar("_Result")


class Unusable(Exception):
    """Its message is ours alone: a server's own words could repeat the token."""


class Refused(Unusable):
    """It answered, with an error."""


class TooSlow(Unusable):
    pass


class _Schedule:
    def __init__(self) -> None:
        self.due = time.monotonic() + _ROUND_TRIP
        self.abandoned = False

    def moved(self, size: int) -> None:
        if self.abandoned:
            raise TooSlow
        self.due = min(self.due + size / _SLOWEST_RATE, time.monotonic() + _MOST_CREDIT)


class _Body:
    """With a length, as servers refuse an upload without one."""

    def __init__(self, file: IO[bytes], schedule: _Schedule) -> None:
        self._file, self._schedule = file, schedule
        self._size = file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        while chunk := self._file.read(_CHUNK):
            yield chunk
            self._schedule.moved(len(chunk))


class Server:
    def __init__(self, address: Address, patience: float) -> None:
        self._address = address
        self._patience = patience
        #: The moments at which any request was late, so parallel waits count once.
        self._late_ticks: set[int] = set()
        self._session = requests.Session()
        self._session.mount(address.url, requests.adapters.HTTPAdapter(pool_maxsize=256))
        self._session.headers["Accept-Encoding"] = "identity"
        if address.authorization:
            self._session.auth = self._authorize  # a plain header would lose to ~/.netrc

    def has(self, path: str, size: int | None = None) -> bool:
        """With a size, False too if the server gives another."""
        response = self._in_time(lambda _: self._request("HEAD", path))
        if response is None:
            return False
        return size is None or response.headers.get("Content-Length") in (None, str(size))

    def get(self, path: str, receive: Callable[[bytes], None]) -> bool:
        """False if it is not there. `receive` raises to end the download."""

        def download(schedule: _Schedule) -> bool:
            if (response := self._request("GET", path)) is None:
                return False
            with response:
                for chunk in response.iter_content(_CHUNK):
                    schedule.moved(len(chunk))
                    receive(chunk)
            return True

        return self._in_time(download)

    def put(self, path: str, file: IO[bytes]) -> None:
        self._in_time(lambda schedule: self._request("PUT", path, _Body(file, schedule)))

    def _authorize(self, request: Any) -> Any:
        request.headers["Authorization"] = self._address.authorization
        return request

    def _request(self, method: str, path: str, body: Any = None) -> requests.Response | None:
        response = self._session.request(
            method,
            f"{self._address.url}/{path}",
            data=body,
            stream=True,
            allow_redirects=False,
            verify=next(filter(None, map(os.environ.get, CA_SETTINGS)), None) or True,
        )
        status = response.status_code
        if (method, status) == ("GET", HTTPStatus.OK):
            return response
        with response:
            next(response.iter_content(_CHUNK), None)  # frees the connection for the next request
        if status == HTTPStatus.NOT_FOUND and method != "PUT":
            return None
        if status // 100 == 2 and method != "GET":
            return response
        is_login = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        hint = f" (check {TOKEN})" if is_login else ""
        raise Refused(f"answered {status} {responses.get(status, 'Error')} to a {method}{hint}")

    def _in_time(self, work: Callable[[_Schedule], _Result]) -> _Result:
        schedule = _Schedule()
        outcome: Future[_Result] = Future()

        def attempt() -> None:
            try:
                outcome.set_result(work(schedule))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        worked = time.process_time()
        while wait([outcome], _TICK).not_done:
            # A Python stage in another thread starves the request, which is not the server's fault.
            earlier, worked = worked, time.process_time()
            if (now := time.monotonic()) > schedule.due and worked - earlier < _TICK / 2:
                self._late_ticks.add(int(now / _TICK))
                if len(self._late_ticks) * _TICK > self._patience:
                    schedule.abandoned = True
                    raise TooSlow
        try:
            return outcome.result()
        except (OSError, ValueError, HTTPError) as error:
            raise Unusable(f"cannot be used: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    if reason := getattr(error, "verify_message", None):
        return f"{reason} (name your own certificates in SSL_CERT_FILE)"
    return getattr(error, "strerror", None) or f"the exchange broke off ({type(error).__name__})"
