"""Instruction files, decision records, memory folders and saved chats keep their meaning."""

import os
import time
from datetime import UTC, datetime

import pytest

from tests.exchange.records import active, by_text, conversations, lines
from tests.helpers import write

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.mark.parametrize(
    ("content", "rules"),
    [
        ("## Never\n- push\n# Always\nRun the tests", ["Always: Run the tests", "Never: push"]),
        ("Never\n-----\n- push\n\nAlways\n======\n- test", ["Always: test", "Never: push"]),
        (
            "# Never\n- push\n## Git\n- rebase\n## Always\n- test",
            ["Always: test", "Never > Git: rebase", "Never: push"],
        ),
        ("# Shop\n## 2. Style\n**Avoid**\n- tabs\n\nBe brief", ["Style: Avoid: tabs", "Style: Be brief"]),
        (
            '## Git\n<important if="you edit SQL">\n- Add a migration\n</important>\n- Rebase',
            ["Git: Rebase", "If you edit SQL: Add a migration"],
        ),
        ("Use `@docs/a.md`, @types/node, and me@b.md", ["Use `@docs/a.md`, @types/node, and me@b.md"]),
    ],
)
def test_a_rule_has_its_own_headings(memory, repo, content, rules):
    write(repo, {"AGENTS.md": content})
    assert memory.import_("AGENTS.md").skipped == []
    assert active(memory) == rules


def test_includes_are_read_in_place_and_only_inside_the_checkout(memory, repo, tmp_path):
    hostile = "@../private.md\n@link.md\n@~/private.md\n@.env\n@gone.md\n"
    write(tmp_path, {"private.md": "Private", "user/private.md": "Private"})
    write(repo, {"CLAUDE.md": "@AGENTS.md\n", ".env": "Private", "docs/git.md": "- Second\n\n@../CLAUDE.md"})
    write(repo, {"AGENTS.md": f"- First\n- @docs/git.md\n- Third\n\n{hostile}"})
    (repo / "link.md").symlink_to(tmp_path / "private.md")
    assert len(memory.import_("CLAUDE.md").skipped) == 6
    assert active(memory) == ["First", "Second", "Third"]


def test_a_files_rules_open_a_conversation_in_its_order_after_any_edit(memory, repo):
    for order in (["one", "two", "three"], ["zero", "one", "half", "two", "three"], ["three", "zero", "two"]):
        write(repo, {"AGENTS.md": "".join(f"- Step {it}\n" for it in order)})
        memory.import_("AGENTS.md")
        assert [line.rpartition(" ")[2] for line in memory.context().text.splitlines()[2:-1]] == order


@pytest.mark.parametrize(
    ("file", "header", "globs"),
    [
        (".cursor/rules/a.mdc", "description: Rust: style\nglobs: *.rs\nalwaysApply: false", ["*.rs"]),
        (".cursor/rules/a.mdc", "globs: **/*.{ts,tsx}, web/*", ["**/*.{ts,tsx}", "web/*"]),
        (".cursor/rules/a.mdc", 'globs: ["*.md", *.txt]', ["*.md", "*.txt"]),
        (".cursor/rules/a.mdc", "globs: *.rs\nalwaysApply: true", []),
        (".cursor/rules/a.mdc", "description:\nglobs:\nalwaysApply: false", []),
        (
            ".claude/rules/api/a.md",
            'paths:\n  - "src/api/**"  # REST\n  - **/*.sql',
            ["src/api/**", "**/*.sql"],
        ),
        (".github/instructions/a.instructions.md", "applyTo: '**/*.py,**/*.pyi'", ["**/*.py", "**/*.pyi"]),
        ("web/.cursor/rules/a.mdc", "globs: *.ts,src/*.css", ["/web/**/*.ts", "/web/src/*.css"]),
        ("web/AGENTS.md", "", ["/web/**"]),
    ],
)
@pytest.mark.parametrize("from_root", [False, True])
def test_rules_are_scoped_to_their_paths(memory, repo, file, header, globs, from_root):
    write(repo, {file: f"\ufeff---\n{header}\n---\n- Be brief\n- Be kind\n".replace("\n", "\r\n")})
    memory.import_(".", format="rules") if from_root else memory.import_((repo / file).parent)
    assert {text: list(it.for_paths) for text, it in by_text(memory).items()} == {
        "Be brief": globs,
        "Be kind": globs,
    }


