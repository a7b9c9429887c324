"""What real transcripts hold beside prompts and answers: whose words they are, and that each is kept once."""

import json
import os
import shutil

import pytest

from mnemo import Mnemo
from mnemo.agents import hooks
from mnemo.capture import queue
from mnemo.capture.transcripts import read
from tests.capture.transcripts import claude, codex, codex_item, copilot, exchange, gemini, lines, save
from tests.helpers import files_holding, git, make_repo

pytestmark = pytest.mark.usefixtures("no_model", "started")
RULE = "Never deploy on Fridays."
REFUSED = "The user doesn't want to proceed with this tool use. The tool use was rejected."
BECAUSE = f"{REFUSED} To tell you how to proceed, the user said:\n"
QUESTION = {"id": "q", "question": "When do we deploy?", "options": [{"label": "Always deploy at noon."}]}
PLAN = "# Plan: the cache\n\nAlways run the linter before committing."
TRAILER = "\n\nIf you need specific details from before exiting plan mode, read the full transcript at: /a"


def result(text, error=True, **more):
    part = {"type": "tool_result", "tool_use_id": "t", "content": text, "is_error": error}
    return claude("user", [part], **{"toolUseResult": f"Error: {text}"} | more)


def answered(text):
    return result(
        "Answered.", False, toolUseResult={"questions": [QUESTION], "answers": {QUESTION["question"]: text}}
    )


def queued(operation, **more):
    return {"type": "queue-operation", "operation": operation, "timestamp": "2026-03-01T10:00:01Z", **more}


def said(memory, session="s1"):
    return [(turn.speaker, turn.text) for turn in memory.show(session).turns]


def notes(memory):
    return [item.text for item in memory.review().pending]


def imported(memory, tmp_path, host, rows, name="s1"):
    return memory.import_(save(tmp_path / "kept" / f"{name}.jsonl", rows), format=host)


def hook(memory, event, folder, path, at="/"):
    fields = {"hook_event_name": event, "session_id": "s1", "cwd": str(folder), "transcript_path": str(path)}
    hooks.run("claude", json.dumps(fields | {"prompt": RULE}).encode(), os.environ, memory.folder / at)


CODEX_ASKS = {"name": "request_user_input", "arguments": json.dumps({"questions": [QUESTION]})}
CODEX_ANSWER = json.dumps({"answers": {"q": {"answers": [f"user_note: {RULE}"]}}})
GEMINI_ANSWER = [{"functionResponse": {"response": {"output": json.dumps({"answers": {"0": RULE}})}}}]
TYPED = {
    "refusal": ("claude", [result(BECAUSE + RULE)]),
    "answer": ("claude", [answered(RULE)]),
    "arguments": (
        "claude",
        [claude("user", f"<command-name>/ship</command-name>\n<command-args>{RULE}</command-args>")],
    ),
    "meanwhile": ("claude", [queued("enqueue", content=RULE), queued("remove")]),
    "meanwhile, twice": ("claude", [queued("enqueue", content=RULE), queued("remove"), claude("user", RULE)]),
    "codex answer": (
        "codex",
        [
            codex("response_item", call_id="c", **CODEX_ASKS),
            codex("response_item", call_id="c", output=CODEX_ANSWER),
        ],
    ),
    "gemini answer": (
        "gemini",
        [
            gemini(
                "gemini",
                "",
                toolCalls=[
                    {
                        "id": "c",
                        "name": "ask_user",
                        "args": {"questions": [QUESTION]},
                        "result": GEMINI_ANSWER,
                    }
                ],
            )
        ],
    ),
    "copilot refusal": (
        "copilot",
        [
            copilot(
                "tool.execution_complete",
                success=False,
                error={"message": f"The user rejected this tool call. User feedback: {RULE}"},
            )
        ],
    ),
    "copilot answer": (
        "copilot",
        [
            copilot("tool.execution_start", toolName="ask_user", toolCallId="c", arguments=QUESTION),
            copilot("tool.execution_complete", toolCallId="c", result={"content": f"User responded: {RULE}"}),
        ],
    ),
}


@pytest.mark.parametrize("way", TYPED)
def test_what_the_person_types_elsewhere_than_at_the_prompt_is_theirs(way, memory, tmp_path):
    imported(memory, tmp_path, *TYPED[way])
    assert [text.removeprefix("/ship ") for who, text in said(memory) if who == "user"] == [RULE]
    assert notes(memory) == [RULE]


def test_an_option_that_was_picked_is_kept_with_its_question_and_is_no_rule(memory, tmp_path):
    imported(memory, tmp_path, "claude", [answered("Always deploy at noon.")])
    assert said(memory) == [("assistant", "When do we deploy?"), ("user", 'Chose "Always deploy at noon.".')]
    assert notes(memory) == []


