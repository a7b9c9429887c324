import pytest

from mnemo.errors import Ambiguous, InvalidInput, NotFound, UsageError

pytestmark = pytest.mark.usefixtures("backend")

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"


def texts(reply):
    return [result.text for result in reply.results]


def test_a_memory_is_found_by_meaning(memory):
    saved = memory.memorize("Deploys go out on Tuesdays", type="project")
    memory.memorize("The logo is dark green")
    found = memory.remember("when do we ship", budget=0, kinds=["memory"], min_score=0, reinforce=False)
    assert found.results[0].id == saved.id
    shown = memory.show(saved.id)
    assert (shown.branch, shown.source, shown.access_count, shown.level) == ("main", "memorize", 0, "project")


def test_lookalike_names_never_collide(memory, no_model):
    opening = "The billing service talks to the ledger through"
    saved = [memory.memorize(f"{opening} {end}") for end in ("gRPC", "a queue")]
    saved += [memory.memorize(f"关于{name}", name=name) for name in ("部署", "测试", "C++ tips", "C# tips")]
    assert len({one.name for one in saved}) == len(memory.reflect().memories) == 6
    assert memory.show("C# tips").text == "关于C# tips"


def test_a_near_neighbour_is_kept_and_reported(memory):
    first = memory.memorize("rate limit is 100")
    second = memory.memorize("rate limit is 500")
    assert second.created
    assert [other.id for other in second.similar] == [first.id]


def test_a_duplicate_strengthens_and_takes_new_tags_and_refs(memory, no_model):
    first = memory.memorize("Use  tabs\nin Makefiles", tags=["make"])
    again = memory.memorize("Use tabs in Makefiles", tags=["style"], refs=["README.md"])
    assert (again.id, again.created) == (first.id, False)
    shown = memory.show(first.id)
    assert shown.text == "Use  tabs\nin Makefiles"
    assert shown.tags == ["make", "style"]
    assert [ref.path for ref in shown.refs] == ["README.md"]
    assert shown.strength > 0.5
    assert memory.memorize("Use tabs in Makefiles", level="global").created


def test_superseded_text_can_be_memorized_again(memory):
    old = memory.memorize("Logs are kept for 30 days")
    new = memory.memorize("We moved to the archive tier", supersedes=old.name)
    assert old.id not in [r.id for r in memory.remember("how long are logs kept", min_score=0).results]
    assert (memory.show(old.id).superseded_by, memory.show(new.id).supersedes) == (new.id, [old.id])
    back = memory.memorize("Logs are kept for 30 days")
    assert back.created
    assert new.id in [other.id for other in back.similar]
    assert "Logs are kept for 30 days" in texts(memory.remember("how long are logs kept"))


def test_a_correction_may_take_the_name_and_strength_of_what_it_supersedes(memory, no_model):
    old = memory.memorize("Port 80", name="port")
    memory.remember("port")
    memory.consolidate()
    new = memory.memorize("Port 443", name="port", supersedes="port")
    assert (new.name, memory.show("port").id) == ("port", new.id)
    assert memory.show(new.id).strength == memory.show(old.id).strength > 0.5


def test_a_project_memory_can_supersede_a_global_one(memory, no_model):
    old = memory.memorize("Use npm", level="global")
    memory.memorize("Use pnpm", supersedes=old.id)
    assert [m.text for m in memory.reflect(all=True).memories] == ["Use pnpm"]


def test_one_memory_is_found_by_a_word_without_a_model(memory, no_model):
    memory.memorize("The staging cluster lives in Frankfurt")
    assert texts(memory.remember("Frankfurt")) == ["The staging cluster lives in Frankfurt"]


def test_identifiers_find_themselves_and_no_cue_is_a_syntax_error(memory):
    names = ["load_user_cfg", "ADR-0042", "3.12.1", "src/db.py", "@acme/ui", "don't"]
    saved = {name: memory.memorize(f"Remember {name} here").id for name in names}
    for name, id in saved.items():
        assert memory.remember(name).results[0].id == id
    for cue in ('"', "*", "N+1 AND (", "a\\'b:* & !|"):
        assert isinstance(memory.remember(cue).results, list)


def test_chinese_is_found_by_its_words(memory):
    saved = memory.memorize("数据库连接池上限是二十")
    assert [memory.remember(cue).results[0].id for cue in ("连接池", "上限")] == [saved.id] * 2


