"""What the errors of the storage libraries mean for the user, and trying again after those that may pass.

The clients of S3 and the Hub give up on silence after 15 and 10 seconds. Those of Google and the Hub make several
attempts of their own within each of ours, and the Hub's waits for as long as a rate limit asks.
"""

import errno
import random
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from imfeed.core.errors import DataError
from imfeed.core.home import NO_ACCESS, NO_ROOM, home
from imfeed.core.printing import printable
from imfeed.io.remote.address import Address, without_secrets

PAUSES = (0.25, 1.0, 3.0, 8.0, 20.0)
"""The seconds before each further attempt."""

_MOST_FRUITLESS_SECONDS = 300
_MOST_QUOTED = 500
_LOCAL_FAULTS = NO_ROOM | {errno.EROFS, errno.ENAMETOOLONG}
_ACCESS = {
    "s3": 'Check the credentials, or for a public bucket pass storage_options={"anon": True}.',
    "gs": 'Check the credentials, or for a public bucket pass storage_options={"token": "anon"}.',
    "hf": "For a private or gated repository, set HF_TOKEN.",
}
_Result = TypeVar("_Result")


class Unreachable(ConnectionError):
    """The server did not answer, or not to the end."""


class Cancelled(Exception):
    """Ends a transfer that is no longer wanted."""


class ServerBusy(Exception):
    """An answer that asks the client to come back."""

    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        self.status, self.headers = status, headers


def attempted(
    action: Callable[[], _Result],
    address: Address,
    pauses: Sequence[float],
    stop: threading.Event | None = None,
    furthest: Callable[[], int] = lambda: 0,
) -> _Result:
    """The library's own error is not chained to ours, since its text may hold the URL's secrets.

    `stop` ends a pause with Cancelled. `furthest` gives the most bytes that any attempt has received.
    """
    since, reached = time.monotonic(), 0
    for pause in (*pauses, None):
        try:
            return action()
        except (DataError, Cancelled):
            raise
        except Exception as error:
            failure, asked = _explained(error, address), _retry_after(error)
        if pause is None or not isinstance(failure, Unreachable):
            break
        if furthest() > reached:
            since, reached = time.monotonic(), furthest()
        # Ranks that were turned away together should not all come back together.
        seconds = asked + pause * random.SystemRandom().uniform(0.75, 1.25)
        if time.monotonic() + seconds > since + _MOST_FRUITLESS_SECONDS:
            raise Unreachable(f"{failure} The server asks to wait {asked:,.0f} seconds.") if asked else failure
        if (stop or threading.Event()).wait(seconds):
            raise Cancelled
    raise failure


def may_pass(status: int) -> bool:
    return status >= 500 or status in (408, 429)


def is_in_home(error: OSError) -> bool:
    """Whether a file of ours was refused, which must not be blamed on the server."""
    return error.errno in NO_ROOM | NO_ACCESS and str(error.filename).startswith(str(home()))


def not_kept(what: object, error: OSError) -> OSError:
    return OSError(
        error.errno,
        f"{what} cannot be kept in {home()}: {error.strerror}. Set IMFEED_HOME to a writable folder with enough space.",
    )


def _explained(error: Exception, address: Address) -> Exception:
    causes = list(_causes(error))
    # aiohttp gives the status 400 to an answer that was cut short or garbled, which the server never sent.
    is_garbled = any(type(each).__module__ == "aiohttp.http_exceptions" for each in causes)
    status = None if is_garbled else next(filter(None, map(_status, causes)), None)
    # fsspec reports every failed look at a web address as a missing file, with the true cause behind it.
    cause = causes[1] if address.is_web and isinstance(error, FileNotFoundError) and causes[1:] else error
    text = f"HTTP {status}" if status else without_secrets(str(cause).rstrip(".")) or type(cause).__name__
    if words := next(filter(None, map(_servers_words, causes)), None):
        text += f": {words}"
    for secret in filter(None, (address.query, address.login)):
        text = text.replace(secret, "...")
    if isinstance(cause, OSError) and (cause.errno in _LOCAL_FAULTS or is_in_home(cause)):
        return not_kept(address, cause)
    if status in (401, 403) or isinstance(cause, PermissionError) or "Credentials" in type(cause).__name__:
        advice = _ACCESS.get(address.scheme, "Check the login, or whether the link has expired.")
        return PermissionError(f"Access to {address} was refused ({text}). {advice}")
    if status in (404, 410) or (status is None and isinstance(cause, FileNotFoundError)):
        return FileNotFoundError(f"There is nothing at {address}.")
    if status and not may_pass(status):
        return OSError(f"The server refused the request for {address} ({text}).")
    if isinstance(cause, TypeError | ValueError | NotImplementedError):
        return ValueError(f"{address} cannot be opened: {text}. Check the URL and storage_options.")
    return Unreachable(f"{address} could not be fetched: {text}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """As aiohttp, huggingface_hub, botocore, gcsfs and Google's gRPC client give it."""
    if type(error) is OSError and str(error).startswith("Forbidden"):  # gcsfs
        return 403
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    status = status or _boto_metadata(error).get("HTTPStatusCode")
    status = status or vars(error).get("code") or getattr(type(error), "code", None)
    return int(status) if isinstance(status, int) and 400 <= status < 600 else None


def _boto_metadata(error: BaseException) -> Mapping[str, Any]:
    response = getattr(error, "response", None)
    return response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}


def _retry_after(error: Exception) -> float:
    """The seconds that the server asks for, as a number or as a date. 0 if it does not."""
    for cause in _causes(error):
        headers = getattr(cause, "headers", None) or getattr(getattr(cause, "response", None), "headers", None)
        if text := (headers or _boto_metadata(cause).get("HTTPHeaders", {})).get("retry-after", "").strip():
            with suppress(ValueError, OverflowError):
                return (
                    float(text) if text.isdecimal() else max(parsedate_to_datetime(text).timestamp() - time.time(), 0)
                )
    return 0


def _servers_words(error: BaseException) -> str | None:
    """The Hub and Google say what is lacking, such as that the terms of a gated repository must be accepted."""
    is_googles = type(error) is OSError and _status(error) == 403
    words = str(error).partition("\n")[2] if is_googles else getattr(error, "server_message", None)
    return words and printable(without_secrets(" ".join(words.split())[:_MOST_QUOTED].rstrip(".")))
