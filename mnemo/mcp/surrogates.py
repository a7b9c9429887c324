"""Half a surrogate pair, which a JavaScript host sends when it cuts a string inside an emoji.

JSON's grammar allows it and the SDK's parser does not, so it becomes U+FFFD before the SDK reads it.
"""

import re

_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def mended(message: bytes) -> bytes:
    """Of the same length as `message`."""
    return _ESCAPE.sub(lambda found: rb"\ufffd" if found[1] else found[0], message)
