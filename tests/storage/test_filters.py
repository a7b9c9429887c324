"""A filter means the same for a memory in hand and in each backend's queries."""

import random
from datetime import UTC, datetime, timedelta

from mnemo.records import EVERYTHING, MEMORY_TYPES, Filter, Memory

DAYS = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(days) for days in range(4)]
TAGS = ["ops", "Ops", "api", "größe"]


def test_a_store_lists_and_counts_the_memories_that_pass(backend, memory, no_model):
    draw = random.Random(7)

    def some(values):
        return tuple(draw.sample(values, draw.randint(0, 2)))

    def perhaps(values):
        return draw.choice([None, None, draw.choice(values)])

    memory.memorize("The project is registered")
    ws = memory.workspace()
    store = ws.store(ws.project.id)
    drafts = [
        Memory(
            f"{number:016x}",
            f"fact-{number}",
            f"Fact number {number}",
            draw.choice(MEMORY_TYPES),
            store.scope,
            draw.choice(DAYS),
            status=draw.choice(EVERYTHING.statuses),
            source=draw.choice(["memorize", "learn"]),
            tags=some(TAGS),
            branch=perhaps(["main", "fix"]),
            confirmed=draw.random() < 0.5,
        )
        for number in range(40)
    ]
    store.put(drafts, "memorize", "test")
    stored, sizes = store.memories(EVERYTHING), set()
    for _ in range(150):
        where = Filter(
            statuses=some(EVERYTHING.statuses) or EVERYTHING.statuses,
            types=some(MEMORY_TYPES),
            tags=some(TAGS)[:1],
            branch=perhaps(["main", "fix"]),
            since=perhaps(DAYS),
            until=perhaps(DAYS),
            confirmed=perhaps([True, False]),
            learned=perhaps([True, False]),
        )
        wanted = sorted(it.id for it in stored if where.passes(it))
        assert sorted(it.id for it in store.memories(where)) == wanted, where
        assert store.count(where) == len(wanted)
        sizes.add(len(wanted))
    assert len(sizes) > 5