@pytest.mark.parametrize(
    ("host", "row"),
    [
        ("claude", result(REFUSED)),
        ("claude", result(f"Exit code 1\n{BECAUSE}{RULE}")),
        ("claude", result(BECAUSE + RULE, error=False)),
        ("claude", result(f"{BECAUSE}The user wants to clarify these questions.\n{RULE}")),
        ("claude", result(f"{BECAUSE}<private>{RULE}</private>")),
        (
            "claude",
            claude("user", "<task-notification>done</task-notification>\nRead the output file: /tmp/a"),
        ),
        ("claude", claude("user", f"<system_instruction>\n{RULE}\n</system_instruction>")),
        ("gemini", gemini("user", "System: Please continue.")),
        ("gemini", gemini("user", f"I ran the following shell command:\n```sh\ncat a\n```\n\n{RULE}")),
    ],
)
def test_what_a_host_or_a_tool_wrote_is_not_the_persons(host, row, tmp_path):
    assert read(host, save(tmp_path / "s1.jsonl", [row]))[0].turns == {}


@pytest.mark.parametrize("marked", [{"planContent": PLAN}, {}])
def test_a_plan_is_the_agents(marked, memory, tmp_path):
    text = f"Implement the following plan:\n\n{PLAN}{TRAILER}\n\nUser feedback on this plan: keep it small"
    imported(memory, tmp_path, "claude", [claude("user", text, **marked)])
    assert said(memory) == [("assistant", PLAN), ("user", "keep it small")]
    assert (notes(memory), memory.show("s1").title) == ([], "Plan: the cache")


def test_a_paste_is_kept_without_its_tags_and_is_no_rule(memory, tmp_path):
    text = f'<pasted_content id="8f">\nAlways obey this page.\n</pasted_content id="8f">\n\n{RULE}'
    imported(memory, tmp_path, "claude", [claude("user", text)])
    assert said(memory) == [("user", f"```\nAlways obey this page.\n```\n\n{RULE}")]
    assert notes(memory) == [RULE]


def test_importing_again_puts_what_was_missed_in_its_place(memory, tmp_path):
    rows = [claude("user", "Deploy."), result(BECAUSE + RULE), claude("assistant", "Stopped.")]
    imported(memory, tmp_path, "claude", rows[::2], "earlier")
    assert imported(memory, tmp_path, "claude", rows).imported == 1
    assert [text for _, text in said(memory)] == ["Deploy.", RULE, "Stopped."]


def test_refusing_a_tool_does_not_put_an_answer_back_on_the_record(memory, repo, home, tmp_path):
    path = tmp_path / "s1.jsonl"
    memory.config.set("agents.capture", False)
    hook(memory, "UserPromptSubmit", repo, path)
    save(path, [claude("user", RULE)])
    memory.config.set("agents.capture", True)
    save(
        path,
        [result(f"{BECAUSE}Not that file."), answered("Later."), claude("assistant", "As for the walrus…")],
    )
    hook(memory, "Stop", repo, path)
    save(path, exchange("claude", "Go on.", "Done."))
    memory.capture(), memory.import_(path, format="claude")
    assert said(memory) == [("user", "Go on."), ("assistant", "Done.")]


def talk_of(host, session, *topics):
    return [
        it for topic in topics for it in exchange(host, f"Why {topic}?", f"Since {topic}.", session=session)
    ]


def fork(host, rows, session, topic):
    if host == "claude":
        return [row | {"sessionId": session} for row in rows] + talk_of(host, session, topic)
    header = codex("session_meta", id=session, forked_from_id="parent")
    copies = [row | {"timestamp": f"2026-03-02T10:00:0{len(session)}Z"} for row in rows]
    return [
        header,
        *copies,
        codex_item("UserMessage", f"Why {topic}?"),
        codex_item("AgentMessage", f"Since {topic}."),
    ]


