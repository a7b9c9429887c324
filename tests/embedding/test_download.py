"""The first download, from a local stand-in for the Hub."""

import hashlib
import shutil

import pytest

from mnemo.errors import ModelUnavailable
from tests.embedding.parts import embedder, serving, socks_proxy, tiny_model

COMMIT = "c" * 40


class Hub:
    def __init__(self, folder):
        tiny_model(folder)
        self.files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*.*")}
        self.files["tokenizer.json"] += b" " * 2_000_000
        self.up = True
        self.requests = 0

    def __call__(self, request):
        self.requests += 1
        if not self.up:
            return None
        if request.path.startswith("/api/models/"):
            siblings = [{"rfilename": name} for name in self.files]
            return 200, {}, {"id": "acme/tiny", "sha": COMMIT, "siblings": siblings}
        content = self.files[request.path.partition(f"/{COMMIT}/")[2]]
        return 200, {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}, content


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path / "published")
    with serving(hub) as url:
        hub.env = {
            "HF_ENDPOINT": url,
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": "",
            "HF_HUB_OFFLINE": "",
        }
        yield hub


def test_a_failed_download_is_tried_again_and_then_never_needed(hub, tmp_path, capfd):
    hub.up = False
    with pytest.raises(ModelUnavailable, match="could not be downloaded"):
        embedder(hub.env, model="acme/tiny").embed_cue("cat")

    hub.up, reports = True, []
    vector = embedder(hub.env, model="acme/tiny").embed_cue("cat", lambda *report: reports.append(report))
    size = len(hub.files["tokenizer.json"])
    assert (reports[0], reports[-1]) == (
        ("Downloading acme/tiny", 0, size),
        ("Downloading acme/tiny", size, size),
    )
    assert capfd.readouterr() == ("", "")

    hub.requests = 0
    moved = {**hub.env, "HF_HOME": str(shutil.copytree(tmp_path / "hf", tmp_path / "moved"))}
    assert embedder(moved, model="acme/tiny").embed_cue("cat") @ vector > 0.9999
    assert hub.requests == 0


def test_offline_mode_asks_nobody(hub):
    with pytest.raises(ModelUnavailable, match="HF_HUB_OFFLINE"):
        embedder({**hub.env, "HF_HUB_OFFLINE": "1"}).embed_cue("cat")
    assert hub.requests == 0


def test_another_programs_copy_is_used_offline_only_if_it_has_the_pooling(hub, tmp_path):
    repository = tmp_path / "hf/hub/models--acme--tiny"
    snapshot = repository / "snapshots" / COMMIT
    tiny_model(snapshot)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)
    model = embedder({**hub.env, "HF_HUB_OFFLINE": "1"}, model="acme/tiny")

    (snapshot / "modules.json").unlink()
    with pytest.raises(ModelUnavailable):
        model.embed_cue("cat")
    tiny_model(snapshot)
    assert model.embed_cue("cat").shape == (32,)


@pytest.mark.parametrize(
    ("variable", "scheme"), [("ALL_PROXY", "socks5"), ("http_proxy", "socks5h"), ("all_proxy", "socks")]
)
def test_a_first_download_goes_through_a_socks_proxy(hub, variable, scheme):
    with socks_proxy(hub.env["HF_ENDPOINT"]) as (address, connections):
        env = {**hub.env, variable: f"{scheme}://{address}"}
        assert embedder(env, model="acme/tiny").embed_cue("cat").shape == (32,)
    assert len(connections) == hub.requests > 0