def test_secrets_are_redacted_and_the_reply_says_so(memory, no_model):
    kept = "commit 3f786850e387550fdab836ed7e6dc881de23001b, run 123e4567-e89b-12d3-a456-426614174000"
    saved = memory.memorize(f"Token {TOKEN}; {kept}", tags=[TOKEN])
    assert "redacted" in memory.warnings[0]
    shown = memory.show(saved.id)
    assert TOKEN[4:].lower() not in repr(shown).lower()
    assert kept in shown.text


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"text": " \n"}, InvalidInput),
        ({"text": "é" * 600_000}, InvalidInput),
        ({"text": "a\0b"}, InvalidInput),
        ({"text": "a\udcffb"}, InvalidInput),
        ({"text": "x", "type": "opinion"}, UsageError),
        ({"text": "x", "type": "project", "level": "global"}, UsageError),
        ({"text": "x", "at": "03/04/2026"}, UsageError),
        ({"text": "x", "name": "n" * 201}, InvalidInput),
        ({"text": "x", "supersedes": "nothing"}, NotFound),
        ({"text": "x", "refs": "nothing"}, NotFound),
    ],
)
def test_bad_input_writes_nothing(memory, no_model, arguments, error):
    with pytest.raises(error):
        memory.memorize(**arguments)
    assert memory.reflect(all=True).total == 0


def test_revise_keeps_earlier_versions_and_a_journal(memory, no_model):
    saved = memory.memorize("Use port 80", tags=["net"])
    memory.revise(saved.name, "Use socket 443")
    memory.revise(saved.id, append="Except locally.", type="reference", tags=["web"])
    shown = memory.show(saved.id, history=True)
    assert (shown.text, shown.type, shown.tags) == ("Use socket 443\n\nExcept locally.", "reference", ["web"])
    assert [version.text for version in shown.versions] == ["Use port 80", "Use socket 443"]
    assert [event.action for event in shown.journal] == ["memorize", "revise", "revise"]
    assert texts(memory.remember("locally")) == [shown.text]


def test_reflect_filters_and_pages(memory, no_model):
    memory.memorize("one", type="feedback", tags=["A", "b"], at="2026-01-10")
    memory.memorize("two", tags=["a"], at="2026-02-10T18:00:00Z")
    memory.memorize("three", at="March 10, 2026")
    memory.memorize("four", level="global", at="2026-04-10")

    def listed(**options):
        return [record.text for record in memory.reflect(**options).memories]

    assert listed() == ["three", "two", "one"]
    assert listed(all=True) == ["four", "three", "two", "one"]
    assert listed(level="global") == ["four"]
    assert listed(types="feedback") == listed(tags=["a", "B"]) == ["one"]
    assert listed(since="2026-02-01", until="2026-02-10") == listed(limit=1, offset=1) == ["two"]
    assert listed(branch="other") == []


def test_forgetting_leaves_exactly_the_rest(memory):
    saved = [memory.memorize(f"Service number {n} listens on port {8000 + n}") for n in range(12)]
    memory.consolidate()
    for one in saved[:9]:
        memory.forget(one.id)
    assert {r.id for r in memory.remember("service port", min_score=0).results} == {s.id for s in saved[9:]}
    for one in saved[9:]:
        memory.forget(one.id)
    assert memory.remember("service port", min_score=0).results == []
    memory.restore(saved[0].name)
    assert [result.id for result in memory.remember("service port").results] == [saved[0].id]
    assert len(memory.reflect(archived=True).memories) == 11


def test_forget_takes_parts_of_names_and_refuses_ambiguity(memory, no_model):
    memory.memorize("one", name="api-keys")
    memory.memorize("two", name="public-api")
    with pytest.raises(Ambiguous, match=r"api-keys.*public-api|public-api.*api-keys"):
        memory.forget("api")
    with pytest.raises(NotFound):
        memory.forget("keys", purge=True)
    assert memory.reflect().total == 2
    assert memory.forget("keys").name == "api-keys"


def test_forgetting_twice_never_reaches_a_lookalike(memory, no_model):
    memory.memorize("one", name="deploy")
    memory.memorize("two", name="deploy-days")
    memory.forget("deploy")
    with pytest.raises(NotFound, match="already archived"):
        memory.forget("deploy")
    assert [record.name for record in memory.reflect().memories] == ["deploy-days"]


def test_purge_destroys_a_memory_with_its_versions(memory, no_model):
    saved = memory.memorize("The old vault phrase is walrus")
    memory.revise(saved.id, "The new vault phrase is narwhal")
    memory.forget(saved.id, purge=True)
    with pytest.raises(NotFound):
        memory.show(saved.id)
    assert memory.remember("narwhal", min_score=0).results == []
    assert memory.workspace().stores()[0].versions(saved.id) == []


def test_bulk_forget_previews_first_and_refuses_an_empty_filter(memory, no_model):
    for n in range(3):
        memory.memorize(f"fact {n}", tags=["old"] * (n < 2))
    with pytest.raises(UsageError):
        memory.forget_many(yes=True)
    preview = memory.forget_many(tags="old")
    assert (preview.matched, preview.forgotten, memory.reflect().total) == (2, 0, 3)
    assert memory.forget_many(tags="old", yes=True).forgotten == 2
    assert memory.forget_many(project="shop", yes=True).forgotten == 1
