"""What is known by its shape alone: prefixed tokens, private keys, e-mail addresses and phone numbers."""

import re
from collections.abc import Iterator

from mnemo.redact.clues import Span, pattern, places

_B62 = "[A-Za-z0-9]"
_URL64 = "[A-Za-z0-9_-]"

# Credentials that announce themselves: kind, the literal that starts one, and what follows it.
_TOKENS: tuple[tuple[str, str, str], ...] = (
    ("aws-key", "AKIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws-key", "ASIA", "[A-Z0-9]{16}(?![A-Za-z0-9])"),
    ("aws-key", "ABSK", "[A-Za-z0-9+/]{100,}={0,2}"),
    ("github-token", "gh", f"[pousr]_{_B62}{{20,}}"),
    ("github-token", "github_pat_", r"\w{30,}"),
    ("gitlab-token", "gl", rf"(?:pat|ptt|rt|dt|ft|cbt|oas|soat|agent)-{_URL64}{{20,}}(?:\.\w\w\.\w{{9}})?"),
    ("anthropic-key", "sk-ant-", f"{_URL64}{{20,}}"),
    ("api-key", "sk-", f"(?:(?:proj|svcacct|admin|or|lf|live|test)-{_URL64}{{20,}}|{_B62}{{20,}})"),
    ("stripe-key", "k_live_", f"{_B62}{{10,}}"),
    ("stripe-key", "k_test_", f"{_B62}{{10,}}"),
    ("stripe-key", "whsec_", "[A-Za-z0-9+/]{24,}"),
    ("slack-token", "xox", r"[abeprscd][-.][A-Za-z0-9.-]{9,}[A-Za-z0-9]"),
    ("slack-token", "xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    ("google-key", "AIza", f"{_URL64}{{30,}}"),
    ("google-token", "ya29.", r"[\w.-]{20,}\w"),
    ("google-secret", "GOCSPX-", f"{_URL64}{{20,}}"),
    ("jwt", "eyJ", rf"{_URL64}{{8,}}+(?:\.{_URL64}{{2,}}+){{2,4}}"),
    ("mnemo-token", "mnemo_", rf"(?=[a-z_-]{{0,42}}[A-Z0-9]){_URL64}{{43}}(?!{_URL64})"),
    ("npm-token", "npm_", f"{_B62}{{30,}}"),
    ("pypi-token", "pypi-Ag", f"{_URL64}{{40,}}"),
    ("rubygems-token", "rubygems_", "[a-f0-9]{48}"),
    ("huggingface-token", "hf_", f"{_B62}{{30,}}"),
    ("sendgrid-key", "SG.", rf"{_URL64}{{16,32}}\.{_URL64}{{30,}}"),
    ("twilio-key", "SK", "[a-f0-9]{32}(?![A-Za-z0-9])"),
    ("digitalocean-token", "_v1_", "[a-f0-9]{64}"),
    ("shopify-token", "shp", "(?:at|ca|pa|ss)_[a-fA-F0-9]{32}"),
    ("databricks-token", "dapi", r"[a-f0-9]{32}(?:-\d)?"),
    ("docker-token", "dckr_", f"[po]at_{_URL64}{{20,}}"),
    ("vault-token", "hvs.", f"{_URL64}{{24,}}"),
    ("doppler-token", "dp.", rf"(?:pt|st|ct|sa)\.(?:[\w-]{{2,35}}\.)?{_B62}{{40,}}"),
    ("grafana-token", "gl", r"(?:sa|c)_[\w+/=]{32,}"),
    ("linear-key", "lin_api_", f"{_B62}{{32,}}"),
    ("notion-token", "ntn_", f"{_B62}{{40,}}"),
    ("postman-key", "PMAK-", "[a-f0-9-]{50,}"),
    ("atlassian-token", "ATATT3", r"[\w=-]{40,}"),
    ("sentry-token", "sntry", r"[su]_[\w+/=]{40,}"),
    ("supabase-key", "sb", rf"(?:p_[a-f0-9]{{40}}|_secret_{_URL64}{{20,}})"),
    ("groq-key", "gsk_", f"{_B62}{{40,}}"),
    ("xai-key", "xai-", f"{_B62}{{40,}}"),
    ("perplexity-key", "pplx-", f"{_B62}{{40,}}"),
    ("replicate-token", "r8_", f"{_B62}{{35,}}"),
    ("tailscale-key", "tskey-", r"[a-z]{3,10}-[A-Za-z0-9-]{20,}"),
    ("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}"),
    ("webhook", "hooks.slack.com/", r"(?:services|workflows|triggers)/[A-Za-z0-9/]{30,}"),
    ("webhook", "/api/webhooks/", rf"\d{{15,22}}/{_URL64}{{50,}}"),
    ("telegram-token", ":AA", f"{_URL64}{{32,34}}(?!{_URL64})"),
)
# What comes before the literal, where a token does not start with it.
_LEADS = {
    "k_live_": "[sr]",
    "k_test_": "[sr]",
    "_v1_": "do[por]",
    "/api/webhooks/": "com",
    ":AA": r"\d{8,10}",
}
# `\n` and `%3D` end in a letter, yet a token may start right after them.
_STARTS_A_WORD = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"

_KEY_HEADER = r"PRIVATE KEY(?: BLOCK)?-----"
_KEY_GAP = r"""(?:[\s"'+,>#*]|\\[rn]|(?<=\s)\d{1,6}[\t→:|]){0,80}+"""
_KEY_FOOTER = "-----END [A-Z0-9 ]{0,30}-----"
# Either all of a plain block, or the lines of one that is quoted in code, numbered or cut short.
_KEY_BODY = (
    rf"(?=[^-]{{0,200}}?[A-Za-z0-9+/]{{12}})(?:[\w\s+/=.:,\\]|-(?!-))++{_KEY_FOOTER}"
    rf"|(?:{_KEY_GAP}(?:(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,200}}|[A-Za-z0-9+/=]{{16,}}+))++"
    rf"(?:(?:{_KEY_GAP}[A-Za-z0-9+/=]{{1,15}}+){{0,2}}{_KEY_GAP}{_KEY_FOOTER})?"
)
_EMAIL = r"(?<![\w.%+-])(?!git@)[\w.%+-]{1,64}@(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}(?![\w-])"
_PHONE = (
    r"(?<![\w.+/-])(?:\+[1-9](?:[ .-]?\(?\d\)?){7,14}|(?:1[ .-])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[ .-]\d{4}"
    r"|0\d{2,4} \d{3,4} ?\d{3,4})(?![\w-]|\.\d)"
)


def private_keys(text: str) -> Iterator[Span]:
    for at in places(text, "PRIVATE KEY"):
        start = text.rfind("-----BEGIN ", max(0, at - 30), at)
        header = pattern(_KEY_HEADER).match(text, at) if start >= 0 else None
        if header and (body := pattern(_KEY_BODY).match(text, header.end())):
            yield start, body.end(), "private-key"


def tokens(text: str, long_runs: str) -> Iterator[Span]:
    for kind, literal, rest in _TOKENS:
        if literal not in long_runs:
            continue
        lead = _LEADS.get(literal)
        # Starting with the literal lets the engine skip ahead; the boundary is checked behind it.
        boundary = "" if lead else f"(?<={_STARTS_A_WORD}{re.escape(literal)})"
        if kind == "jwt":
            boundary += "(?<![_-]eyJ)"
        for found in pattern(f"{re.escape(literal)}{boundary}{rest}").finditer(text):
            start = found.start()
            if lead:
                if not (before := pattern(f"{lead}$").search(text, max(0, start - 10), start)):
                    continue
                start = before.start()
            yield start, found.end(), kind


def personal_details(text: str) -> Iterator[Span]:
    if "@" in text:
        yield from ((*found.span(), "email") for found in pattern(_EMAIL).finditer(text))
    yield from ((*found.span(), "phone") for found in pattern(_PHONE).finditer(text))
