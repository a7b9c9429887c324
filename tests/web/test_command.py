"""`mnemo serve` and `mnemo token`, as installed."""

import signal
import socket

import pytest

from support.serving import Served


def test_the_printed_link_opens_the_same_memory_as_the_command_line(cli, repo):
    saved = cli("memorize", "Deploys go out on Tuesdays")
    with Served(repo) as served:
        api = served.client
        assert api.url.startswith("http://127.0.0.1:")
        assert api.post("remember", cue="which day do we release")["results"][0]["id"] == saved["id"]
        written = api.post("memorize", text="Staging is reset on Sundays")
        assert cli("show", written["id"], "--history")["journal"][0]["actor"].endswith("(http)")
        served.process.send_signal(signal.SIGINT)
        assert served.process.wait(30) == 130
        assert served.process.stdout.read() == ""


def test_its_flags_set_the_address_names_rate_and_token(no_model, repo, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf" + b"k" * 32 + b"\r\n")
    flags = (
        "--host",
        "localhost",
        "--allow-host",
        "memory.test",
        "--rate",
        1,
        "--token-file",
        tmp_path / "token",
    )
    with Served(repo, *flags) as served:
        assert (served.client.url, served.client.token) == (f"http://localhost:{served.port}", "k" * 32)
        asked = [served.client.request("GET", "/metrics", headers={"Host": "Memory.Test"}) for _ in range(2)]
        assert [response.status_code for response in asked] == [200, 429]


def test_a_busy_port_and_a_weak_token_are_explained(no_model, cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in cli.error("serve", "--port", taken.getsockname()[1])["hint"]
    (tmp_path / "token").write_text("short")
    assert cli.error("serve", "--token-file", tmp_path / "token")["code"] == "invalid_input"


def test_tokens_need_the_shared_database(no_model, cli):
    assert "postgres" in cli.error("token", "create")["message"]


@pytest.mark.usefixtures("no_model")
def test_a_token_is_shown_once_stored_hashed_and_revoked_at_once(on_postgres, postgres, cli, repo):
    made = cli("token", "create", "ana", "--project", "shop", "--read-only")
    secret = made.pop("token")
    assert cli("token", "list")["tokens"] == [made]
    assert secret[-20:] not in str(postgres.sql("SELECT * FROM mnemo.tokens", on_postgres))
    assert cli.error("token", "create", "--project", "nowhere")["code"] == "not_found"
    with Served(repo, "--allow-host", "memory.test") as served:
        assert "token=" not in served.line
        ana = served.client.using(secret)
        assert [ana.get("overview")[key] for key in ("user", "read_only")] == ["ana", True]
        assert cli("token", "revoke", made["id"])["revoked_at"]
        assert ana.send("GET", "overview").status_code == 401
    assert cli.error("token", "revoke", "nothing")["code"] == "not_found"
