"""The web view in headless Chromium. Every test fails on a script error, or a request that leaves the server."""

import json
import re

from mnemo import Mnemo
from tests.helpers import commit, make_repo
from tests.web.pages import click, expect


def test_the_link_signs_in_and_leaves_the_address(api, visit):
    page = visit(api)
    assert api.token not in page.url
    page.reload()
    click(page, "Sign out")
    for token, shown in (("wrong", "no longer works"), (api.token, "No memories yet")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shown)).to_be_visible()


def test_every_empty_view_says_what_to_do(api, visit):
    page = visit(api)
    for key, advice in enumerate(
        [
            "mnemo memorize",
            "Nothing is on your mind",
            "Nothing to map",
            "mnemo install",
            "Nothing is stale",
            "Nothing to do",
            "Nothing to tell yet",
            "No sources yet",
        ],
        1,
    ):
        page.keyboard.press(str(key))
        expect(page.locator("#view")).to_contain_text(advice)


def test_search_open_edit_forget_and_restore_by_keyboard(serve, memory, visit):
    memory.memorize("Deploys go out on Tuesdays", name="deploys"), memory.memorize("Tabs, not spaces")
    page = visit(serve())
    page.keyboard.press("/")
    page.keyboard.type("which day do we release")
    expect(page).to_have_url(re.compile("release$"))
    expect(page.locator("#view:not([aria-busy]) .row").first).to_contain_text(
        re.compile(r"Tuesdays.*meaning \d+%")
    )
    page.keyboard.press("ArrowDown"), page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="Strength 50% now")).to_be_visible()
    page.keyboard.press("e"), page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("Deploys go out on Mondays")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#panel details")).to_contain_text("Tuesdays")
    assert (memory.show("deploys").text, memory.show("deploys").access_count) == (
        "Deploys go out on Mondays",
        0,
    )
    page.get_by_role("button", name="Forget").press("Enter")
    expect(page.locator("#panel")).to_contain_text("forgotten")
    assert memory.show("deploys").status == "archived"
    page.get_by_role("button", name="Restore").press("Enter")
    expect(page.locator("#panel .curve")).to_be_visible()
    expect(page.locator("#view [aria-current]")).to_contain_text("Mondays")
    page.keyboard.press("Escape")
    expect(page.locator("#view .row").first).to_be_focused()


def test_a_refused_memory_stays_in_its_form(api, memory, visit):
    page = visit(api)
    page.keyboard.press("n")
    expect(page.get_by_label("Text")).to_be_focused()
    page.keyboard.type("Staging resets on Sundays")
    page.get_by_label("Tags").fill("x" * 300)
    click(page, "Save")
    expect(page.locator(".toast.error")).to_contain_text("too long")
    page.get_by_label("Tags").fill("ops, staging")
    click(page, "Save")
    expect(page.locator("#view .row")).to_contain_text("Sundays")
    assert memory.reflect().memories[0].tags == ["ops", "staging"]


def test_stored_text_is_only_ever_text(api, memory, repo, visit, captured):
    markup = '<img src="/x" onerror="document.title=1"><b>bold</b> `<i>code</i>`'
    commit(repo, {"page.html": markup})
    memory.memorize(markup, name=markup, tags=[markup], refs=["page.html"])
    commit(repo, {"page.html": f"{markup}<b>more</b>"})
    captured(memory, f"Noted {markup}"), memory.report(markup, markup, title=markup, branch=markup)
    page = visit(api)
    for view in ("memories", "inbox", "timeline", "review", "search?q=bold&weak=1", "consolidate"):
        page.goto(f"{api.url}/#/{view}")
        expect(page.locator("#view h1")).to_have_text(re.compile(view[:6], re.IGNORECASE))
        page.locator("#view a[data-open]").first.click()
        expect(page.locator("#panel:not([aria-busy])")).to_contain_text("<b>bold</b>")
        assert page.locator(":is(#view, #panel) :is(img, b, code > i)").count() == 0
    assert page.title() == "shop · mnemo"


def test_the_inbox_has_seven_slots_and_consolidate_empties_it(api, memory, visit):
    memory.note("A faint hunch", attention=0.2)
    page = visit(api, "Inbox")
    page.get_by_label("Note").fill("The build is flaky")
    page.keyboard.press("Enter")
    expect(page.locator(".slot")).to_contain_text(["flaky", "20%", *["Free"] * 5])
    page.get_by_role("link", name="Consolidate").click()
    expect(page.locator(".step")).to_contain_text("A faint hunch")
    assert len(memory.reflect().inbox) == 2
    click(page, "Run now")
    expect(page.locator(".toast")).to_contain_text("2 promoted")
    assert memory.reflect().total == 2


