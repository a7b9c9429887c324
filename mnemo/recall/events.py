"""Periods that only the memories can date: "before the 2.0 release", "since the outage"."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

import numpy as np

from mnemo.recall.cue import search_terms
from mnemo.recall.keywords import Keywords
from mnemo.recall.period import Period, beside, period_of
from mnemo.storage.backend import Store

_EVENT = re.compile(
    r"""\b(?P<side>before|until|after|since)\ (?:the\ |our\ |we\ )?(?P<event>
        (?:[\w.-]+\ ){0,3}?(?:release|launch|migration|incident|outage|upgrade|rewrite|audit|switch)\b
        | (?:released|launched|shipped|migrated\ to|moved\ to|switched\ to|upgraded\ to|version|v)\ ?[\w.-]*\w
        | \d+\.\d[\w.]*\w?)""",
    re.IGNORECASE | re.VERBOSE,
)
# "What must I check before the release?" asks for a rule, not for a time.
_LOOKS_BACK = re.compile(r"\d|\b(?:did|was|were|had|since|\w{2,}[^e]ed)\b", re.IGNORECASE)
_CANDIDATES = 8


def period_by_event(text: str, stores: Sequence[Store]) -> Period | None:
    """The time before or after an event, if a memory holds all of its words.

    Its date is one that the memory states, or else the day the memory was written.
    """
    found = _EVENT.search(text)
    if not found or not _LOOKS_BACK.search(text):
        return None
    for store in stores:
        if span := _date_of(found["event"], store):
            return Period((beside(span, found["side"].lower()),), found[0], is_event=True)
    return None


def _date_of(event: str, store: Store) -> tuple[datetime, datetime] | None:
    index = store.index("memories")
    keywords = Keywords(index, index.size(), search_terms(event), thorough=True)
    keys = keywords.best(_CANDIDATES, None)
    table = keywords.table(keys)
    order = np.argsort(-(keywords.rarities @ table))
    coverage = keywords.coverage(table)[order]
    # A version names its release by itself: "We shipped 2.0" dates "the 2.0 release".
    versions = keywords.of([term for term in keywords.terms if re.fullmatch(r"\d+(?:\.\d+)+", term)])
    full = order[coverage > 0.99]
    passages = index.passages(keys[full if len(full) else order[(versions @ table)[order] > 0]])
    for passage in passages:
        if stated := period_of(passage.text, passage.time):
            return stated.spans[0]
    return (passages[0].time, passages[0].time + timedelta(seconds=1)) if passages else None
