"""Token, Host, Origin, size and rate."""

import pytest

from mnemo.web import gate
from mnemo.web.api import PREFIX, ROUTES
from mnemo.web.options import Options
from mnemo.web.replies import Refused


@pytest.mark.parametrize(
    "header", [None, "", "Bearer", "Bearer wrong", "Bearer é", "Basic the-token-of-the-link"]
)
def test_only_health_and_the_empty_page_answer_without_the_token(api, header):
    guarded = [(route.method, f"{PREFIX}/{route.name}") for route in ROUTES]
    for method, path in [
        *guarded,
        ("POST", "/mcp"),
        ("GET", "/metrics"),
        ("GET", f"/metrics?token={api.token}"),
    ]:
        response = api.request(method, path, headers={"Authorization": header})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    for path in ("/health", "/", "/static/main.js", "/openapi.json"):
        assert api.request("GET", path, headers={"Authorization": header}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.test"},
        {"Host": "localhost.elsewhere.test"},
        {"Host": "elsewhere.test@localhost"},
        {"Host": "["},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_token(api, headers):
    for method, path in [
        ("GET", "/"),
        ("POST", "/mcp"),
        ("POST", f"{PREFIX}/note"),
        ("OPTIONS", f"{PREFIX}/note"),
    ]:
        response = api.request(method, path, headers=headers, json={"text": "a"})
        assert response.status_code == 403
        assert not any(name.lower().startswith("access-control") for name in response.headers)
    assert api.get("overview")["inbox"] == 0


def test_its_own_origin_is_served_under_a_strict_policy(api):
    response = api.request("GET", f"{PREFIX}/overview", headers={"Origin": api.url})
    policy = response.headers["Content-Security-Policy"]
    assert (response.status_code, response.headers["Cache-Control"]) == (200, "no-store")
    assert "default-src 'none'" in policy and "unsafe" not in policy


def test_bare_addresses_are_names_only_of_an_exposed_server():
    assert not Options().answers_to("192.0.2.7")
    assert Options(host="0.0.0.0").answers_to("192.0.2.7")
    assert not Options(host="0.0.0.0").answers_to("elsewhere.test")


@pytest.mark.parametrize("path", [f"{PREFIX}/memorize", "/mcp"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_large_body_is_refused(api, path, is_chunked):
    body = b" " * (gate.MAX_BODY_BYTES + 1)
    headers = {"Content-Type": "application/json"}
    response = api.request("POST", path, data=iter([body]) if is_chunked else body, headers=headers)
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def test_the_rate_is_limited_and_strangers_do_not_use_it_up(no_model, serve, monkeypatch):
    monkeypatch.setattr(gate, "FAILURES_A_MINUTE", 1)
    api = serve(rate=1)
    assert [api.using("wrong").send("GET", "overview").status_code for _ in range(2)] == [401, 429]
    assert api.send("GET", "overview").status_code == 200
    refused = api.send("GET", "overview")
    assert refused.status_code == 429 and 0 < int(refused.headers["Retry-After"]) <= 60
    assert api.request("GET", "/health").status_code == 200


def test_a_burst_is_allowed_and_the_allowance_comes_back(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(gate, "monotonic", lambda: clock[0])
    limit = gate.RateLimit(per_minute=60)
    for _ in range(gate.BURST_SECONDS + 1):
        limit.charge("ana")
    with pytest.raises(Refused):
        limit.charge("ana")
    limit.charge("ben")
    clock[0] += 1
    limit.charge("ana")
