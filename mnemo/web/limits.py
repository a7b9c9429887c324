"""How often a caller may ask, and how much they may send."""

import math
from time import monotonic

from starlette.exceptions import HTTPException
from starlette.types import Message, Receive

from mnemo.web.replies import Refused

MAX_BODY_BYTES = 4 << 20
"""Room for a text of 1 MiB with JSON's escapes."""
BURST_SECONDS = 6
_TRACKED = 10_000


class RateLimit:
    """The generic cell rate algorithm: a steady rate, of which a few seconds' worth may come at once."""

    def __init__(self, per_minute: int) -> None:
        self._interval = 60 / per_minute
        self._paid_until: dict[str, float] = {}

    def charge(self, key: str) -> None:
        now = monotonic()
        paid_until = max(now, self._paid_until.get(key, now))
        if (wait := paid_until - now - BURST_SECONDS) > 0:
            seconds = str(math.ceil(wait))
            raise Refused(
                429, "rate_limited", "Too many requests.", f"Wait {seconds} s.", {"Retry-After": seconds}
            )
        self._paid_until.pop(key, None)
        self._paid_until[key] = paid_until + self._interval
        if len(self._paid_until) > _TRACKED:
            del self._paid_until[next(iter(self._paid_until))]


def too_large() -> Refused:
    return Refused(413, "too_large", "The request is over the limit of 4 MiB.", "A text may have 1 MiB.")


def bounded(receive: Receive) -> Receive:
    """For a body that does not declare its length."""
    received = 0

    async def receive_within_limit() -> Message:
        nonlocal received
        message = await receive()
        received += len(message.get("body", b""))
        if received > MAX_BODY_BYTES:
            # FastAPI turns any other exception of a body into a 400.
            raise HTTPException(413)
        return message

    return receive_within_limit