def test_a_rule_that_two_scoped_files_state_holds_for_both(memory, repo):
    write(repo, {f"{it}.mdc": f"---\nglobs: *.{it}\n---\n- Be brief" for it in ("rs", "ts")})
    memory.import_("rs.mdc"), memory.import_("ts.mdc")
    assert [it.text for it in memory.remember(file="src/new.ts").results] == ["Be brief"]
    assert by_text(memory)["Be brief"].for_paths == ("*.rs", "*.ts")


def test_decision_records_keep_their_dates_and_retire_what_they_supersede(memory, repo):
    records = {
        "0001-mysql.md": "# 1. MySQL\n\nDate: 2020-01-01\n\n## Status\n\nSuperseded by [2. Postgres](0002-pg.md)",
        "0002-pg.md": "# 2. Postgres\n\n- **Date:** 2 January 2020\n- **Status:** Accepted\n- **Supersedes:** ADR-3",
        "0003-files.md": "# 3. Files\n\n| Date | 2020-01-03 |\n| Status | Accepted |",
        "0004-rest.md": "---\ndate: 2020-01-04\nstatus: superseded by ADR-0002\n---\n# 4. REST",
        "0005-vpc.md": "# 5. VPC\nDate: 2020-01-05\n## Status\nPartly superseded by [2](0002-pg.md)",
        "0006-soap.md": "# 6. SOAP\nDate: 2020-01-06\n## Status\nAccepted",
    }
    write(repo / "docs/adr", records)
    write(repo, {"docs/api.md": "# 7. The old API\nDate: 2020-01-07\nStatus: deprecated, so use v2"})
    memory.import_("docs", follow=True)
    write(repo / "docs/adr", {"0006-soap.md": records["0006-soap.md"].replace("Accepted", "Deprecated")})
    found = [it for _, it in sorted(by_text(memory).items())]
    assert [it.created_at for it in found] == [datetime(2020, 1, day, tzinfo=UTC) for day in range(1, 8)]
    assert [it.status == "active" for it in found] == [False, True, False, False, True, False, True]
    assert {it.superseded_by for it in found[:4]} == {found[1].id, None}


def test_every_word_of_a_memory_folder_is_kept_and_searched(memory, tmp_path):
    header = "description: Blocked by PR #762 until quokka\n  ships\nmetadata:\n  triggers: [wombat feeding]"
    files = {
        "block.md": f"---\n{header}\n---\nThe upgrade waits.",
        "MEMORY.md": "## Open\n- [Upgrade](block.md) — ask the platypus team\n- [Lost](lost.md) — numbats rule",
    }
    write(tmp_path / "memory", files)
    memory.import_(tmp_path / "memory", format="claude-memory")
    assert by_text(memory)["The upgrade waits."].description == "Blocked by PR #762 until quokka ships"
    for cue in ("quokka", "wombat feeding", "platypus team"):
        assert [it.text for it in memory.remember(cue).results] == ["The upgrade waits."]
    assert "lost.md" in memory.remember("numbats").results[0].text


CHAT = """\
<!-- Generated by SpecStory, Markdown v2.1.0 -->

<!-- cursor Session 80f3 (2025-11-15 06:33Z) -->

# Fix the tags (2025-11-15 06:33Z)

_**User (2025-11-15 06:34Z)**_

Why is the tag wrong?

---

_**Agent (model some-model, mode Agent)**_

<think><details><summary>Thought Process</summary>Hm.</details></think>

---

<tool-use data-tool-name="read_file"><details>release.yml</details></tool-use>

---

It had a prefix.

---
"""


