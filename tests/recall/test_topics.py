import math

import pytest

from mnemo.memory.topics import layout, topics
from mnemo.records import Filter

DATABASE = [f"The Postgres database {end}" for end in ("is vacuumed", "has replicas", "needs an index")]
COFFEE = [f"The espresso machine {end}" for end in ("is descaled", "takes beans", "leaks milk")]


@pytest.mark.parametrize("model", [True, False])
def test_like_memories_share_a_named_theme_and_lie_together(memory, request, model):
    if not model:
        request.getfixturevalue("no_model")
    groups = [{memory.memorize(text).id for text in texts} for texts in (DATABASE, COFFEE)]
    found = memory.reflect(topics=True).topics
    assert sorted(map(sorted, groups)) == sorted(sorted(topic.ids) for topic in found)
    assert "Postgres" in next(topic.name for topic in found if set(topic.ids) == groups[0])

    ws = memory.workspace()
    stored = ws.stores("project")[0].memories(Filter())
    points = dict(zip((m.id for m in stored), layout(ws, stored), strict=True))
    assert all(0 <= value <= 1 for point in points.values() for value in point)
    for id, point in points.items():
        nearest = min(points.keys() - {id}, key=lambda other: math.dist(point, points[other]))
        assert {id, nearest} <= groups[0] or {id, nearest} <= groups[1]


@pytest.mark.parametrize("count", range(6))
def test_any_few_memories_even_without_words(no_model, memory, count):
    for n in range(count):
        memory.memorize("!" * (n + 1))
    ws = memory.workspace()
    stored = ws.stores("project")[0].memories(Filter())
    assert sum(len(topic.ids) for topic in topics(ws, stored)) == len(layout(ws, stored)) == count


def test_reflect_groups_by_topic_on_the_command_line(no_model, memory, cli):
    ids = [memory.memorize(text).id for text in DATABASE + COFFEE]
    found = cli("reflect", "--topics")["topics"]
    assert sorted(sorted(topic["ids"]) for topic in found) == sorted([sorted(ids[:3]), sorted(ids[3:])])
