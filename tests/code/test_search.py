import pytest

from mnemo.code import index as indexing
from mnemo.code import search
from mnemo.errors import UsageError
from tests.helpers import commit, write

FILES = {
    "src/retry.py": '''MAX_ATTEMPTS = 5
PAUSE = 0.1


def call_with_backoff(request):
    """Try a failed request again, waiting longer each time."""
    for attempt in range(MAX_ATTEMPTS):
        sleep(PAUSE * 2**attempt)
    raise Timeout(f"gave up on {request.url} after too many attempts")
''',
    "src/client.py": "def fetch_page(url):\n    return call_with_backoff(call_with_backoff(Request(url)))\n",
    "src/limits.py": "def attempts_left(url):\n    # Many attempts; never gave a timeout.\n    return attempts[url]\n",
    "web/login.ts": "/** Check a password against its stored hash. */\nexport function verify(user: User) {}\n",
    "tests/test_retry.py": "def test_backoff_waits_longer():\n    assert call_with_backoff(failed_request)\n",
    "docs/guide.md": "# Guide\n\n## Releasing\n\nTag the commit, then upload the wheel.\n",
}


@pytest.fixture
def learned(memory, repo):
    commit(repo, FILES)
    memory.learn(capacity=0)
    return memory


def best(memory, cue, **options):
    hit = memory.remember(cue, kinds=["code"], **options).results[0]
    return hit.path, hit.symbol


def test_words_symbols_and_reports_find_their_code(learned):
    backoff = ("src/retry.py", "call_with_backoff")
    trace = 'It hangs.\nTraceback:\n  File "/srv/app/src/client.py", line 2, in fetch_page\nKeyError: 1'
    assert best(learned, "how are failed requests retried") == backoff
    assert best(learned, "call_with_backoff") == backoff
    assert best(learned, "retry.call_with_backoff()") == backoff
    assert best(learned, "Timeout: gave up on https://x.test/a after too many attempts") == backoff
    assert best(learned, "MAX_ATTEMPTS") == ("src/retry.py", "MAX_ATTEMPTS")
    assert best(learned, trace) == ("src/client.py", "fetch_page")
    assert best(learned, "user authentication") == ("web/login.ts", "verify")
    assert best(learned, "how to upload the wheel") == ("docs/guide.md", "Releasing")


def test_tests_come_after_source_unless_asked_for(learned):
    assert best(learned, "backoff waits longer")[0] == "src/retry.py"
    assert best(learned, "tests for backoff")[0] == "tests/test_retry.py"


def test_an_unrelated_cue_finds_nothing(learned):
    for cue in ("a recipe for banana bread", "thanks, go ahead", '"', "*", "N+1 AND ("):
        assert learned.remember(cue).results == []


@pytest.mark.usefixtures("no_model")
class TestWithoutModel:
    def test_filters_apply_before_the_limit(self, cli, repo):
        strong = {f"core/m{n}.py": "def zebra():\n    return zebra\n" for n in range(150)}
        commit(
            repo, {**strong, **{f"web/w{n}.ts": f"// a zebra among {n} other animals\n" for n in range(4)}}
        )
        cli("learn")
        for *flags, cwd in (("--path", "web/**", "."), ("--language", "ts", "."), ("--path", ".", "web")):
            hits = cli("remember", "zebra", "--limit", 3, "--min-score", 0, *flags, cwd=repo / cwd)["results"]
            assert [hit["path"][:4] for hit in hits] == ["web/"] * 3

    def test_an_unknown_language_is_named(self, learned):
        with pytest.raises(UsageError, match="pyton"):
            learned.remember("retry", languages=["pyton"])

    def test_edits_show_without_learning_again(self, learned, repo):
        write(
            repo, {"src/retry.py": "\n\n" + FILES["src/retry.py"], "src/new/tax.py": "def add_vat(): pass\n"}
        )
        (repo / "web/login.ts").unlink()
        assert learned.remember("call_with_backoff").results[0].start_line == 7
        assert best(learned, "add_vat") == ("src/new/tax.py", "add_vat")
        assert learned.remember("verify password").results == []

    def test_hits_are_verified_even_where_the_checkout_is_not_swept(self, learned, repo, monkeypatch):
        monkeypatch.setattr(indexing, "suspects", lambda _ws, _index: [])
        write(repo, {"src/retry.py": FILES["src/retry.py"].replace("again", "anew")})
        assert "anew" in learned.remember("call_with_backoff").results[0].text

    def test_many_changes_are_left_to_the_background_with_a_warning(self, learned, repo, monkeypatch):
        started = []
        monkeypatch.setattr("mnemo.background.start", lambda _, *arguments: started.append(arguments))
        monkeypatch.setattr(search, "MAX_CAUGHT_UP", 1)
        write(repo, {"a.py": "x = 1", "b.py": "y = 1"})
        assert best(learned, "fetch_page")[0] == "src/client.py"
        assert "background" in learned.warnings[0]
        assert started == [("learn", "--refresh")]

    def test_a_checkout_too_large_to_sweep_is_swept_in_the_background(self, learned, monkeypatch):
        started = []
        monkeypatch.setattr("mnemo.background.start", lambda _, *arguments: started.append(arguments))
        monkeypatch.setattr(indexing, "ALWAYS_SWEPT", 1)
        monkeypatch.setattr(indexing, "NEVER_SWEPT", 1)
        for _ in range(2):
            assert best(learned, "fetch_page")[0] == "src/client.py"
        assert started == [("learn", "--refresh")]

    def test_hits_are_short_varied_and_show_the_matching_line(self, memory, repo):
        steps = [f"    step_{n} = prepare_the_next_stage({n})" for n in range(80)]
        steps[60] = "    raise Fault('the zebra escaped')"
        herd = "".join(f"def zebra_{n}():\n    return zebra\n" for n in range(9))
        commit(
            repo,
            {"long.py": "\n".join(["def run():", *steps]), "herd.py": herd, "one.py": "zebra_pen = zebra\n"},
        )
        memory.learn(capacity=0)
        hit = memory.remember("zebra escaped").results[0]
        assert (hit.start_line, hit.end_line, hit.excerpt) == (1, 81, True)
        assert "zebra escaped" in hit.text
        assert len(hit.text) <= 400
        assert hit.text in (repo / "long.py").read_text()
        assert len({hit.path for hit in memory.remember("zebra", limit=3, min_score=0).results}) > 1
