"""Everyday jobs in the web view, done as hastily as people do them."""

import json
import re
from dataclasses import replace

import pytest

from mnemo import Mnemo
from mnemo.capture.review import PROPOSED
from mnemo.memory import draft, inbox
from tests.agents.players import Claude
from tests.capture.scripted_curator import FACT, answer, curating, finding
from tests.helpers import commit, make_repo, write
from tests.web.pages import click, expect, follow, open_row

WINDOW = "def window():\n    return 30\n"


def load(memory, folder, rows, format="memories"):
    (file := folder / f"{format}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    memory.import_(file, format=format)


def edit(page, row, text):
    open_row(page, row)
    click(page, "Edit")
    page.get_by_label("Text").fill(text)


def twice(page, name):
    box = page.get_by_role("button", name=name, exact=True).first.bounding_box()
    page.mouse.move(box["x"] + 10, box["y"] + 10)
    session, at = page.context.new_cdp_session(page), page.evaluate("Date.now()") / 1000
    for later in (0, 0.4):  # The events carry their times, so that a busy machine changes nothing.
        for type in ("mousePressed", "mouseReleased"):
            place = {"x": box["x"] + 10, "y": box["y"] + 10, "button": "left", "clickCount": 1}
            session.send("Input.dispatchMouseEvent", {"type": type, "timestamp": at + later, **place})
        expect(page.get_by_role("button", name="Undo")).to_have_count(1)
        page.wait_for_timeout(400)


def test_a_draft_outlasts_every_way_out_and_keeps_its_project(api, memory, home, tmp_path, visit):
    blog = Mnemo(home=home, project=make_repo(tmp_path / "blog"))
    blog.memorize("Posts are in Markdown"), blog.memorize("Comments are off")
    page = visit(api)
    page.get_by_label("Project").select_option(label="blog")
    edit(page, "Markdown", "Posts are in AsciiDoc")
    for leave in (
        lambda: click(page, "Close"),
        lambda: open_row(page, "Comments"),
        page.go_back,
        page.reload,
        lambda: page.get_by_role("button", name="Save").press("2"),
        lambda: page.goto(api.link),
    ):
        leave()
        follow(page, "Draft in blog")
        expect(page.get_by_label("Text")).to_have_value("Posts are in AsciiDoc")
    click(page, "Save")
    expect(page.locator("#view")).to_contain_text("AsciiDoc")
    expect(page.locator("#drafts li")).to_have_count(0)
    assert blog.remember("AsciiDoc").results and memory.reflect().total == 0


def test_a_save_over_an_agents_revision_is_refused_with_both_texts(api, cli, memory, visit):
    memory.memorize("Deploys go out on Tuesdays", name="deploys")
    version, page = memory.show("deploys").version, visit(api)
    edit(page, "Tuesdays", "Deploys go out on Mondays")
    memory.revise("deploys", "Deploys go out on Fridays")
    click(page, "Save")
    expect(page.locator(".theirs")).to_contain_text("Fridays")
    assert memory.show("deploys").text.endswith("Fridays")
    error = cli.error("revise", "deploys", "Mine", "--if-version", version)
    assert error["code"] == "outdated" and "Fridays" in error["message"] and "Mine" in error["hint"]
    click(page, "Save")
    expect(page.locator("#view .row")).to_contain_text("Mondays")


def test_a_review_edit_of_an_outdated_version_is_refused(no_model, cli, memory, captured):
    captured(memory, "Always run the linter")
    [note] = memory.review().pending
    assert cli.error("review", "edit", note.id, "Mine", "--if-version", "0")["code"] == "outdated"
    assert cli("review", "approve", note.id, "--if-version", memory.show(note.id).version)["id"] == note.id


def test_the_project_is_in_the_address(api, memory, home, tmp_path, visit):
    memory.memorize("The first shop"), memory.memorize("I like tea", level="global")
    Mnemo(home=home, project=make_repo(tmp_path / "other" / "shop")).memorize("The second shop")
    page = visit(api)
    other = page.locator("#project option", has_text="other").get_attribute("value")
    page.get_by_label("Project").select_option(other)
    expect(page.locator("#view")).to_contain_text("second shop")
    (tab := page.context.new_page()).goto(page.url)
    expect(tab.locator("#view")).to_contain_text("second shop")
    page.go_back()
    expect(page.locator("#view")).to_contain_text("first shop")
    follow(page, "Global", ".tabs")
    expect(page.locator(".row .text")).to_have_text(["I like tea"])

    page.route("**/api/**", lambda route: route.abort())
    page.get_by_label("Project").select_option(other)
    expect(page.locator("#view")).to_contain_text("does not answer")
    expect(page.get_by_label("Project")).to_have_value(other)


def test_code_and_commits_open_from_a_query_that_is_entered_at_once(api, memory, repo, visit):
    message = "Shorten the walrus allowance\n\nThe card network no longer accepts late walrus claims."
    commit(repo, {"pay.py": "x = 1\n" * 200 + "\n\ndef refund_window():\n    return 30\n"}, message)
    memory.learn(), memory.consolidate(), memory.memorize("An earlier row")
    page = visit(api)
    page.get_by_role("searchbox").fill("refund_window"), page.keyboard.press("Enter")
    expect(page.locator("#panel [data-line='203']")).to_have_text("def refund_window():")
    expect(page.locator("#view")).not_to_contain_text(re.compile(r"file_\w+"))
    page.get_by_role("searchbox").fill("late walrus claims"), page.keyboard.press("Enter")
    expect(page.locator("#panel")).to_contain_text(re.compile("card network.*pay.py"))
    write(repo, {".env": "KEY=1"})
    for path in (".env", "../shop/pay.py"):
        page.goto(f"{api.url}/#/memories?open={path}&line=1")
        expect(page.locator("#panel")).to_contain_text("not among those that were learned")


def test_editing_in_review_does_what_the_commands_do(api, memory, repo, visit):
    commit(repo, {"pay.py": WINDOW})
    memory.memorize("The refund window is 30 days", refs=["pay.py::window"])
    commit(repo, {"pay.py": WINDOW.replace("30", "14")})
    old = memory.memorize("Install with npm").id

    def curated(ws):
        note = draft.draft(ws, "The team has taken to another package manager", source="capture")
        inbox.admit(ws, replace(note, confirmed=False, description="Said twice", extra={PROPOSED: [old]}))

    memory.run(curated)
    page = visit(api, "Review")
    for shown, text in (("return 14", "The refund window is 14 days"), ("Said twice.*with npm", "Use pnpm")):
        expect(page.locator(".case")).to_contain_text(re.compile(shown))
        follow(page, "Edit", ".case")
        page.get_by_label("Text").fill(text)
        click(page, "Save")
        expect(page.locator("#panel .edit")).to_be_visible()
    expect(page.locator("#panel .links")).to_contain_text("install-with-npm")
    assert (memory.reflect(stale=True).total, memory.review().pending, memory.reflect().inbox) == (0, [], [])
    assert memory.show(old).archived_for == "superseded"


def test_a_curator_s_title_and_proposal_are_reviewed(started, api, memory, repo, visit, monkeypatch):
    old = memory.memorize("The export job is fast").id
    with curating(monkeypatch) as curator:
        curator.answer = answer(finding(supersedes=[old]))
        agent = Claude(repo)
        agent.say("Why is the export job slow?"), agent.reply("An index is missing."), agent.end()
        assert memory.capture().curated == 1

    page = visit(api, "Review")
    follow(page, "Unconfirmed", "#view")
    for shown in (FACT, "It took a day to find.", "Would replace The export job is fast"):
        expect(page.locator(".case")).to_contain_text(shown)
    follow(page, "Where it was said", ".case")
    expect(page.locator("#panel h2").first).to_have_text("Slow export")
    expect(page.locator("#panel")).to_contain_text("Found the missing index.")
    click(page, "Approve")
    expect(page.locator(".case")).to_have_count(0)
    assert memory.show(old).archived_for == "superseded"
    follow(page, "Timeline", "nav")
    expect(page.locator("#view .row")).to_contain_text("Slow export")


def test_the_preview_of_consolidate_is_the_run(api, memory, repo, visit):
    commit(repo, {"pay.py": WINDOW})
    memory.learn()
    memory.memorize("The upload limit is 10 MB"), memory.memorize("The upload limit is 25 MB")
    cues, page = len(memory.reflect().inbox), visit(api, "Consolidate")
    expect(page.locator(".step", has_text="Cues").locator("li")).to_have_count(cues)
    expect(page.locator(".step").last).to_contain_text("limit is 25 MB replaces The upload limit is 10 MB")
    click(page, "Run now")
    expect(page.locator(".toast")).to_contain_text(f"{cues} dropped")


def test_a_double_click_is_one_action_that_can_be_undone(api, memory, visit, captured):
    memory.memorize("Deploys go out on Tuesdays", name="deploys")
    captured(memory, "Always run the linter"), captured(memory, "Never squash a merge")
    page = visit(api)
    open_row(page, "Tuesdays")
    twice(page, "Forget")
    assert memory.show("deploys").status == "archived"
    click(page, "Undo")
    expect(page.locator("#panel .edit")).to_be_visible()
    follow(page, "Review", "nav")
    expect(page.locator(".case")).to_have_count(2)
    twice(page, "Approve")
    assert len(memory.review().pending) == 1
    click(page, "Undo")
    expect(page.locator(".case")).to_have_count(2)


def test_notes_that_are_jotted_quickly_lose_no_key(api, memory, visit):
    page = visit(api, "Inbox")
    page.get_by_label("Note").focus()
    page.keyboard.type("The build is flaky\nThe cache is cold\nA third thought", delay=15)
    expect(page.locator("a.slot")).to_have_count(2)
    assert {note.text for note in memory.reflect().inbox} == {"The build is flaky", "The cache is cold"}
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("A third thought")


def test_an_input_method_is_left_to_finish(api, memory, visit):
    memory.memorize("部署在星期二进行")
    page = visit(api)
    session = page.context.new_cdp_session(page)
    page.get_by_role("searchbox").focus()
    session.send("Input.imeSetComposition", {"text": "bu shu", "selectionStart": 6, "selectionEnd": 6})
    page.get_by_role("searchbox").dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    page.wait_for_timeout(300)
    assert "q=" not in page.url and "open=" not in page.url
    session.send("Input.insertText", {"text": "部署"})
    expect(page.locator("#view h1")).to_have_text("Search")
    expect(page.locator(".row")).to_contain_text("星期二")


def test_a_conversation_is_under_each_of_its_days_and_shows_its_true_state(api, memory, tmp_path, visit):
    said = (
        {"session": "s", "speaker": "user", "text": f"day {n}", "time": f"2026-03-0{n}T12:00"} for n in (1, 4)
    )
    load(memory, tmp_path, said, "turns")
    page = visit(api, "Timeline")
    expect(page.locator(".day")).to_contain_text(["4 March", "1 March"])
    open_row(page, "2 turns")
    expect(page.locator(".turn .facts")).to_contain_text(["1 Mar 2026", "4 Mar 2026"])
    for name in ("Forget", "Restore", "Forget"):
        page.get_by_role("button", name=name).press("Enter")
    expect(page.locator("#panel")).to_contain_text("forgotten")


def test_long_lists_keep_their_place(api, memory, tmp_path, visit):
    rows = [
        {"text": f"Widget {n:x}z", "created_at": f"2026-01-01T{n // 60:02}:{n % 60:02}"} for n in range(130)
    ]
    load(memory, tmp_path, rows)
    memory.forget(memory.reflect().memories[0].id)
    page = visit(api)
    for count in (100, 129):
        click(page, "Show more")
        expect(page.locator(".row")).to_have_count(count)
    edit(page, "Widget 8z", "Widget eight")
    click(page, "Save")
    expect(page.locator(".row", has_text="Widget eight")).to_be_in_viewport()
    click(page, "Forget")
    expect(page.locator(".row")).to_have_count(128)
    follow(page, "Archive", ".tabs")
    expect(page.locator(".row .text")).to_have_text(["Widget eight", "Widget 81z"])
    follow(page, "Map", "nav")
    topic = page.locator(".topic").first
    topic.click()
    size = int(topic.locator(".count").inner_text())
    assert size > 30
    expect(page.locator(".members .row")).to_have_count(size)


def test_a_long_queue_keeps_its_length(api, memory, visit, captured):
    for number in range(55):
        captured(memory, f"Always mind {chr(0x4E00 + number) * 3}")
    page = visit(api, "Review")
    click(page, "Show more")
    expect(page.locator(".case")).to_have_count(55)
    page.get_by_role("button", name="Discard").last.click()
    expect(page.locator(".case")).to_have_count(54)


def test_on_a_phone_all_is_reachable_and_the_map_pinches(api, memory, visit):
    memory.memorize("Deploys go out on Tuesdays")
    page = visit(api)
    page.set_viewport_size({"width": 390, "height": 800})
    for link in page.locator("nav a, .tabs a").all():
        expect(link).to_be_in_viewport(ratio=1)
    follow(page, "Map", "nav")
    expect(page.locator("canvas")).to_have_css("touch-action", "pan-y")
    session = page.context.new_cdp_session(page)
    for type, spread in (("touchStart", 20), ("touchMove", 60), ("touchMove", 100)):
        fingers = [{"x": 195 + side * spread, "y": 500} for side in (-1, 1)]
        session.send("Input.dispatchTouchEvent", {"type": type, "touchPoints": fingers})
    expect(page.locator("canvas")).to_have_attribute("data-zoom", "5.0")


def test_fences_are_code_and_errors_speak_of_the_page(api, memory, visit):
    memory.memorize("Run it so:\n```sh\nmake test\n```\nand wait")
    page = visit(api)
    edit(page, "Run it", " ")
    expect(page.locator(".row pre")).to_have_text("make test")
    click(page, "Save")
    expect(page.locator(".toast.error")).to_have_text("Write the memory first.")


def test_what_an_agent_was_told_stands_beside_its_prompts(api, memory, repo, visit):
    agent = Claude(repo)
    agent.start()
    memory.memorize("Kafka topics are named in the singular", name="kafka")
    assert "singular" in agent.say("How are Kafka topics named?")
    agent.reply("In the singular.")
    memory.capture()
    page = visit(api, "Timeline")
    open_row(page, "Kafka")
    told = page.locator(".injected", has_text="With this prompt")
    expect(told).to_contain_text(re.compile(r"1 entry in \d+ bytes.*singular.*fits the prompt"))
    told.get_by_role("button", name="Pin").click()
    expect(page.locator(".toast")).to_contain_text("Pinned")
    assert memory.show("kafka").pinned


def test_start_up_shows_what_is_told_and_what_does_not_fit(api, memory, tmp_path, visit):
    load(memory, tmp_path, ({"text": chr(0x4E00 + n) * 100, "type": "feedback"} for n in range(30)))
    told, page = memory.context(), visit(api, "Start-up")
    expect(page.locator(".case")).to_have_count(len(told.ids))
    follow(page, "Left out", ".tabs")
    expect(page.locator(".case")).to_have_count(told.left_out)
    page.get_by_role("button", name="Pin").first.click()
    expect(page.locator(".case")).to_have_count(told.left_out - 1)


def test_memories_are_shared_and_sources_dropped(api, memory, repo, visit):
    write(repo, {"AGENTS.md": "- Never force-push to main\n"})
    memory.import_(repo / "AGENTS.md", follow=True)
    page = visit(api)
    expect(page.locator(".row")).to_contain_text("from AGENTS.md")
    click(page, "New memory")
    page.get_by_label("Text").fill("Deploys go out on Tuesdays")
    page.get_by_label("Level").select_option("shared")
    click(page, "Save")
    expect(page.locator("#panel .facts")).to_contain_text("shared")
    assert len(list(repo.glob(".mnemo/*.md"))) == 1
    click(page, "Unshare")
    expect(page.get_by_role("button", name="Share", exact=True)).to_be_visible()
    follow(page, "Sources", "nav")
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, "Drop")
    expect(page.locator(".empty")).to_contain_text("No sources")
    assert [it.text for it in memory.reflect().memories] == ["Deploys go out on Tuesdays"]


@pytest.mark.usefixtures("on_postgres", "no_model")
def test_a_team_token_for_other_projects_finds_them_and_writes_as_its_user(serve, home, tmp_path, visit):
    blog, wiki = (Mnemo(home=home, project=make_repo(tmp_path / name)) for name in ("blog", "wiki"))
    blog.memorize("Posts are in Markdown"), wiki.memorize("Pages are locked")
    page = visit(serve().using(blog.create_token("ben", projects=["blog", "wiki"]).token))
    expect(page.locator("#project option")).to_have_text(["blog", "wiki"])
    page.get_by_label("Project").select_option(label="wiki")
    edit(page, "locked", "Pages are open")
    click(page, "Save")
    expect(page.locator("#panel .history")).to_contain_text("Edited by ben")
