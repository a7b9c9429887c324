"""`doctor`: every check, each with its remedy. One that cannot run has failed, and stops no other."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mnemo.errors import CacheDamaged, ConfigError, MnemoError, StorageError
from mnemo.health import checks
from mnemo.health.checks import Check
from mnemo.health.repair import repairs
from mnemo.redact import safe_message
from mnemo.storage.home import Home
from mnemo.workspace import Workspace

_OF_MODEL = (checks.model, checks.device)
_OF_PROJECT = (
    checks.projects,
    checks.files,
    checks.index,
    checks.vectors,
    checks.code,
    checks.hooks,
    checks.queue,
)
_OF_HOME = (checks.background, checks.permissions, checks.disk)


@dataclass(frozen=True, slots=True)
class Diagnosis:
    healthy: bool
    """No check failed."""
    checks: list[Check]
    repaired: list[str]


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
