"""What `install` offers beside connecting the hosts. Each offer is a flag, and on a terminal a question."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

from mnemo.agents.install import Installation, install
from mnemo.capture import curator
from mnemo.capture.backfill import backfill, transcripts
from mnemo.capture.off_record import capturing
from mnemo.capture.providers import LOGINS, destination
from mnemo.config.keys import Curator
from mnemo.errors import NotFound
from mnemo.folders import program_path
from mnemo.hosts import HOSTS
from mnemo.requests import Import, Install
from mnemo.settings import Settings
from mnemo.workspace import Workspace

Hosts = Sequence[str]


@dataclass(frozen=True, slots=True)
class Offer:
    name: str
    """Its field in `Install`, and so its flag."""
    question: Callable[[Workspace, Hosts], str | None]
    """None where there is nothing to offer."""
    accept: Callable[[Workspace, Hosts, bool], list[str]]
    """Does it, unless the last argument says that this is a dry run, and returns the notes that say so."""
    suggested: bool = True
    """The answer that Enter gives."""


@dataclass(frozen=True, slots=True)
class Offered:
    name: str
    question: str
    suggested: bool


@dataclass(frozen=True, slots=True)
class Installed(Installation):
    offers: list[Offered] = field(default_factory=list)
    """Those that were neither taken nor declined. `--NAME` takes one."""


def install_with_offers(ws: Workspace, asked: Install) -> Installed:
    if asked.curator:  # It fails before anything is changed.
        _curator_on(ws, install(ws, replace(asked, dry_run=True)).hosts, True)
    done = install(ws, asked)
    reply = Installed(*(getattr(done, it.name) for it in fields(done)))
    for offer in OFFERS:
        if answer := getattr(asked, offer.name):
            reply.notes.extend(offer.accept(ws, done.hosts, asked.dry_run))
        elif answer is None and (question := offer.question(ws, done.hosts)):
            reply.offers.append(Offered(offer.name, question, offer.suggested))
    return reply


def _kept(ws: Workspace, hosts: Hosts) -> dict[str, int]:
    """How many transcripts each host has, for those that have any."""
    counts = {}
    for host in hosts:
        with suppress(NotFound):
            counts[host] = len(transcripts(ws, host, None))
    return counts


def _ask_history(ws: Workspace, hosts: Hosts) -> str | None:
    kept = _kept(ws, hosts) if capturing(ws) else {}
    if not kept:
        return None
    found = ", ".join(f"{count:,} of {HOSTS[host].title}" for host, count in kept.items())
    is_local = ws.config.storage.backend == "local" and ws.embeds_here
    where = (
        "Nothing leaves this machine." if is_local else "They go to the database and model that you have set."
    )
    return (
        f"There are transcripts of earlier conversations: {found}. Each can be brought into the project in "
        f"which it was held, without tool output, secrets or <private> spans. {where}\nBring them in?"
    )


def _import_history(ws: Workspace, hosts: Hosts, dry_run: bool) -> list[str]:
    notes = []
    for host in _kept(ws, hosts):
        done = backfill(ws, Import(format=host, dry_run=dry_run))
        skipped = len({it.path for it in done.skipped if it.line is None})
        notes.append(
            f"{'Would bring' if dry_run else 'Brought'} in from {HOSTS[host].title}: "
            f"{_count(done.conversations, 'conversation')} with {_count(done.imported, 'new turn')}."
            + f" `mnemo import --from {host} --dry-run` says why {skipped:,} had parts or all left out."
            * bool(skipped)
        )
    return notes or ["No earlier conversations were found."]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _login(ws: Workspace, hosts: Hosts) -> str | None:
    return next((it for it in hosts if it in LOGINS and program_path(it, ws.env)), None)


def _terms(provider: str) -> str:
    return (
        f"When a conversation with any agent ends, the curator sends {curator.SENT} to "
        f"{destination(Curator(provider=provider))}. That is about {curator.USUAL_TOKENS:,} tokens for a usual "  # type: ignore[arg-type]
        "conversation, which count against your plan or are billed to your key; `mnemo usage` shows them."
    )


def _ask_curator(ws: Workspace, hosts: Hosts) -> str | None:
    login = _login(ws, hosts) if capturing(ws) and ws.config.curator.provider == "none" else None
    lead = "The curator is a language model that distils decisions and pitfalls into memories."
    return login and f"{lead} {_terms(login)} Earlier conversations are not sent.\nSwitch it on?"


def _curator_on(ws: Workspace, hosts: Hosts, dry_run: bool) -> list[str]:
    earlier = "`mnemo curate` estimates what it would take to read a project's earlier conversations."
    if ws.config.curator.provider != "none":
        return [f"The curator is on already, with {ws.config.curator.provider}.", earlier]
    if not (login := _login(ws, hosts)):
        raise NotFound(
            f"The curator needs {' or '.join(f'`{it}`' for it in LOGINS)} on the PATH, and among the hosts.",
            "Nothing was changed. For another model, set curator.provider.",
        )
    if not dry_run:
        _set(ws, "curator.provider", login)
    off = "To switch it off: mnemo config set curator.provider none"
    return [f"The curator {'would be' if dry_run else 'is'} on. {_terms(login)}", off, earlier]


def _with_memory(ws: Workspace) -> list[str]:
    """The hosts that have written memories of their own here, whether or not they are being connected."""
    found = (it for it in HOSTS.values() if it.memories)
    return [it.title for it in found if any(it.path("{folder}", ws.env, ws.folder).glob(it.memories or ""))]


def _ask_follow(ws: Workspace, _hosts: Hosts) -> str | None:
    if ws.config.sources.hosts or not capturing(ws) or not (titles := _with_memory(ws)):
        return None
    return (
        f"There are memories that {' and '.join(titles)} wrote without mnemo. Each project's can be followed, so "
        "that your other agents get them too. The files are only read.\nFollow them?"
    )


def _follow(ws: Workspace, _hosts: Hosts, dry_run: bool) -> list[str]:
    if not dry_run:
        _set(ws, "sources.hosts", "true")
    return [
        f"The hosts' own memory folders {'would be' if dry_run else 'are'} followed; `mnemo sources` lists a "
        "project's. To stop: mnemo config set sources.hosts false"
    ]


def _set(ws: Workspace, key: str, value: str) -> None:
    settings = Settings(ws.home.path, ws.folder, ws.env)
    settings.set(key, value)
    ws.warn(*settings.warnings)


OFFERS = (
    Offer("history", _ask_history, _import_history),
    Offer("follow", _ask_follow, _follow),
    Offer("curator", _ask_curator, _curator_on, suggested=False),
)