def test_saved_chats_become_conversations(memory, repo):
    old = (
        "## SpecStory\n\n## Old (2025-01-02 03:04:05)\n\n_**User**_\n\nHello\n\n---\n\n_**Assistant**_\n\nHi"
    )
    write(repo / ".specstory/history", {"2025-11-15_06-33Z-fix.md": CHAT, "old.md": old})
    assert (memory.import_(".specstory/history").imported, memory.import_(".specstory").imported) == (4, 0)
    found = conversations(memory)
    said = [(it.speaker, it.text, it.time.minute) for it in found["80f3"].turns]
    assert said == [("user", "Why is the tag wrong?", 34), ("assistant", "It had a prefix.", 34)]
    assert found["specstory-old"].started_at == datetime(2025, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert active(memory) == []


def test_the_graph_of_mcps_reference_server_becomes_memories(memory, tmp_path):
    ann = {
        "type": "entity",
        "name": "Ann_Lee",
        "entityType": "person",
        "observations": ["Likes tea", "Is tall"],
    }
    shop = {"type": "entity", "name": "Shop", "entityType": "project", "observations": []}
    leads = {"type": "relation", "from": "Ann_Lee", "to": "Shop", "relationType": "works_on"}
    assert memory.import_(lines(tmp_path / "memory.jsonl", ann, shop, leads)).skipped == []
    assert active(memory) == [
        "Ann Lee works on Shop",
        "Ann Lee: Is tall",
        "Ann Lee: Likes tea",
        "Shop: project",
    ]
    memory.import_(lines(tmp_path / "memory.jsonl", ann | {"observations": ["Likes tea"]}))
    assert active(memory) == ["Ann Lee: Likes tea"]


def test_a_link_that_git_wrote_as_text_is_followed(memory, repo):
    write(repo, {"CLAUDE.md": "AGENTS.md", "AGENTS.md": "- First\n"})
    memory.import_("CLAUDE.md")
    assert active(memory) == ["First"]


def test_the_preferences_in_a_host_s_index_are_rules_and_a_table_keeps_its_first_row(memory, repo):
    index = "## User Preferences\n- No emoji\n## Ports\n| Service | Port |\n|---|---|\n| api | 80 |\n"
    write(repo, {"memory/MEMORY.md": index})
    memory.import_("memory")
    assert {text: it.type for text, it in by_text(memory).items()} == {
        "User Preferences: No emoji": "feedback",
        "Ports:\n| Service | Port |\n|---|---|\n| api | 80 |": "project",
    }


def test_long_rules_open_a_conversation_by_their_descriptions(memory, repo):
    why = "**Why:** It went wrong once before. " * 60
    file = "---\ndescription: Summary {0}\ntype: feedback\n---\nRule {0}.\n\n{1}"
    write(repo, {f"memory/{number}.md": file.format(number, why) for number in range(12)})
    memory.import_("memory")
    text = memory.context().text
    assert all(f"Summary {number}\n  Rule {number}.…" in text for number in range(12))


@pytest.mark.parametrize(
    ("hours", "pages", "conflicts"), [(5, 0, 1), (0, 0, 0), (5, 300, 0)], ids=["later", "together", "long"]
)
def test_a_file_corrects_another_only_if_it_is_later_and_they_say_little_else(
    memory, repo, hours, pages, conflicts
):
    for name, limit, age in (("a", 100, hours), ("b", 500, 0)):
        rest = " ".join(f"Part {name}{number} has an owner of its own." for number in range(pages))
        write(repo, {f"memory/{name}.md": f"The API allows {limit} requests a minute\n\n{rest}"})
        os.utime(repo / f"memory/{name}.md", (time.time() - 3600 * age,) * 2)
    memory.import_("memory")
    assert len(memory.conflicts().conflicts) == conflicts
