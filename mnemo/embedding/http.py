"""A JSON POST that waits out overload, and says plainly why it failed."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, OpenerDirector, ProxyHandler, Request, build_opener

from mnemo import __version__
from mnemo.errors import MnemoError

ATTEMPTS = 5
FIRST_WAIT = 0.25
"""Seconds before the second attempt when the server names no wait. It doubles each time."""

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class RequestFailed(MnemoError):
    """`status` is the HTTP status, or None when no answer came; `said` is the start of the answer."""

    code = "request_failed"

    def __init__(self, message: str, hint: str, status: int | None = None, said: str = "") -> None:
        super().__init__(message, hint)
        self.status = status
        self.said = said


class _NoRedirects(HTTPRedirectHandler):
    """A redirect would carry the key to a host that the user never named."""

    def redirect_request(self, *_: Any) -> None:
        return None


def post_json(
    url: str,
    body: object,
    headers: Mapping[str, str],
    env: Mapping[str, str],
    *,
    timeout: float = 120,
    patience: float = 90,
) -> Any:
    """The decoded reply. Raises `RequestFailed`, whose text never holds a header's value.

    Overload, server errors and dropped connections are retried, with at most `patience` seconds of waiting
    in all. A server that refuses the connection, or is silent for `timeout` seconds, is reported at once.
    """
    opener, place = _opener(url, env)
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise RequestFailed(
            f"The key for {place} holds characters that no key has.", "Set the variable again."
        )
    standard = {"Content-Type": "application/json", "User-Agent": f"mnemo/{__version__}"}
    request = Request(url, json.dumps(body).encode(), {**standard, **headers})
    for attempt in range(ATTEMPTS):
        wait: float | None = FIRST_WAIT * 2**attempt
        try:
            with opener.open(request, timeout=timeout) as response:
                return json.loads(response.read())
        except HTTPError as error:
            with error:
                text = error.read(65536).decode(errors="replace")
            failure = _refusal(place, error.code, text, headers)
            wait = (_asked_wait(error, text) or wait) if _passing(error.code, text) else None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            failure = RequestFailed(
                f"No answer from {place}: {cause}.", "Check the URL, and that it is running."
            )
            if not isinstance(cause, ConnectionResetError | BrokenPipeError | HTTPException):
                wait = None
        except ValueError:
            raise RequestFailed(f"The answer from {place} is not JSON.", "Check the URL.") from None
        if wait is None or wait > patience or attempt == ATTEMPTS - 1:
            break
        patience -= wait
        time.sleep(wait)
    raise failure


def _opener(url: str, env: Mapping[str, str]) -> tuple[OpenerDirector, str]:
    """An opener that uses the caller's proxy, and the URL as it may be shown."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        valid = False
    if not (valid and (host := parts.hostname) and re.fullmatch(r"[!-~]+", url)):
        raise RequestFailed("The endpoint's URL is not valid.", "Give http(s)://host/path, with no password.")
    proxy, exempt = (
        env.get(name) or env.get(name.upper(), "") for name in (f"{parts.scheme}_proxy", "no_proxy")
    )
    direct = host in _LOOPBACK or any(
        name == "*" or f".{host}".endswith(f".{name.lstrip('.')}") for name in re.findall(r"[^,\s]+", exempt)
    )
    proxies = {parts.scheme: proxy} if proxy and not direct else {}
    return build_opener(ProxyHandler(proxies), _NoRedirects), f"{parts.scheme}://{parts.netloc}{parts.path}"


def _passing(status: int, text: str) -> bool:
    return status in (408, 429, 500, 502, 503, 504, 529) and "insufficient_quota" not in text


def _asked_wait(error: HTTPError, text: str) -> float:
    """Seconds that the server asks for, in `Retry-After` or in Google's `retryDelay`; else 0."""
    if delay := re.search(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"', text):
        return float(delay[1])
    after = error.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", after):
        return float(after)
    try:
        return max(0, parsedate_to_datetime(after).timestamp() - time.time())
    except ValueError:
        return 0


def _refusal(place: str, status: int, text: str, headers: Mapping[str, str]) -> RequestFailed:
    for value in headers.values():
        if secret := value.removeprefix("Bearer "):
            text = text.replace(secret, "***")
    hints = {
        401: "Check the key in the variable that api_key_env names.",
        403: "Check that the key may use this model.",
        404: "Check the URL and the model's name; with Ollama, pull the model first.",
        429: "Check the account's rate limit and quota, and try again later.",
    }
    hint = hints.get(status, "Try again later." if status >= 500 else "Check the URL and the model's name.")
    said = " ".join(text.split())[:300]
    return RequestFailed(f"{place} answered {status}: {said}", hint, status, said)
