"""URLs, with their secrets kept apart from what may be shown or stored."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import TypeGuard
from urllib.parse import parse_qsl, quote, unquote, urlencode

from imfeed.io.braces import expand

_SCHEMES = {"http": "http", "https": "https", "s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "hf": "hf"}
_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://([^/?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[^\]]+\]|[^:\s\\]+)(:\d{1,5})?")
_SIGNATURES = {"x-amz-signature", "x-goog-signature", "signature", "sig"}
_SIGNING = re.compile(
    r"(?i)x-(amz|goog)-.*|signature|expires|policy|key-pair-id|(awsaccesskey|googleaccess)id|sig|s[eptv]|sk(t|e|oid)"
)


def is_url(source: object) -> TypeGuard[str]:
    return isinstance(source, str) and _URL.match(source) is not None


def with_braces_expanded(url: str) -> list[str]:
    """Braces in a query are data."""
    place, mark, query = url.partition("?") if url.lower().startswith("http") else (url, "", "")
    parts = _URL.match(place)
    assert parts
    return [f"{parts[1]}://{parts[2]}{path}{mark}{query}" for path in expand(parts[3])]


def without_secrets(text: str) -> str:
    """The text, with the passwords and the query strings of its URLs left out."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", text)
    return re.sub(r"(https?://[^\s?]*)\?[^\s'\"]+", r"\1?...", text)


@dataclass(frozen=True)
class Address:
    scheme: str
    host: str
    """Or the bucket."""
    path: str
    """As it was written, with its leading slash."""
    query: str = field(default="", repr=False)
    login: str = field(default="", repr=False)

    @classmethod
    def of(cls, url: str) -> "Address":
        parts = _URL.match(url.strip())
        assert parts
        if (scheme := _SCHEMES.get(parts[1].lower())) is None:
            raise ValueError(f"imfeed reads https://, http://, s3://, gs:// and hf://, but not {parts[1]}://.")
        login, _, host = parts[2].rpartition("@")
        # Neither message repeats the URL, since a password cannot be told from the rest of a malformed one.
        if not scheme.startswith("http"):
            if login or ":" in host or not host.strip("."):
                raise ValueError(f"{scheme}:// must be followed by a name. Credentials go in storage_options=.")
            return cls(scheme, host, parts[3])
        if not (_HOST.fullmatch(host) and host.strip(".")):
            raise ValueError("The URL has no valid host. In a password, write / as %2F, ? as %3F and # as %23.")
        path, _, query = parts[3].partition("#")[0].partition("?")
        return cls(scheme, host, path or "/", query, login)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}{'?...' * bool(self.query)}"

    @property
    def is_web(self) -> bool:
        return self.scheme.startswith("http")

    @property
    def target(self) -> str:
        """What fsspec is asked for. What is already encoded stays as it is, since a signature covers it."""
        if not self.is_web:
            return self.host + self.path
        rest = self.path + (f"?{self.query}" if self.query else "")
        return f"{self.scheme}://{self.host}" + quote(re.sub(r"%(?![0-9a-fA-F]{2})", "%25", rest), "%/:=&?+!$,;'@()*[]")

    @property
    def identity(self) -> str:
        """The same for each signature of one file. It may hold a secret, so only its hash is ever stored."""
        pairs = parse_qsl(self.query, keep_blank_values=True)
        signed = any(key.lower() in _SIGNATURES for key, _ in pairs)
        query = urlencode([pair for pair in pairs if not _SIGNING.fullmatch(pair[0])]) if signed else self.query
        return f"{self.scheme}://{self.host}{self.path.rstrip('/')}?{query}"

    @property
    def local_name(self) -> str:
        """A relative path that stays below any folder it is joined to, on any system."""
        path = posixpath.normpath("/" + (unquote(self.path) if self.is_web else self.path).lstrip("/"))
        return re.sub(r"[\\:\0]", "_", self.host + path.rstrip("/"))

    @property
    def wildcard_at(self) -> int | None:
        found = re.search(r"[*?\[]", self.path)
        return found.start() if found else None
