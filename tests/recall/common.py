"""Texts that the recall tests store, and short views of a reply."""

FACTS = [
    "Deploys go out on Tuesdays after the standup.",
    "Never mock the database in tests; use the real Postgres container.",
    "Product photos are resized by the imgproxy sidecar.",
    "Refunds above 500 euros need a second approval from finance.",
    "The search index is rebuilt every night at three.",
]
FILLER = "The committee reviewed the seating plan for hall {0} and agreed on the colour of its curtains. "
RETRY = '''def backoff_delay(attempt):
    """Seconds to wait before another attempt."""
    return min(2**attempt, 60)


def parse_receipt(text):
    return text.split(",")
'''


def ids(found):
    return [result.id for result in found.results]


def texts(found):
    return [result.text for result in found.results]


def turns(found):
    return [(result.session, result.turn) for result in found.results]
