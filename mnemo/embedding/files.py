"""A local model's files, in a folder of the user's or in the Hugging Face cache, and loading them once."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from mnemo.embedding.protocol import Progress
from mnemo.errors import ConfigError, MnemoError, ModelUnavailable
from mnemo.folders import expanded

T = TypeVar("T")

Wanted: TypeAlias = Sequence[Sequence[str]]
"""Files to have. Each entry lists alternatives, best first; a model may have none of them."""

QUIET_SECONDS = 60
"""How long a Hub that timed out is left alone, so that each command does not wait for it again."""

KEPT = 4
"""Models held in memory. The one loaded longest ago makes room."""

MODEL_FOLDERS = ("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "HUGGINGFACE_HUB_CACHE", "HF_ASSETS_CACHE")
"""The variables that `locate` reads."""
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".onnx", ".onnx_data", ".data")
_timeouts: dict[str, tuple[float, ModelUnavailable]] = {}
_loaded: dict[object, Any] = {}
_locks: dict[object, threading.Lock] = {}


@dataclass(frozen=True, slots=True)
class ModelFolder:
    path: Path
    assets: Path

    @property
    def name(self) -> str:
        return self.path.name

    def identity(self) -> str:
        """Follows the files' content, which is read again only when one of them has been touched."""
        state = tuple(
            (file, *(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
            for file in sorted([*self.path.glob("*"), *self.path.glob("*/*")])
            if file.suffix in _MODEL_SUFFIXES and os.access(file, os.R_OK) and file.is_file()
            for stat in [file.stat()]
        )
        return f"{self.name}@{_digest(state, self.assets)}"

    def fetch(self, wanted: Wanted, env: Mapping[str, str], progress: Progress | None) -> Path:
        if not self.path.is_dir():
            raise ModelUnavailable(f"There is no model folder at {self.path}.", "Correct embedding.model.")
        return self.path


@dataclass(frozen=True, slots=True)
class Hub:
    """A repository, read straight from the cache's documented layout: importing the client takes 0.2 s."""

    name: str
    revision: str
    cache: Path
    assets: Path

    def identity(self) -> str:
        return self.name

    @property
    def path(self) -> Path:
        return self.cache / f"models--{self.name.replace('/', '--')}"

    def fetch(self, wanted: Wanted, env: Mapping[str, str], progress: Progress | None) -> Path:
        """The folder that holds the wanted files. The network is used only when some are not there yet."""
        commit = self._commit()
        if not (commit and all(self._settled(commit, names) for names in wanted)):
            try:
                self._download(commit, wanted, env, progress)
            except ModelUnavailable:
                # Another program's copy does not record which files the repository lacks.
                # modules.json and the pooling beside it show that the recipe came too.
                whole = [*wanted[-1:], ["tokenizer.json"], ["modules.json"], ["1_Pooling/config.json"]]
                if not (commit and all(self._settled(commit, names) for names in whole)):
                    raise
            commit = self._commit()
        return self.path / "snapshots" / commit

    def _commit(self) -> str:
        ref = self.path / "refs" / "main"
        return self.revision or (ref.read_text().strip() if ref.is_file() else "")

    def _settled(self, commit: str, names: Sequence[str]) -> bool:
        """One of these is here, or the repository is known to have none."""
        return bool(first(self.path / "snapshots" / commit, names)) or all(
            (self.path / ".no_exist" / commit / name).is_file() for name in names
        )

    def _download(
        self, commit: str, wanted: Wanted, env: Mapping[str, str], progress: Progress | None
    ) -> None:
        import subprocess

        if env.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            raise ModelUnavailable(
                f"The model {self.name} is not in {self.cache}, and HF_HUB_OFFLINE forbids downloading it.",
                "Run once without HF_HUB_OFFLINE, or set embedding.model to a local folder.",
            )
        attempt = f"{env.get('HF_ENDPOINT')} {self.name}"
        until, earlier = _timeouts.get(attempt, (0.0, None))
        if earlier and time.monotonic() < until:
            raise ModelUnavailable(earlier.message, earlier.hint)

        job = json.dumps([self.name, commit, str(self.cache), str(self.path), wanted])
        report = {"error": "the download was interrupted", "timeout": False}
        with subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("download.py")), job],
            env=_download_env(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as child:
            try:
                for event in map(json.loads, child.stdout or ()):
                    if "error" in event:
                        report = event
                    elif progress:
                        progress(f"Downloading {self.name}", event["done"], event["total"])
            except BaseException:
                child.kill()
                raise
        if child.returncode:
            failure = ModelUnavailable(
                f"The model {self.name} could not be downloaded: {report['error']}.",
                "Check the network and the model's name, or set embedding.model to a local folder.",
            )
            if report["timeout"]:
                _timeouts[attempt] = time.monotonic() + QUIET_SECONDS, failure
            raise failure


ModelFiles: TypeAlias = ModelFolder | Hub


def locate(model: str, env: Mapping[str, str], revision: str = "") -> ModelFiles:
    """Read a model setting as a folder (absolute, or under `~`) or a Hub name. Touches no file."""
    home = env.get("HF_HOME") or f"{env.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    assets = _expand(f"{env.get('HF_ASSETS_CACHE') or f'{home}/assets'}/mnemo", env)
    if _HUB_NAME.fullmatch(model):
        cache = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
        return Hub(model, revision, _expand(cache, env), assets)
    if (path := _expand(model, env)).is_absolute():
        return ModelFolder(path, assets)
    raise ConfigError(
        f"The model {model!r} is neither a Hub name nor an absolute path.",
        "Set embedding.model to a name such as intfloat/e5-small-v2, or to a folder's full path.",
    )


def first(folder: Path, names: Sequence[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


@lru_cache(maxsize=16)
def _digest(state: tuple[tuple[Path, int, int, int], ...], assets: Path) -> str:
    kept = place(assets, repr(state))
    with suppress(OSError):
        return (kept / "digest").read_bytes().hex()
    whole = sha256()
    for file, *_ in state:
        with file.open("rb") as content:
            whole.update(file_digest(content, sha256).digest())
    digest = whole.digest()[:6]
    with suppress(OSError), staged(kept) as folder:  # A cache that cannot be written only costs time.
        (folder / "digest").write_bytes(digest)
    return digest.hex()


def _download_env(env: Mapping[str, str]) -> dict[str, str]:
    from mnemo.embedding.http import proxy_url

    names = ("http_proxy", "https_proxy", "all_proxy")
    proxies = {name: proxy_url(value) for name, value in env.items() if value and name.lower() in names}
    own = {"HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    if any(proxy.startswith("socks") for proxy in proxies.values()):
        # Xet transfers have an HTTP client of their own. Without them, every byte takes the proxy.
        own["HF_HUB_DISABLE_XET"] = "1"
    return {**env, **proxies, **own}


def _expand(path: str, env: Mapping[str, str]) -> Path:
    return Path(expanded(path, env))


def place(assets: Path, key: str) -> Path:
    """The folder that keeps a costly thing made from a model's files, which `key` describes."""
    return assets / sha256(os.fsencode(key)).hexdigest()[:32]


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """A folder to fill, which then becomes `folder`, whole or not at all."""
    from shutil import rmtree

    partial = folder.with_suffix(f".{os.urandom(4).hex()}")
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in partial.iterdir():
            with file.open("r+b") as content:
                os.fsync(content)
        rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        rmtree(partial, ignore_errors=True)


def shared(key: object, load: Callable[[], T]) -> T:
    """The process's one copy. A failure is not remembered, and loading one model holds up no other."""
    with _locks.setdefault(key, threading.Lock()):
        if (found := _loaded.get(key)) is None:
            found = _loaded[key] = load()
            for oldest in list(_loaded)[:-KEPT]:
                _loaded.pop(oldest, None)
        return cast(T, found)


def is_shared(key: object) -> bool:
    return key in _loaded


@contextmanager
def failures_of(source: ModelFiles) -> Iterator[None]:
    """The libraries below raise anything from ValueError to a bare Exception for a damaged file."""
    try:
        yield
    except MnemoError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        again = (
            f"Delete {source.path} to download it again"
            if isinstance(source, Hub)
            else f"Check {source.path}"
        )
        raise ModelUnavailable(
            f"The model {source.name} cannot be run: {type(error).__name__}: {cause}.",
            f"{again}, or choose another model.",
        ) from error
