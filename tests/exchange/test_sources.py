import json
import tarfile
import time
from datetime import UTC, datetime

import pytest

from mnemo.records import Ref
from tests.exchange.records import active, by_text, conversations, lines
from tests.helpers import git, snapshot, write

pytestmark = pytest.mark.usefixtures("no_model")
MARCH = datetime(2026, 3, 14, 9, 30, tzinfo=UTC)


@pytest.fixture
def bring(memory, home, tmp_path):
    """Imports made-up files, checking that a dry run agrees and changes nothing, as does a second run."""

    def run(format, files, path="", **options):
        write(tmp_path / "source", files)
        path, before = tmp_path / "source" / path, (snapshot(home), snapshot(tmp_path / "source"))
        planned = memory.import_(path, format=format, dry_run=True, **options)
        assert snapshot(home) == before[0]
        reply = memory.import_(path, format=format, **options)
        assert (planned.imported, planned.skipped) == (reply.imported, reply.skipped)
        assert memory.import_(path, format=format, **options).imported == 0
        assert snapshot(tmp_path / "source") == before[1]
        return reply

    return run


def test_mnemonist(bring, memory):
    def file(text, *keys):
        return "\n".join(["---", "name: n", "description: d", *keys, "---", "", text])

    keys = ["created_at: 2026-03-14T09:30:00.000000123+00:00", "access_count: 4", "strength: 3.0"]
    items = [
        {"id": "a", "content": "Look into retries", "source": "note"},
        {"content": "fn", "source": "learn"},
    ]
    files = {
        "shop/feedback_n.md": file("No mocks", "type: feedback", *keys, "refs: [project_n.md, 'a:b.rs:3:9']"),
        "shop/project_n.md": file("Uses SQLite", "type: project"),
        "shop/reference_n.md": file("fn main() {}", "type: reference", "source: learn"),
        "shop/MEMORY.md": "- [n](feedback_n.md)",
        "shop/.inbox.json": json.dumps({"capacity": 7, "items": items}),
        "global/project_n.md": file("Likes tea", "type: project"),
        "blog/project_n.md": file("Uses Hugo", "type: project"),
    }
    assert len(bring("mnemonist", files).skipped) == 3
    assert active(memory) == ["Likes tea", "Look into retries", "No mocks", "Uses SQLite"]
    found = by_text(memory)
    rule = found["No mocks"]
    assert (rule.type, rule.created_at, rule.access_count, rule.strength) == ("feedback", MARCH, 4, 0.875)
    assert rule.refs == (
        Ref("code", "a:b.rs", start_line=3, end_line=9),
        Ref("memory", found["Uses SQLite"].id),
    )
    assert found["Likes tea"].level == "global"
    assert bring("mnemonist", {}, of="blog").imported == 1


@pytest.mark.parametrize("as_backup", [False, True])
def test_claudemem(bring, memory, tmp_path, monkeypatch, request, as_backup):
    request.addfinalizer(lambda: (monkeypatch.delenv("TZ"), time.tzset()))
    monkeypatch.setenv("TZ", "EST5")
    time.tzset()
    note = 'category: api\ncreated: "2026-03-14T04:30:00Z"\nid: n1\n'
    note += "tags:\n    - limits\ntitle: A\ntitle: Rate limit"
    session = 'branch: main\ncreated: "2026-03-14T04:30:00Z"\nid: s1\n'
    session += "project: /old/shop\ntitle: Fix\ntype: session"
    update = "--- Updated 2026-03-15 10:00 ---\n500"
    files = {
        "claudemem/notes/api/rate.md": f"---\n{note}\n---\n\n100 a minute\n\n{update}",
        "claudemem/sessions/fix.md": f"---\n{session}\n---\n\n## Summary\nFixed the retries.\n",
        "claudemem/.index/notes.md": "derived",
    }
    write(tmp_path / "source", files)
    with tarfile.open(tmp_path / "source/backup.tar.gz", "w:gz") as backup:
        backup.add(tmp_path / "source/claudemem", "claudemem")
    assert bring("claudemem", {}, "backup.tar.gz" if as_backup else "claudemem").imported == 2
    (found,) = by_text(memory).values()
    assert (found.description, found.tags, found.created_at) == ("Rate limit", ("limits", "api"), MARCH)
    assert found.text.endswith("---\n500")
    assert found.extra == {"original_id": "n1"}
    (report,) = conversations(memory).values()
    assert (report.title, report.branch, report.started_at) == ("Fix", "main", MARCH)
    assert "Fixed the retries." in report.report


def test_remem(bring, memory):
    def file(id, text, **facts):
        usual = {
            "remem_export_version": 1,
            "source_id": id,
            "project": "/old/shop",
            "title": "Old",
            "files": None,
        }
        usual |= {"memory_type": "decision", "status": "active", "created_at_epoch": int(MARCH.timestamp())}
        facts = json.dumps(usual | facts, indent=2)
        return (
            f"<!-- remem-metadata-start -->\n{facts}\n<!-- remem-metadata-end -->\n\n# Title {id}\n\n{text}"
        )

    edge = {"edge_type": "supersedes", "from_source_id": 1, "to_source_id": 2}
    files = {
        "1.md": file(1, "Use Postgres", files='["/old/shop/db.py"]', edges=[edge], branch="main"),
        "2.md": file(2, "Use MySQL", status="stale"),
        "3.md": file(3, "Short answers", scope="global", memory_type="preference", project="/old/other"),
        "4.md": file(4, "Freeze is on", expires_at_epoch=1_700_000_000),
        "5.md": file(5, "Later", remem_export_version=2),
    }
    assert ["version" in it.reason for it in bring("remem", files).skipped] == [True]
    assert active(memory) == ["Short answers", "Use Postgres"]
    found = by_text(memory)
    first = found["Use Postgres"]
    assert (first.description, first.tags, first.created_at, first.branch) == (
        "Title 1",
        ("decision",),
        MARCH,
        "main",
    )
    assert first.refs == (Ref("code", "db.py"), Ref("memory", found["Use MySQL"].id))
    assert (found["Short answers"].level, found["Short answers"].type) == ("global", "user")


