import gzip
import json
import tarfile

import pytest

from mnemo import Mnemo
from mnemo.errors import InvalidInput, NewerFormat, UsageError
from mnemo.exchange.contents import contents_of
from mnemo.exchange.sources import tarball
from tests.exchange.records import TOKEN, active, conversations, lines, stored, turn
from tests.helpers import make_repo, snapshot, write

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture
def lived_in(memory, home, tmp_path):
    memory.config.set("recall.budget", 900)
    old = memory.memorize("Deploys go out on Mondays", name="old", tags=["ops"], at="2026-01-05")
    memory.memorize(
        "Deploys go out on Tuesdays", name="day", tags=["ops"], supersedes=old.id, refs="README.md"
    )
    memory.revise("day", append="---\n  yes: 'no'\n")
    memory.memorize("Prefers tabs", level="global")
    memory.forget(memory.memorize("A regretted thought").id, purge=True)
    memory.import_(lines(tmp_path / "t.jsonl", turn(1, "hello"), turn(2, "> there\n")), format="turns")
    memory.report("monday", "We said hello.", title="Greetings")
    memory.consolidate()
    memory.note("Look into retries")
    memory.remember("deploys")
    write(home, {"global/mine.md": f"---\nMood: [calm, 3]\n---\nWritten by hand with {TOKEN}"})
    Mnemo(home, make_repo(tmp_path / "blog")).memorize("Uses Hugo")
    return memory


def everything(memory):
    ws = memory.workspace()
    stores = {
        scope: contents_of(ws, ws.store(scope))
        for scope in ["global", *(it.id for it in ws.backend.projects())]
    }
    for it in stores.values():
        it.memories.sort(key=lambda memory: memory.id)
        it.journal = [change for change in it.journal if change.action not in ("import", "episode")]
    return ws.backend.projects(), ws.config, stores


def test_an_archive_restores_everything(lived_in, repo, tmp_path):
    reply = lived_in.export(tmp_path / "backup.tar.gz")
    assert (reply.format, reply.exported) == ("archive", 7)
    assert TOKEN.encode() not in gzip.decompress((tmp_path / "backup.tar.gz").read_bytes())
    assert (tmp_path / "backup.tar.gz").stat().st_mode & 0o777 == 0o600
    with Mnemo(tmp_path / "new", repo) as new:
        assert new.import_(reply.path, dry_run=True).imported == 7
        assert snapshot(new.home) == {}
        restored = new.import_(reply.path)
        assert (restored.imported, restored.skipped, new.warnings) == (7, [], [])
        assert everything(new) == everything(lived_in)
        assert new.import_(reply.path).imported == 0
        assert everything(new) == everything(lived_in)


def test_an_old_archive_undoes_nothing(lived_in, tmp_path):
    path = lived_in.export(tmp_path / "backup").path
    lived_in.revise("day", "Deploys go out daily")
    lived_in.forget("prefers-tabs", purge=True)
    before = stored(lived_in)
    assert lived_in.import_(path).imported == 0
    assert stored(lived_in) == before


def test_an_archive_finds_the_project_at_another_path(lived_in, machine, tmp_path):
    other = machine("other")
    other.memorize("Prefers tabs", level="global")
    other.memorize("Only here")
    other.import_(lived_in.export(tmp_path / "backup.tgz").path)
    assert active(other) == sorted([*active(lived_in), "Only here"])


def test_an_archive_cannot_choose_where_data_goes(memory, machine, tmp_path):
    memory.config.set("inbox.capacity", 3)
    memory.config.set("embedding.url", "http://elsewhere.invalid")
    other = machine("other")
    other.import_(memory.export(tmp_path / "backup.tgz").path)
    assert "mnemo.toml.imported" in other.warnings[0]
    assert (other.config.get("inbox.capacity").value, other.config.get("embedding.url").value) == (3, "")


def test_json_lines_round_trip(lived_in, machine, tmp_path):
    other = machine("other")
    assert other.import_(lived_in.export(tmp_path / "m.jsonl", archived=True).path).skipped == []
    assert stored(other) == stored(lived_in)
    other.import_(lived_in.export(tmp_path / "t.jsonl", format="turns").path, format="turns")
    assert conversations(other)["monday"].turns == conversations(lived_in)["monday"].turns


