from datetime import UTC, datetime

import pytest

from mnemo.recall.corrections import announces_change, likely_conflict
from mnemo.records import Memory, Ref

NOW = datetime(2026, 3, 14, tzinfo=UTC)


def pair(earlier, later, refs=()):
    return Memory("b", "b", later, "project", "p", NOW, refs=refs), Memory(
        "a", "a", earlier, "project", "p", NOW
    )


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Images are built with Docker.", "We switched from Docker to Podman for building images."),
        ("The standup is at nine.", "The standup is now at ten."),
        ("Errors go to Rollbar.", "Errors no longer go to Rollbar; use Honeybadger."),
        ("Passwords are hashed with bcrypt.", "Hash passwords with argon2 instead of bcrypt."),
        ("数据库连接池上限是二十", "数据库连接池上限改为五十"),
    ],
)
def test_announced_changes(earlier, later):
    assert announces_change(*pair(earlier, later))
    assert not announces_change(*pair(later, earlier))


@pytest.mark.parametrize(
    ("earlier", "later", "conflict"),
    [
        ("The rate limit is 100", "The rate limit is 500", True),
        ("Deploy on Fridays", "Never deploy on Fridays", True),
        ("Tokens expire after 2 hours.", "Lifetime of tokens: 20 minutes.", True),
        ("The staging pool size is 15", "The production pool size is 60", False),
        ("The staging pool size is 15", "The production pool size is now 60", False),
        ("The mail queue has 4 workers", "The report queue has 2 workers", False),
        ("Shard 1 listens on 5001", "Shard 2 listens on 5002", False),
    ],
)
def test_conflicts_and_siblings(earlier, later, conflict):
    assert likely_conflict(*pair(earlier, later), 0.85) is conflict


def test_a_person_may_say_that_both_stand():
    both = pair("The rate limit is 100", "The rate limit is 500", (Ref("memory", "a", "siblings"),))
    assert not likely_conflict(*both, 0.95)