@pytest.mark.parametrize("suffix", ["json", "yaml", "csv"])
def test_subcog(bring, memory, repo, tmp_path, suffix):
    git(repo, "remote", "add", "origin", "git@example.com:acme/shop.git")
    usual = {
        "id": "x",
        "namespace": "decisions",
        "domain": "project",
        "status": "active",
        "file_path": "db.py",
    }
    usual |= {"project_id": "example.com/acme/shop", "created_at": int(MARCH.timestamp())}
    usual |= {"tags": ["db", "hash:sha256:ab"]}
    others = [{"status": "tombstoned"}, {"project_id": "example.com/fork/shop"}, {"domain": "user"}]
    records = [usual | {"content": f"Fact {number}"} | it for number, it in enumerate([{}, *others])]
    texts = {
        "json": records,
        "yaml": ["---\n".join("".join(f"{k}: {json.dumps(v)}\n" for k, v in it.items()) for it in records)],
        "csv": [
            ",".join(records[0]),
            *(",".join(f'"{",".join(v) if k == "tags" else v}"' for k, v in it.items()) for it in records),
        ],
    }
    lines(tmp_path / f"source/export.{suffix}", *texts[suffix])
    assert len(bring("subcog", {}, f"export.{suffix}").skipped) == 2
    found = by_text(memory)
    assert {text: it.level for text, it in found.items()} == {"Fact 0": "project", "Fact 3": "global"}
    first = found["Fact 0"]
    assert (first.tags, first.created_at, first.refs) == (("db", "decisions"), MARCH, (Ref("code", "db.py"),))


def test_claude_codes_memory_folder(bring, memory):
    files = {
        "MEMORY.md": "# Memory\n\n## Rules\n- [Mocks](mocks.md) — none\n\n## Build\n- Run make first\n",
        "mocks.md": "---\nmodified: 2026-03-14T09:30:00Z\nmetadata:\n  type: feedback\n---\nNo mocks",
        "role.md": "---\nname: role\ndescription: Role: design\ntype: user\n---\nIs a designer",
        "plain.md": "No frontmatter",
    }
    bring("claude-memory", files)
    found = by_text(memory)
    types = {"No mocks": "feedback", "Is a designer": "user", "No frontmatter": "project"}
    assert {text: it.type for text, it in found.items()} == types | {"Build: Run make first": "project"}
    assert (found["No mocks"].created_at, found["Is a designer"].description) == (MARCH, "Role: design")


def test_a_folder_of_markdown_keeps_its_links_and_is_never_left(bring, memory, tmp_path):
    header = "\ufeff---\r\nTitle: Cache\r\ndate: 2026-03-14 09:30\r\ntags: a, b\r\ntype: essay\r\n"
    header += "status: inbox\r\n---"
    write(
        tmp_path, {"private.md": "Not in the folder", "source/broken.md": "---\na: &a [1]\nb: *a\n---\ntext"}
    )
    (tmp_path / "source/link.md").symlink_to(tmp_path / "private.md")
    files = {
        "cache.md": f"{header}\r\nSee [[My Keys|keys]], [[gone]].\r\n",
        "deep/my keys.MD": "[up](../cache.md)",
    }
    assert ["alias" in it.reason for it in bring("memories", files).skipped] == [True]
    cache, keys = sorted(by_text(memory).values(), key=lambda it: it.name)
    assert (cache.description, cache.created_at, cache.tags, cache.status) == (
        "Cache",
        MARCH,
        ("a", "b"),
        "active",
    )
    assert (cache.refs, keys.refs) == ((Ref("memory", keys.id),), (Ref("memory", cache.id),))


RULES = """\
# Shop

Keep changes small.

## Never
- push to main
- skip hooks
  - not even for docs

## Testing
Do not use:

* mocks

Run the tests:

```sh
# all of them
pytest
```

<!-- a remark -->
### Releases
1. Tag
2. Push

## Style
1. Be brief
2. Be kind
"""


@pytest.mark.parametrize(
    ("name", "format"), [("CLAUDE.md", "markdown"), ("AGENTS.md", "memories"), ("x.md", "rules")]
)
def test_rules_are_split_without_losing_their_sense(bring, memory, name, format):
    bring(format, {name: RULES}, name)
    assert active(memory) == [
        "Keep changes small.",
        "Never: push to main",
        "Never: skip hooks\n  - not even for docs",
        "Style: Be brief",
        "Style: Be kind",
        "Testing > Releases: 1. Tag\n2. Push",
        "Testing: Do not use: mocks",
        "Testing: Run the tests:\n\n```sh\n# all of them\npytest\n```",
    ]
    assert {it.type for it in by_text(memory).values()} == {"feedback"}