def test_the_flags(lived_in, cli, tmp_path):
    def names(*flags):
        count = cli("export", tmp_path / "out", *flags)["exported"]
        records = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
        assert count == len(records)
        return sorted(it.get("name", "turn") for it in records)

    assert names("--tag", "ops", "--branch", "main", "--since", "2026-02-01") == ["day"]
    assert names("--archived", "--until", "2026-02-01") == ["old"]
    assert names("--level", "global", "--type", "user") == ["mine", "prefers-tabs"]
    assert names("--format", "turns") == ["turn", "turn"]


def test_what_export_refuses(memory, home, tmp_path):
    with pytest.raises(UsageError, match="whole home"):
        memory.export(tmp_path / "a.tar.gz", tags="ops")
    for target in (tmp_path, home / "global" / "a.md"):
        with pytest.raises(InvalidInput):
            memory.export(target)


def manifest(version=1, projects=()):
    return "mnemo-archive.json", json.dumps({"version": version, "projects": projects}).encode()


def test_no_name_in_an_archive_reaches_the_disk(memory, tmp_path):
    names = [
        "../escaped",
        f"{tmp_path}/escaped",
        "files/../escaped",
        "files/queue/jobs/../../../escaped.json",
    ]
    state = ("stores/global/states-1.jsonl", b'{"name": "../../../escaped", "value": {}}')
    write(tmp_path, {"a.tgz": tarball.packed([manifest(), state, *((name, b"x") for name in names)])})
    assert len(memory.import_(tmp_path / "a.tgz").skipped) == 5
    write(
        tmp_path,
        {"a.tgz": tarball.packed([manifest(1, [{"id": "../../escaped", "name": "", "aliases": []}])])},
    )
    with pytest.raises(InvalidInput):
        memory.import_(tmp_path / "a.tgz")
    assert list(tmp_path.rglob("escaped*")) == []


def test_a_damaged_newer_or_oversized_archive_changes_nothing(lived_in, machine, tmp_path):
    lived_in.export(tmp_path / "good.tgz")
    good, other = (tmp_path / "good.tgz").read_bytes(), machine("other")
    huge = tarfile.TarInfo("mnemo-archive.json")
    huge.size = 1 << 40
    flipped = [good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :] for at in range(40, len(good) - 30, 97)]
    for content in (
        good[:-5],
        good[:200],
        gzip.compress(huge.tobuf()),
        tarball.packed([manifest(2)]),
        *flipped,
    ):
        write(tmp_path, {"bad.tgz": content})
        with pytest.raises((InvalidInput, NewerFormat)):
            other.import_(tmp_path / "bad.tgz")
    assert snapshot(other.home) == {}


def test_projects_are_listed_renamed_and_merged(lived_in, cli, tmp_path):
    listed = {
        it["name"]: (it["memories"], it["episodes"], it["current"]) for it in cli("projects")["projects"]
    }
    assert listed == {"blog": (1, 0, False), "shop": (2, 1, True)}
    assert cli("projects", "rename", "blog", "site")["name"] == "site"
    before = stored(lived_in)
    assert cli.error("projects", "merge", "shop", ".")["code"] == "usage"
    assert cli("projects", "merge", ".", "site")["moved"] == 4
    assert [it["name"] for it in cli("projects", "list")["projects"]] == ["site"]
    after = stored(lived_in)
    assert after == stored(Mnemo(lived_in.home, tmp_path / "blog"))
    assert before.items() <= after.items()
    assert "Uses Hugo" in active(lived_in)
    assert list(conversations(lived_in)) == ["monday"]
    store = lived_in.workspace().stores("project")[0]
    assert len(store.versions(store.named("day")[0].id)) == len(store.deletions()) == 1


def test_a_restore_embeds_each_project_by_its_own_settings(lived_in, repo, tmp_path, monkeypatch):
    lived_in.config.set("embedding.provider", "none", project=True)
    path = lived_in.export(tmp_path / "backup.tgz").path
    monkeypatch.delenv("MNEMO_EMBEDDING_PROVIDER")
    with Mnemo(tmp_path / "new", tmp_path / "blog") as new:
        new.import_(path)
        ws = new.workspace()
        sizes = {it.name: ws.store(it.id).index("memories").size() for it in ws.backend.projects()}
    assert (sizes["blog"].pending, sizes["shop"].pending) == (0, sizes["shop"].passages)
