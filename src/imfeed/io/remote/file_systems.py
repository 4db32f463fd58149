"""fsspec's file systems, set up so that no request waits for ever, and so that retrying is left to the caller."""

import base64
import string
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, unquote

from imfeed.core.errors import import_extra
from imfeed.io.remote.address import Address
from imfeed.io.remote.failures import ServerBusy, attempted, may_pass

_PACKAGES = {"http": "aiohttp", "https": "aiohttp", "s3": "s3fs", "gs": "gcsfs", "hf": "huggingface_hub"}
_CONNECT_SECONDS, _SILENCE_SECONDS = 10, 60

_is_our_request: ContextVar[bool] = ContextVar("is_our_request", default=False)


def file_system(address: Address, given: Mapping[str, Any]) -> Any:
    fsspec = _import_packages(address.scheme)
    options = dict(given)
    if address.is_web:
        options = _web_options(address, given)
    elif address.scheme == "s3":  # three layers of retries would take minutes to find that one is offline
        config = {**fsspec.config.conf.get("s3", {}), **given}.get("config_kwargs", {})
        options["config_kwargs"] = {"retries": {"total_max_attempts": 1}, **config}
    elif address.scheme == "gs":
        session = {**fsspec.config.conf.get("gs", {}), **fsspec.config.conf.get("gcs", {}), **given}
        options["session_kwargs"] = {"raise_for_status": _raise_if_busy, **(session.get("session_kwargs") or {})}
        options["requests_timeout"] = session.get("requests_timeout") or options["session_kwargs"].get(
            "timeout", _timeout()
        )
    # A shared instance would answer from its memory of earlier listings. The Hub's client cannot do without its own.
    options |= {"skip_instance_cache": True} | ({} if address.scheme == "hf" else {"use_listings_cache": False})
    system = attempted(lambda: fsspec.filesystem(address.scheme, **options), address, ())
    if address.scheme == "s3":
        system.retries = 1
    return system


@contextmanager
def time_limited(address: Address) -> Iterator[None]:
    """The Hub's client lists folders with no time limit. Its session is the program's too, so only ours get one."""
    if address.scheme == "hf":
        hooks = import_extra("huggingface_hub", "hf://").get_session().event_hooks["request"]
        if _limit_time not in hooks:
            hooks.append(_limit_time)
    token = _is_our_request.set(True)
    try:
        yield
    finally:
        _is_our_request.reset(token)


def _limit_time(request: Any) -> None:
    if _is_our_request.get():
        limits = request.extensions.get("timeout", {})
        request.extensions["timeout"] = {step: seconds or _SILENCE_SECONDS for step, seconds in limits.items()}


async def _raise_if_busy(response: Any) -> None:
    """gcsfs would retry by itself, without regard to Retry-After."""
    if may_pass(response.status):
        response.release()
        raise ServerBusy(response.status, response.headers)


def _import_packages(scheme: str) -> Any:
    try:
        import_extra(_PACKAGES[scheme], f"{scheme}://")
        return import_extra("fsspec", f"{scheme}://")
    except ModuleNotFoundError as error:
        if error.name not in ("fsspec", _PACKAGES[scheme]):
            raise
        message = f"Reading {scheme}:// needs {error.name}. Run: pip install fsspec {_PACKAGES[scheme]}"
        raise ModuleNotFoundError(message, name=error.name) from None


def _timeout() -> Any:
    """aiohttp's own limit is five minutes for a whole transfer."""
    aiohttp = import_extra("aiohttp", "A URL")
    return aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS)


def _web_options(address: Address, given: Mapping[str, Any]) -> dict[str, Any]:
    headers = {"Accept-Encoding": "identity", "User-Agent": "imfeed"}
    if address.login:
        name, _, password = map(unquote, address.login.partition(":"))
        headers["Authorization"] = f"Basic {base64.b64encode(f'{name}:{password}'.encode()).decode()}"
    session = {
        "timeout": _timeout(),
        "trust_env": True,
        "requote_redirect_url": False,  # a signature covers the link as it is spelt
        "middlewares": (_with_valid_url,),
    }
    return {
        **given,
        "encoded": True,
        "simple_links": False,
        "headers": {**headers, **given.get("headers", {})},
        "client_kwargs": {**session, **given.get("client_kwargs", {})},
    }


async def _with_valid_url(request: Any, send: Any) -> Any:
    """Careless servers redirect to links with spaces or accents in them."""
    url = request.url
    if (valid := quote(url.raw_path_qs, string.punctuation, errors="surrogateescape")) != url.raw_path_qs:
        request.url = type(url)(f"{url.origin()}{valid}", encoded=True)
    return await send(request)
