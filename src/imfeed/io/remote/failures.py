"""What the errors of the storage libraries mean for the user, and trying again after those that may pass."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from imfeed.core.errors import DataError
from imfeed.core.home import NO_ACCESS, NO_ROOM, home
from imfeed.io.remote.address import Address, without_secrets

PAUSES = (0.25, 1.0, 3.0)
"""The seconds before each further attempt."""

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


def attempted(action: Callable[[], _Result], address: Address, pauses: Sequence[float]) -> _Result:
    """The library's own error is not chained to ours, since its text may hold the URL's secrets."""
    for pause in (*pauses, None):
        try:
            return action()
        except DataError:
            raise
        except Exception as error:
            failure = _explained(error, address)
        if pause is None or not isinstance(failure, Unreachable):
            break
        time.sleep(pause)
    raise failure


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
    status = next(filter(None, map(_status, causes)), None)
    # fsspec reports every failed look at a web address as a missing file, with the true cause behind it.
    cause = causes[1] if address.is_web and isinstance(error, FileNotFoundError) and causes[1:] else error
    text = f"HTTP {status}" if status else without_secrets(str(cause).rstrip(".")) or type(cause).__name__
    for secret in filter(None, (address.query, address.login)):
        text = text.replace(secret, "...")
    if isinstance(cause, OSError) and (cause.errno in _LOCAL_FAULTS or is_in_home(cause)):
        return not_kept(address, cause)
    if status in (401, 403) or isinstance(cause, PermissionError) or "Credentials" in type(cause).__name__:
        advice = _ACCESS.get(address.scheme, "Check the login, or whether the link has expired.")
        return PermissionError(f"Access to {address} was refused ({text}). {advice}")
    if status in (404, 410) or (status is None and isinstance(cause, FileNotFoundError)):
        return FileNotFoundError(f"There is nothing at {address}.")
    if status and status < 500 and status not in (408, 429):
        return OSError(f"The server refused the request for {address} ({text}).")
    if isinstance(cause, TypeError | ValueError | NotImplementedError):
        return ValueError(f"{address} cannot be opened: {text}. Check the URL and storage_options.")
    return Unreachable(f"{address} could not be fetched: {text}.")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    """As aiohttp, huggingface_hub and gcsfs give it. s3fs raises Python's own errors instead."""
    status = getattr(error, "status", None) or getattr(getattr(error, "response", None), "status_code", None)
    status = status or vars(error).get("code")
    return status if isinstance(status, int) and 400 <= status < 600 else None