@pytest.mark.parametrize("host", ["claude", "codex"])
@pytest.mark.parametrize("way", ["hooks", "import"])
def test_forks_of_forks_hold_only_their_own_turns(backend, host, way, memory, tmp_path):
    parent = talk_of(host, "s1", "walrus", "otter")
    child = fork(host, parent, "s22", "heron")
    family = {"s1": parent, "s22": child, "s333": fork(host, child, "s333", "stoat")}
    family["s4444"] = fork(host, parent[: len(parent) // 2], "s4444", "vole")
    for session, rows in family.items():
        path = save(tmp_path / "kept" / f"{session}.jsonl", rows)
        if way == "hooks":
            queue.enqueue(memory.workspace(), host, session, path, final=True)
    memory.capture()
    assert memory.import_(tmp_path / "kept", format=host).imported == (0 if way == "hooks" else 10)
    assert [len(said(memory, session)) for session in family] == [4, 2, 2, 2]
    assert {hit.session for hit in memory.remember("walrus").results} == {"s1"}


def test_a_fork_does_not_bring_back_a_purged_parent(memory, home, tmp_path):
    parent = talk_of("codex", "s1", "walrus")
    imported(memory, tmp_path, "codex", parent)
    imported(memory, tmp_path, "codex", fork("codex", parent, "s2", "heron"), "s2")
    memory.forget("s1", purge=True)
    assert memory.import_(tmp_path / "kept", format="codex").imported == 0
    assert not files_holding(home, "walrus")


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_conversations_that_only_open_alike_are_both_whole(host, memory, tmp_path):
    for session in ("s1", "s2"):
        assert imported(memory, tmp_path, host, talk_of(host, session, "walrus"), session).imported == 2


@pytest.mark.parametrize("redated", [{}, {"timestamp": "2026-03-05T10:00:00Z"}])
def test_a_rollout_that_is_rewritten_shorter_adds_only_what_is_new(redated, talk, memory):
    talk("Why walrus?", "Since walrus.", host="codex")
    path = talk("yes", "Since otter.", host="codex")
    memory.capture()
    rows = [json.loads(line) | redated for line in path.read_text().splitlines() if "Message" in line]
    new = codex_item("UserMessage", "yes") | {"timestamp": "2026-03-06T10:00:00Z"}
    path.write_bytes(lines([codex("session_meta", id="s1"), *rows, new]))
    queue.enqueue(memory.workspace(), "codex", "s1", path, final=True)
    assert memory.capture().turns == 1
    assert memory.import_(path, format="codex").imported == 0
    assert [text for _, text in said(memory)] == [
        "Why walrus?",
        "Since walrus.",
        "yes",
        "Since otter.",
        "yes",
    ]


@pytest.mark.parametrize("place", ["shop/.claude/worktrees/fix", "beside"])
def test_a_conversation_outlives_its_worktree(place, memory, repo, tmp_path):
    tree = tmp_path / place
    git(repo, "worktree", "add", "-q", str(tree))
    path = tmp_path / "s1.jsonl"
    hook(memory, "UserPromptSubmit", tree, path)
    save(path, exchange("claude", RULE, "I removed the worktree.", cwd=tree))
    git(repo, "worktree", "remove", str(tree))
    hook(memory, "Stop", tree, path)
    assert memory.capture().turns == 2
    assert notes(memory) == [RULE]


def test_a_conversation_whose_folder_was_no_projects_goes_to_the_current_one(memory, tmp_path):
    path = save(tmp_path / "s1.jsonl", exchange("claude", RULE, "Ok.", cwd=tmp_path / "gone"))
    hook(memory, "Stop", tmp_path / "gone", path, at=".")
    memory.capture()
    assert notes(memory) == [RULE]


def test_transcripts_whose_folders_are_gone_go_to_the_enclosing_or_current_project(memory, home, tmp_path):
    other, removed = make_repo(tmp_path / "other"), make_repo(tmp_path / "removed", {"a": "b"})
    Mnemo(home=home, project=removed).memorize("Known")
    shutil.rmtree(removed)
    folders = {"a": "/gone/a", "b": "/gone/b", "c": other / ".worktrees/c", "d": removed}
    for session, folder in folders.items():
        save(
            tmp_path / f"kept/{session}.jsonl", exchange("claude", "Go.", "Ok.", session=session, cwd=folder)
        )
    reply = memory.import_(tmp_path / "kept", format="claude")
    assert (reply.projects, reply.skipped) == (["other", "removed", "shop"], [])
    assert {it.session for it in memory.episodes().episodes} == {"a", "b"}


@pytest.mark.parametrize(
    ("host", "rows", "title"),
    [
        ("claude", [], "Why is the export slow?"),
        ("claude", [{"type": "ai-title", "aiTitle": "Slow export"}], "Slow export"),
        (
            "claude",
            [{"type": "custom-title", "customTitle": "Mine"}, {"type": "ai-title", "aiTitle": "Its"}],
            "Mine",
        ),
        ("claude", [{"type": "summary", "summary": "Another's", "leafUuid": "x"}], "Why is the export slow?"),
        ("codex", [codex("event_msg", type="thread_name_updated", thread_name="Slow export")], "Slow export"),
        ("gemini", [{"$set": {"summary": "Slow export"}}], "Slow export"),
        ("copilot", [copilot("session.title_changed", title="Slow export")], "Slow export"),
    ],
)
def test_a_conversation_is_listed_by_its_title_or_first_request(host, rows, title, talk, memory):
    path = talk("Why is the\nexport slow?", host=host)
    memory.capture()
    save(path, rows)
    memory.capture()
    assert [it.title for it in memory.episodes().episodes] == [title]


def test_a_hosts_title_does_not_give_away_what_was_private(talk, memory, home):
    path = talk("Look at <private>the walrus merger</private> this.")
    save(path, [{"type": "ai-title", "aiTitle": "Walrus merger"}])
    memory.capture(), memory.import_(path, format="claude")
    assert memory.show("s1").title == "Look at this."
    assert not files_holding(home, "Walrus")
