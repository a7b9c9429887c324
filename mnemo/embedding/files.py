"""Where a model's files are: in a folder of the user's, or in the Hugging Face cache."""

import json
import re
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mnemo.embedding.protocol import Progress
from mnemo.errors import ConfigError, ModelUnavailable

Wanted = Sequence[Sequence[str]]
"""Files to have. Each entry lists alternatives, best first; a model may have none of them."""

QUIET_SECONDS = 60
"""How long a Hub that timed out is left alone, so that each command does not wait for it again."""

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_timeouts: dict[str, tuple[float, ModelUnavailable]] = {}


@dataclass(frozen=True, slots=True)
class Folder:
    path: Path

    def identity(self) -> str:
        """Changes when any file of the model does."""
        from hashlib import sha256

        files = sorted(file for depth in ("*", "*/*") for file in self.path.glob(depth) if file.is_file())
        state = [
            (str(name), file.stat().st_size, file.stat().st_mtime_ns)
            for file in files
            if not (name := file.relative_to(self.path)).parts[0].startswith(".") and file.suffix != ".md"
        ]
        return f"{self.path.name}@{sha256(repr(state).encode()).hexdigest()[:12]}"

    def fetch(self, wanted: Wanted, env: Mapping[str, str], progress: Progress | None) -> Path:
        if not self.path.is_dir():
            raise ModelUnavailable(
                f"The model folder {self.path} does not exist.", "Correct embedding.model."
            )
        return self.path


@dataclass(frozen=True, slots=True)
class Hub:
    """A repository, read straight from the cache's documented layout: importing the client takes 0.2 s."""

    name: str
    cache: Path
    revision: str = ""

    def identity(self) -> str:
        return self.name

    @property
    def root(self) -> Path:
        return self.cache / f"models--{self.name.replace('/', '--')}"

    def fetch(self, wanted: Wanted, env: Mapping[str, str], progress: Progress | None) -> Path:
        """The folder that holds the wanted files. The network is used only when some are not there yet."""
        commit = self._commit()
        if not (commit and all(self._settled(commit, names) for names in wanted)):
            self._download(commit, wanted, env, progress)
            commit = self._commit()
        return self.root / "snapshots" / commit

    def _commit(self) -> str:
        ref = self.root / "refs" / "main"
        return self.revision or (ref.read_text().strip() if ref.is_file() else "")

    def _settled(self, commit: str, names: Sequence[str]) -> bool:
        """One of these is here, or the repository is known to have none."""
        return any((self.root / "snapshots" / commit / name).is_file() for name in names) or all(
            (self.root / ".no_exist" / commit / name).is_file() for name in names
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
        endpoint = env.get("HF_ENDPOINT", "")
        until, earlier = _timeouts.get(endpoint, (0.0, None))
        if earlier and time.monotonic() < until:
            raise ModelUnavailable(earlier.message, earlier.hint)

        job = json.dumps([self.name, commit, str(self.cache), str(self.root), wanted])
        report = {"error": "the download was interrupted", "timeout": False}
        with subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("download.py")), job],
            env={**env, "HF_HUB_DISABLE_TELEMETRY": "1"},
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
                _timeouts[endpoint] = time.monotonic() + QUIET_SECONDS, failure
            raise failure


def locate(model: str, env: Mapping[str, str], revision: str = "") -> Folder | Hub:
    """Read a model setting as a folder (absolute, or under `~`) or a Hub name. Touches no file."""
    if (path := _expand(model, env)).is_absolute():
        return Folder(path)
    if not _HUB_NAME.fullmatch(model):
        raise ConfigError(
            f"The model {model!r} is neither a Hub name nor an absolute path.",
            "Set embedding.model to a name such as intfloat/e5-small-v2, or to a folder's full path.",
        )
    home = env.get("HF_HOME") or f"{env.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return Hub(model, _expand(cache, env), revision)


def first(folder: Path, names: Sequence[str]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)


def _expand(path: str, env: Mapping[str, str]) -> Path:
    if path == "~" or path.startswith(("~/", "~\\")):
        return Path(env.get("HOME") or Path.home(), path[2:])
    return Path(path)
