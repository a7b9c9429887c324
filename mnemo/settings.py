"""The `config` commands. They need no store and no valid settings, so they can repair a broken file."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

from mnemo.config.edit import edited, template
from mnemo.config.keys import checked, expected, from_text, key_types, nearest_key
from mnemo.config.load import FILE_NAME, Layer, combine, leads_outside, read_layers, repository_may_set
from mnemo.errors import ConfigError, MnemoError
from mnemo.folders import expanded
from mnemo.project import Project, find_checkout, identify
from mnemo.redact import redact
from mnemo.storage.choose import open_backend, user_of
from mnemo.storage.durable import rewrite_settings
from mnemo.storage.home import Home


@dataclass(frozen=True, slots=True)
class ConfigFile:
    path: str
    exists: bool
    created: bool | None = None


@dataclass(frozen=True, slots=True)
class Setting:
    key: str
    value: Any
    source: str
    """The file or variable that gives the value, or `default`."""
    path: str | None = None
    """The file that was written."""


@dataclass(frozen=True, slots=True)
class Shown:
    config: dict[str, dict[str, Any]]
    sources: dict[str, str]
    """Where each value that is not a default comes from."""


class Settings:
    """The settings as seen from one folder. Faults in them are added to `warnings`, not raised."""

    def __init__(
        self,
        home: Path,
        folder: Path,
        env: Mapping[str, str],
        switching: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """`switching` surrounds each change that may turn capture on or off."""
        self._switching = switching
        self.warnings: list[str] = []
        self._home, self._folder, self._env = home, folder, env

    def path(self, *, project: bool = False) -> ConfigFile:
        file = self._file(project)
        return ConfigFile(str(file), file.exists())

    def init(self, *, project: bool = False, force: bool = False) -> ConfigFile:
        """Write a file that explains every setting. `force` replaces one, keeping it as `mnemo.toml.bak`."""
        file = self._file(project)
        if file.exists() and not force:
            return ConfigFile(str(file), exists=True, created=False)
        if file.exists():
            with self._switching():
                kept = file.replace(file.with_name(f"{FILE_NAME}.bak"))
            self.warnings.append(f"The earlier file is now {kept}.")
        rewrite_settings(file, lambda _: template(project=project).encode(), private=not project)
        return ConfigFile(str(file), exists=True, created=True)

    def show(self) -> Shown:
        layers = self._layers()
        config = {
            section: {name: _shown(value) for name, value in table.items()}
            for section, table in asdict(combine(layers)).items()
        }
        return Shown(config, {key: layer.source for layer in layers for key in layer.values})

    def get(self, key: str) -> Setting:
        """One setting, or a whole section."""
        shown = self.show()
        if key in shown.config:
            return Setting(key, shown.config[key], "section")
        section, _, name = (key := _known_key(key)).partition(".")
        return Setting(key, shown.config[section][name], shown.sources.get(key, "default"))

    def set(self, key: str, value: Any, *, project: bool = False) -> Setting:
        """Write a setting, keeping the file's comments.

        With `project`, what a repository may not set goes to the project's table in the home's file.
        """
        key = _known_key(key)
        try:
            value = from_text(key, value) if isinstance(value, str) else checked(key, _listed(value))
        except ValueError:
            raise ConfigError(f"{key} must be {expected(key)}.", "Nothing was changed.") from None
        if isinstance(value, str) and redact(value)[1]:
            hint = "Keep it in an environment variable, and give that variable's name to the `_env` setting."
            raise ConfigError(f"The value for {key} holds a secret.", hint)
        in_repository = project and repository_may_set(key, value)
        table = ["projects", self._project[0].id] if project and not in_repository else []
        file = self._file(in_repository)
        self._write(file, [*table, *key.split(".")], value, private=not in_repository)
        if table:
            self.warnings.append(f"A repository may not set {key}, so it is set for this project in {file}.")
        now = self.get(key)
        if now.value != _listed(value):
            self.warnings.append(f"{key} is still {now.value!r} here: {now.source} overrides it.")
        return Setting(key, _listed(value), str(file), path=str(file))

    def unset(self, key: str, *, project: bool = False) -> Setting:
        """Remove a setting, or a mistyped key, from a file. Returns the value now in force."""
        if _plain_key(key) == "projects":
            raise ConfigError("That would remove every project's settings.", "Name one, with --project.")
        places = [(False, ["projects", self._project[0].id]), (True, [])] if project else [(False, [])]
        changed = None
        for (in_repository, table), spelling in product(places, {key, _plain_key(key)}):
            file, keys = self._file(in_repository), [*table, *spelling.split(".")]
            if file.exists() and edited(file, old := file.read_bytes(), keys, None) != old:
                self._write(file, keys, None, private=not in_repository)
                changed = str(file)
        if changed and _plain_key(key) not in key_types():
            return Setting(key, None, "default", path=changed)
        return replace(self.get(key), path=changed)

    def _write(self, file: Path, keys: list[str], value: Any, *, private: bool) -> None:
        with self._switching() if {"agents", "projects"}.intersection(keys) else nullcontext():
            rewrite_settings(file, partial(edited, file, keys=keys, value=value), private=private)

    @cached_property
    def _project(self) -> tuple[Project, Path]:
        machine = combine(read_layers(self._home, None, self._env))
        try:
            user = user_of(machine, self._env)
            home = Home(self._home, expanded(machine.storage.root, self._env))
            known = open_backend(home, machine, self._env, user).projects()
        except MnemoError:  # The settings that locate the store may be the ones being repaired.
            known = []
        checkout = find_checkout(self._folder, known, self._env)
        return identify(checkout, known), checkout.root

    def _file(self, project: bool) -> Path:
        if not project:
            return self._home / FILE_NAME
        file = self._project[1] / FILE_NAME
        if leads_outside(file):
            raise ConfigError(f"{file} is a link that leads out of the project.", "Remove the link.")
        return file

    def _layers(self) -> list[Layer]:
        layers = read_layers(self._home, self._project, self._env)
        faults = [fault for layer in layers for fault in (*map(str, layer.errors), *layer.warnings)]
        self.warnings += [fault for fault in faults if fault not in self.warnings]
        return layers


def _plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _known_key(key: str) -> str:
    if (key := _plain_key(key)) not in key_types():
        raise ConfigError(f"{key[:80]!r} is not a setting.", nearest_key(key))
    return key


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else value


def _shown(value: Any) -> Any:
    return redact(value)[0] if isinstance(value, str) else _listed(value)
