"""A JSON POST that waits out overload, and says plainly why it failed."""

import json
import re
import time
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from mnemo import __version__
from mnemo.config.keys import LOOPBACK_NAMES
from mnemo.errors import MnemoError

if TYPE_CHECKING:
    from ssl import SSLContext

ATTEMPTS = 5
"""For a server that fails or drops the connection. A rate limit is waited out for as long as patience lasts."""
FIRST_WAIT = 0.25
"""Seconds before the second attempt when the server names no wait. It doubles each time."""

_REFUSAL_BYTES = 65536


class RequestFailed(MnemoError):
    """`status` is the HTTP status, or None when no answer came; `said` is the start of the answer.

    `wait` is the seconds that the server asks for, 0 if it names none, and None if waiting cannot help.
    """

    code = "request_failed"

    def __init__(
        self, message: str, hint: str, status: int | None = None, said: str = "", wait: float | None = None
    ) -> None:
        super().__init__(message, hint)
        self.status = status
        self.said = said
        self.wait = wait


class Patience:
    """The seconds that may still be spent waiting between attempts."""

    def __init__(self, seconds: float) -> None:
        self.waits = 0
        self._seconds = seconds

    def wait_after(self, failure: RequestFailed) -> None:
        """Sleeps until the next attempt is due, or raises `failure` if there is to be none."""
        if failure.wait is None or (failure.status != 429 and self.waits >= ATTEMPTS - 1):
            raise failure
        wait = (
            max(failure.wait, FIRST_WAIT) if failure.wait else min(FIRST_WAIT * 2**self.waits, self._seconds)
        )
        if not 0 < wait <= self._seconds:
            raise failure
        self.waits += 1
        self._seconds -= wait
        time.sleep(wait)


def post_json(
    url: str,
    body: object,
    headers: Mapping[str, str],
    env: Mapping[str, str],
    *,
    timeout: float = 120,
) -> Any:
    """`post_once`, again after overload, server errors and dropped connections, for a minute and a half."""
    left = Patience(90)
    while True:
        try:
            return post_once(url, body, headers, env, timeout)
        except RequestFailed as failure:
            left.wait_after(failure)


def post_once(
    url: str, body: object, headers: Mapping[str, str], env: Mapping[str, str], timeout: float
) -> Any:
    """The decoded reply. Raises `RequestFailed`, whose text never holds a header's value.

    No redirect is followed: it would carry the key to a host that the user never named.
    """
    import httpx2

    parts = _checked(url)
    place = f"{parts.scheme}://{parts.netloc}{parts.path}"
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise RequestFailed(
            f"The key for {place} holds characters that no key has.", "Set the variable again."
        )
    standard = {"Content-Type": "application/json", "User-Agent": f"mnemo/{__version__}"}
    try:
        # The proxy is the caller's, which need not be the one in this process's environment.
        client = httpx2.Client(
            proxy=_proxy_for(parts, env), verify=_tls(parts.scheme), timeout=timeout, trust_env=False
        )
    except (ValueError, httpx2.InvalidURL):
        raise RequestFailed(
            f"The proxy for {place} cannot be used.", "Give it as http://, https:// or socks5://HOST:PORT."
        ) from None
    try:
        with (
            client,
            client.stream("POST", url, content=json.dumps(body), headers={**standard, **headers}) as response,
        ):
            if response.is_success:
                return json.loads(response.read())
            text = next(response.iter_bytes(_REFUSAL_BYTES), b"").decode(errors="replace")
            wait = _asked_wait(response.status_code, response.headers.get("Retry-After", ""), text)
    except ValueError:
        raise RequestFailed(f"The answer from {place} is not JSON.", "Check the URL.") from None
    except Exception as error:  # A SOCKS proxy's faults come through as its own library's errors.
        dropped = isinstance(error, httpx2.ReadError | httpx2.WriteError | httpx2.RemoteProtocolError)
        raise RequestFailed(
            f"No answer from {place}: {_without_keys(str(error), headers).rstrip('.') or type(error).__name__}.",
            "Check the URL, and that it is running.",
            wait=0 if dropped else None,
        ) from None
    raise _refusal(place, response.status_code, _without_keys(text, headers), wait)


def endpoint(url: str, root: str, route: str, *, needs_root: bool = False) -> str:
    """From an origin, an API's root or the endpoint itself, as people variously write them.

    With `needs_root`, the route follows `root` wherever the service is mounted.
    """
    base, mark, query = url.partition("?")
    base = base.rstrip("/")
    if not base.endswith(route) and (base.count("/") <= 2 or (needs_root and not base.endswith(root))):
        base = base.removesuffix("/v1") + root
    return base.removesuffix(route) + route + mark + query


def key_variable(named: str, url: str, origin: str, usual: str) -> str:
    """Which holds the key. A service's usual one is read only for it, never for an endpoint that imitates it."""
    return named or (usual if not url or f"{url}/".startswith(f"{origin}/") else "")


def shown_variable(variable: str) -> str:
    """For a message. Someone may have pasted the key itself, so only what looks like a name is repeated."""
    return variable if re.fullmatch(r"[A-Z0-9_]+|[a-z_]+", variable) else "that api_key_env names"


def proxy_url(value: str) -> str:
    """As the HTTP client spells it. Desktops write `socks://`, and people leave the scheme out."""
    return re.sub(r"^socks://", "socks5://", value, flags=re.I) if "://" in value else f"http://{value}"


def _checked(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not (valid and parts.hostname and re.fullmatch(r"[!-~]+", url)):
        raise RequestFailed("The endpoint's URL is not valid.", "Give http(s)://host/path, with no password.")
    return parts


def _proxy_for(url: SplitResult, env: Mapping[str, str]) -> str | None:
    own, general, exempt = (
        env.get(name) or env.get(name.upper(), "")
        for name in (f"{url.scheme}_proxy", "all_proxy", "no_proxy")
    )
    direct = url.hostname in LOOPBACK_NAMES or any(
        name in ("*", url.netloc) or f".{url.hostname}".endswith(f".{name.lstrip('*.')}")
        for name in re.findall(r"[^,\s]+", exempt)
    )
    return proxy_url(own or general) if (own or general) and not direct else None


@cache
def _tls(scheme: str) -> "SSLContext":
    """Reading the system's certificates takes longer than a local server needs to answer."""
    import ssl

    return ssl.create_default_context() if scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _asked_wait(status: int, retry_after: str, text: str) -> float | None:
    """From `Retry-After`, or from Google's `retryDelay`."""
    from email.utils import parsedate_to_datetime

    if status not in (408, 429, 500, 502, 503, 504, 529) or "insufficient_quota" in text:
        return None
    if delay := re.search(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"', text):
        return float(delay[1])
    if re.fullmatch(r"\d+(\.\d+)?", retry_after.strip()):
        return float(retry_after)
    try:
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0


def _without_keys(text: str, headers: Mapping[str, str]) -> str:
    for value in headers.values():
        if secret := value.removeprefix("Bearer "):
            text = text.replace(secret, "***")
    return text


def _refusal(place: str, status: int, text: str, wait: float | None) -> RequestFailed:
    hints = {
        401: "Check the key in the variable that api_key_env names.",
        403: "Check that the key may use this model.",
        404: "Check the URL and the model's name; with Ollama, pull the model first.",
        429: "Check the account's rate limit and quota, and try again later.",
    }
    hint = hints.get(status, "Try again later." if status >= 500 else "Check the URL and the model's name.")
    said = " ".join(text.split())[:300]
    return RequestFailed(f"{place} answered {status}: {said}", hint, status, said, wait)