def test_the_three_queues_are_worked_off(serve, memory, repo, visit, captured):
    commit(repo, {"refunds.py": "def window():\n    return 30\n"})
    memory.memorize("Refunds are accepted for a month", refs=["refunds.py::window"])
    memory.memorize("The API rate limit is 100 requests a minute.", name="old", at="2026-01-01")
    memory.memorize("The API rate limit is 500 requests a minute.")
    memory.consolidate(), captured(memory, "Always run the linter")
    commit(repo, {"refunds.py": "def window():\n    return 31\n"})
    page = visit(serve(), "Review")
    expect(page.locator("[data-change=added]")).to_contain_text("return 31")
    click(page, "Still true")
    page.get_by_role("button", name="Keep this one").last.press("Enter")
    page.get_by_role("button", name="Approve").press("Enter")
    expect(page.locator(".empty")).to_be_visible()
    assert (memory.reflect(stale=True).total, memory.review().pending) == (0, [])
    assert memory.show("old").archived_for == "superseded"


def test_the_timeline_leads_to_what_was_said(api, memory, visit, tmp_path):
    turns = (
        {
            "session": f"day {n // 150}",
            "id": str(n),
            "speaker": "user",
            "text": f"said{n}",
            "time": f"2026-03-0{n // 150 + 1}T12:00",
        }
        for n in range(160)
    )
    (tmp_path / "turns.jsonl").write_text("\n".join(map(json.dumps, turns)))
    memory.import_(tmp_path / "turns.jsonl", format="turns")
    page = visit(api, "Timeline")
    expect(page.locator(".moment")).to_contain_text(["10 turns", "150 turns"])
    expect(page.locator(".day")).to_have_count(2)
    page.get_by_role("searchbox").fill("said140")
    page.locator("#view .row", has_text="said140").click()
    expect(page.locator(".cited")).to_contain_text("said140")
    expect(page.locator(".cited")).to_be_in_viewport()


def test_the_map_opens_a_memory_by_its_dot_or_its_topic(api, memory, visit):
    memory.memorize("Deploys go out on Tuesdays", name="deploys")
    page = visit(api, "Map")
    page.locator("canvas").hover()
    expect(page.locator(".tip")).to_contain_text("Tuesdays")
    page.locator("canvas").click()
    expect(page.locator("#panel h2")).to_have_text("deploys")
    page.locator(".topic").press("Enter")
    expect(page.locator(".members .row")).to_contain_text("Tuesdays")


def test_long_lists_come_in_pages_and_projects_switch(api, home, visit, tmp_path):
    (tmp_path / "facts.jsonl").write_text("\n".join(json.dumps({"text": f"fact {n}"}) for n in range(60)))
    Mnemo(home=home, project=make_repo(tmp_path / "blog")).import_(tmp_path / "facts.jsonl")
    page = visit(api)
    page.get_by_label("Project").select_option(label="blog")
    expect(page.locator(".row")).to_have_count(50)
    click(page, "Show more")
    expect(page.locator(".row")).to_have_count(60)
    assert len(set(page.locator(".row .text").all_inner_texts())) == 60


def test_the_theme_follows_the_system_until_it_is_chosen(api, visit):
    page = visit(api)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 18, 23)")
    click(page, "Light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 249)")


def test_a_read_only_token_is_offered_no_changes(on_postgres, no_model, serve, memory, visit):
    memory.memorize("Deploys go out on Tuesdays", refs=["README.md"])
    page = visit(serve().using(memory.create_token("ana", read_only=True).token))
    page.locator(".row").click()
    expect(page.locator("#panel")).to_contain_text("unchecked")
    expect(page.get_by_role("button", name=re.compile("Edit|Pin|Forget|New memory"))).to_have_count(0)


def test_a_memory_can_be_pinned_and_tied_to_paths_and_commands(serve, memory, visit, no_model):
    memory.memorize("Migrations must be reversible", name="migrations")
    page = visit(serve())
    page.locator("#view:not([aria-busy]) .row", has_text="reversible").click()
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Pinned").select_option("yes")
    page.get_by_label("For paths").fill("*.{sql,ddl}; db/")
    page.get_by_label("For commands").fill("alembic revision")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#panel .facts")).to_contain_text("for alembic revision")
    shown = memory.show("migrations")
    assert (shown.pinned, shown.for_paths) == (True, ["*.{sql,ddl}", "db/"])
    page.get_by_role("searchbox").fill("reversible migrations")
    expect(page.locator("#view h1")).to_have_text("Search")
    expect(page.locator("#view .row")).to_contain_text(re.compile("pinned.*for db/.*for alembic revision"))
