"""`doctor`: every check, each with its remedy, and `--repair`. A check that cannot run has failed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mnemo.code import history
from mnemo.code import index as indexing
from mnemo.code.index import learned_tops
from mnemo.errors import CacheDamaged, ConfigError, MnemoError, StorageError
from mnemo.health import checks
from mnemo.health.checks import Check, is_exposed
from mnemo.pending import embed_pending
from mnemo.redact import safe_message
from mnemo.storage.backend import STORED
from mnemo.storage.code.checkouts import rebuilding
from mnemo.storage.home import Home
from mnemo.storage.local.repair import rebuild
from mnemo.workspace import Workspace

_OF_MODEL = (checks.model, checks.device)
_OF_PROJECT = (
    checks.projects,
    checks.files,
    checks.index,
    checks.vectors,
    checks.code,
    checks.hooks,
    checks.tools,
    checks.queue,
)
_OF_HOME = (checks.background, checks.permissions, checks.disk)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    healthy: bool
    """No check failed."""
    checks: list[Check]
    repaired: list[str]

    @property
    def exit_status(self) -> int:
        return 0 if self.healthy else 1


def doctor(ws: Workspace, *, repair: bool) -> Diagnosis:
    ws.require_local()
    found = [checks.settings(ws, ws.warnings)]
    found += [_guarded(check.__name__, partial(check, ws)) for check in _OF_MODEL]
    repaired: list[str] = []

    def mend() -> Check:
        for done in repairs(ws):
            repaired.append(done)
        return Check("repair", "ok", "All that is derived was made again.")

    if repair:
        found.append(_guarded("repair", mend))
    found += [_guarded(check.__name__, partial(check, ws)) for check in _OF_PROJECT]
    diagnosis = _diagnosis(found + _home_checks(ws.home), repaired)
    said = " ".join(check.detail for check in diagnosis.checks)
    ws.warnings[:] = [warning for warning in ws.warnings if warning not in said]
    return diagnosis


def without_workspace(home: Path, error: MnemoError) -> Diagnosis:
    """What can be told when the settings are invalid, or the store cannot be opened."""
    found = [_failed("settings" if isinstance(error, ConfigError) else "storage", error)]
    with suppress(MnemoError, OSError):
        found += _home_checks(Home(home))
    return _diagnosis(found, [])


def _home_checks(home: Home) -> list[Check]:
    return [_guarded(check.__name__, partial(check, home)) for check in _OF_HOME]


def _guarded(name: str, check: Callable[[], Check]) -> Check:
    try:
        return check()
    except CacheDamaged:
        raise  # It has been discarded, so all is looked at again.
    except MnemoError as error:
        return _failed(name, error)
    except OSError as error:
        return _failed(name, StorageError.of(error))


def _failed(name: str, error: MnemoError) -> Check:
    return Check(name, "failed", error.message, error.hint)


def _diagnosis(found: list[Check], repaired: list[str]) -> Diagnosis:
    safe = [
        replace(c, detail=safe_message(c.detail), remedy=c.remedy and safe_message(c.remedy)) for c in found
    ]
    return Diagnosis(all(check.status != "failed" for check in found), safe, repaired)


def repairs(ws: Workspace) -> Iterator[str]:
    """Makes each repair, and then names it. Vectors come last, since only they need the model."""
    if is_exposed(ws.home):
        ws.home.root.chmod(0o700)
        yield "Made the home private."
    for failure in ws.home.failures():
        ws.home.clear_failure(failure.task)
        yield f"Cleared the record of a failure of `{failure.task}`, which returns if it fails again."
    ws.home.remove_leftovers()
    computed = 0
    for level, store in checks.local_stores(ws).items():
        if store.folder.path.is_dir():
            rebuild(store, ws.settings(store.scope).redaction.personal)
            store.refresh()
            yield f"Rebuilt the {level} store's index."
    if code := indexing.open_index(ws):
        with rebuilding(ws.home, code) as fresh:
            indexing.apply(ws, fresh, indexing.compare(ws, fresh, learned_tops(ws)))
            computed = indexing.fill_vectors(ws, fresh)
        code.layer.compact()
        yield "Rebuilt the code index."
        if rebuilt := history.update(ws, afresh=True):
            computed += history.fill_vectors(ws, rebuilt)
            yield "Rebuilt the index of commits."
    indexes = [store.index(collection) for store in ws.stores() for collection in STORED]
    if computed := computed + embed_pending(ws, indexes):
        yield f"Computed the missing vectors: {computed:,}."
    for index in indexes:
        index.compact()
