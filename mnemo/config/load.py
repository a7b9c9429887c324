"""Settings in force: the home's file, the repository's, the home's table for the project, then variables."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from mnemo.checkout import normalise_url
from mnemo.config.keys import Config, checked, expected, from_text, key_types, nearest_key
from mnemo.errors import ConfigError
from mnemo.folders import expanded, version_of
from mnemo.project import Project

FILE_NAME = "mnemo.toml"
MAX_FILE_BYTES = 256 << 10
SWITCHES = ("agents.enabled", "agents.capture")
"""Capture is on only while both are."""
_REPOSITORY_SECTIONS = ("recall", "code", "index", "inbox")


@dataclass(slots=True)
class Layer:
    """The settings of one file, table or variable."""

    source: str
    values: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    errors: list[ConfigError] = field(default_factory=list)
    projects: dict[str, "Layer"] = field(default_factory=dict)


def load_config(
    home: Path, project: tuple[Project, Path] | None, env: Mapping[str, str]
) -> tuple[Config, list[str]]:
    """The settings and any warnings, for a project and its checkout's root, or for none.

    An unknown or untrusted key is a warning; a wrong value raises ConfigError.
    """
    layers = read_layers(home, project, env)
    for layer in layers:
        for error in layer.errors:
            raise ConfigError(error.message, error.hint)
    return combine(layers), [warning for layer in layers for warning in layer.warnings]


def read_layers(home: Path, project: tuple[Project, Path] | None, env: Mapping[str, str]) -> list[Layer]:
    """Weakest first, with their faults noted rather than raised. They are shared: do not change them."""
    own = _file(os.path.join(home, FILE_NAME), trusted=True)
    layers = [own]
    if project:
        if project[1] != home:
            layers.append(_file(os.path.join(project[1], FILE_NAME), trusted=False))
        layers += [table for name, table in own.projects.items() if _names(name, *project, env)]
    variables = (_variable(name, env[name]) for name in env if name.startswith("MNEMO_"))
    return [*layers, *filter(None, variables)]


def tables_of(home: Path, project: Project, env: Mapping[str, str]) -> list[Layer]:
    """The tables in the home's file that name a project."""
    tables = _file(os.path.join(home, FILE_NAME), trusted=True).projects
    return [table for name, table in tables.items() if _names(name, project, home, env)]


def combine(layers: list[Layer]) -> Config:
    return _config(tuple(pair for layer in layers for pair in layer.values.items()))


def repository_may_set(key: str, value: Any) -> bool:
    """A cloned repository must not redirect data, run programs or switch capture back on."""
    switches_off = key in (*SWITCHES, "agents.learn") and value is False
    return switches_off or key.partition(".")[0] in _REPOSITORY_SECTIONS


def leads_outside(file: Path) -> bool:
    """Whether it is a link out of its folder, which a repository's settings may not be."""
    return file.is_symlink() and file.parent not in file.resolve().parents


def wrong_value(key: str, source: str) -> ConfigError:
    # The value is left out: people paste keys into the wrong setting.
    return ConfigError(
        f"{key} in {source} must be {expected(key)}.", "Correct it, or remove it for the default."
    )


def unreadable(path: Path | str, error: Exception) -> ConfigError:
    hint = "Correct it as UTF-8 TOML, or start again with `mnemo config init --force`."
    return ConfigError(f"{path} cannot be read: {error}.", hint)


@lru_cache(maxsize=64)
def _config(values: tuple[tuple[str, Any], ...]) -> Config:
    config = Config()
    for key, value in values:
        section, _, name = key.partition(".")
        config = replace(config, **{section: replace(getattr(config, section), **{name: value})})
    return config


def _names(name: str, project: Project, root: Path, env: Mapping[str, str]) -> bool:
    """Whether a `[projects."NAME"]` table is this project's: by id, name, origin or folder, now or earlier."""
    path = expanded(name, env)
    if os.path.isabs(path):
        return os.path.realpath(path) in (str(root), *project.known_as("path"))
    origins = [*project.known_as("origin"), *project.known_as("was")]
    names = (project.id, project.name, *project.known_as("id"), *project.former_names)
    return name in names or normalise_url(name) in origins


@lru_cache(maxsize=256)
def _variable(name: str, text: str) -> Layer | None:
    section, _, rest = name.removeprefix("MNEMO_").lower().partition("_")
    key = f"{section}.{rest}"
    if not rest or not text or section not in Config.__dataclass_fields__:
        return None
    if key not in key_types():
        return Layer(name, warnings=[f"{name} is not a setting, and is ignored. {nearest_key(key)}"])
    try:
        return Layer(name, {key: from_text(key, text)})
    except ValueError:
        return Layer(name, errors=[wrong_value(key, f"the variable {name}")])


def _file(path: str, *, trusted: bool) -> Layer:
    try:
        status = os.stat(path)
    except OSError:
        return Layer(path)
    leaves = not trusted and leads_outside(Path(path))
    if leaves or not stat.S_ISREG(status.st_mode):
        return Layer(path, warnings=[f"{path} is ignored: it is not a plain file inside its folder."])
    return _parsed(path, trusted, version_of(status))


@lru_cache(maxsize=64)
def _parsed(path: str, trusted: bool, _version: tuple[int, ...]) -> Layer:
    import tomllib

    try:
        with open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 10} KiB")
        document = tomllib.loads(content.decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        return Layer(path, errors=[unreadable(path, error)])
    tables = document.pop("projects") if trusted and isinstance(document.get("projects"), dict) else {}
    layer = _layer(path, document, trusted)
    for name, table in tables.items():
        if isinstance(table, dict):
            layer.projects[name] = _layer(f'{path}, [projects."{name}"]', table, trusted)
        else:
            layer.warnings.append(f"projects.{name} in {path} is not a table, and is ignored.")
    return layer


def _layer(source: str, document: dict[str, Any], trusted: bool) -> Layer:
    layer = Layer(source)
    for key, value in flattened(document):
        if key not in key_types():
            layer.warnings.append(
                f"{key[:80]!r} in {source} is not a setting, and is ignored. {nearest_key(key)}"
            )
        elif not trusted and not repository_may_set(key, value):
            layer.warnings.append(f"{key} in {source} is ignored: a repository may not set it.")
        else:
            try:
                layer.values[key] = checked(key, value)
            except ValueError:
                layer.errors.append(wrong_value(key, source))
        if len(layer.warnings) > 20:
            layer.errors.append(
                ConfigError(f"{source} has over 20 keys that it may not have.", "Remove them.")
            )
            break
    return layer


def flattened(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for section, table in document.items():
        if isinstance(table, dict):
            yield from ((f"{section}.{key}", value) for key, value in table.items())
        else:
            yield section, table
