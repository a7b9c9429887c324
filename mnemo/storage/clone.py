"""The bare git repository through which `sync` talks to its remote. It has no work tree and never merges."""

import hashlib
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from mnemo import git
from mnemo.errors import MnemoError, StorageError
from mnemo.storage.durable import Documents, make_folder, remove_files, write_file
from mnemo.storage.home import Home

BRANCH = "main"
MAX_BLOB_BYTES = 256 << 20
_NETWORK_SECONDS = 600
_OURS, _THEIRS = "refs/heads/ours", f"refs/remotes/origin/{BRANCH}"
_AGREED = "agreed"
_DELETIONS = re.compile(r"/deletions\.jsonl$")
_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsync": "committed",
    "gc.autoDetach": "false",
    "push.gpgSign": "false",
}


class SyncFailed(MnemoError):
    code = "sync_failed"


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


class SyncRepository:
    """Anything that changes it is called under the home's `sync` lock."""

    def __init__(self, home: Home, env: Mapping[str, str]) -> None:
        self._home = home
        self._git_folder = home.root / "sync" / "history.git"
        self._marks = home.root / "sync" / "marks"
        self._documents = Documents(home.root / "sync")
        self._blob_ids = home.cache / "sync.json"
        self._env = env

    def state(self) -> dict[str, Any]:
        """`url`, and `synced_at` after the first sync. Empty before `sync init`."""
        with suppress(FileNotFoundError, StorageError):
            return dict(self._documents.require("remote"))
        return {}

    def set_state(self, **state: str) -> None:
        self._documents.put("remote", state)

    def store_mark(self, scope: str) -> str | None:
        """What the store was marked with when it last exchanged anything. An older copy has another mark."""
        with suppress(FileNotFoundError):
            return (self._marks / scope).read_text(errors="replace")
        return None

    def set_store_mark(self, scope: str, mark: str) -> None:
        write_file(self._marks / scope, mark.encode())

    @contextmanager
    def prepared(self) -> Iterator[None]:
        """Make the repository if it is missing, and clear the locks of a git that was killed.

        One that was dropped is dropped again unless `tidy` is reached, as the remote may still have the text.
        """
        remove_files([*self._git_folder.glob("*.lock"), *self._git_folder.glob("refs/**/*.lock")])
        if not (ready := self._git_folder / "mnemo-ready").exists():
            make_folder(self._git_folder)
            self._git("init", "--quiet", "--bare", "--template=", "--object-format=sha1")
            for key, value in _SETTINGS.items():
                self._git("config", key, value)
            write_file(ready, b"")
        try:
            yield
        finally:
            if self._documents.get(_AGREED):
                self.drop()

    def drop(self) -> None:
        """Delete the repository, and keep only the ids of the base. The next fetch brings its files back."""
        if self._git_folder.is_dir():
            if self.theirs() or not self._documents.get(_AGREED):
                self._documents.put(_AGREED, {"commit": (base := self.base()), "tree": self.tree(base)})
            remove_files([self._git_folder / "mnemo-ready"])
            shutil.rmtree(self._git_folder)

    def fetch(self, url: str) -> str | None:
        """The remote's latest commit, or None while it has none."""
        refs = f"+refs/heads/{BRANCH}*:{_THEIRS}*"  # With a pattern, a missing branch is no error.
        self._git("fetch", "--quiet", "--prune", "--no-tags", "--no-auto-gc", "--", url, refs, remote=True)
        if (commit := self._documents.get(_AGREED).get("commit")) and not self.base():
            self._git("update-ref", _OURS, commit, may_fail=True)  # A remote that was replaced lacks it.
        return self.theirs()

    def theirs(self) -> str | None:
        return self._git("rev-parse", "--quiet", "--verify", _THEIRS, may_fail=True).decode().strip() or None

    def base(self) -> str | None:
        """The last commit that the remote has and that this home has taken in."""
        if not self._git_folder.is_dir():
            return self._documents.get(_AGREED).get("commit")
        return self._git("merge-base", _OURS, _THEIRS, may_fail=True).decode().strip() or None

    def tree(self, commit: str | None) -> dict[str, str]:
        """The blob id of each plain file, by path."""
        if not self._git_folder.is_dir():
            return dict(self._documents.get(_AGREED).get("tree", {}))
        listing = self._git("ls-tree", "-r", "-l", "-z", commit) if commit else b""
        files = {}
        for entry in listing.decode(errors="replace").split("\0")[:-1]:
            facts, _, path = entry.partition("\t")
            mode, _, blob, size = facts.split()
            if mode.startswith("100"):
                if int(size) > MAX_BLOB_BYTES:
                    raise SyncFailed(f"The remote's {path[:200]!r} is over 256 MiB.", "Remove it there.")
                files[path] = blob
        return files

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        wanted = list(dict.fromkeys(ids))
        output = self._git("cat-file", "--batch", input="\n".join([*wanted, ""]).encode()) if wanted else b""
        blobs, at = {}, 0
        for id in wanted:
            start = output.index(b"\n", at) + 1
            size = int(output[at:start].split()[2])
            blobs[id], at = output[start : start + size], start + size + 1
        return blobs

    def commit(self, parent: str | None, changes: Mapping[str, bytes | None]) -> None:
        """Record that `parent` has been taken in, with these files written or removed on top of it.

        An earlier commit that never reached the remote is dropped, so what was purged since is not sent.
        """
        if not changes:
            if parent:
                self._git("update-ref", _OURS, parent)
            return
        message = f"Sync {len(changes)} file{'s' * (len(changes) > 1)}"
        head = f"reset {_OURS}\ncommit {_OURS}\ncommitter mnemo <mnemo@localhost> {int(time.time())} +0000\n"
        stream = [
            f"{head}data {len(message)}\n{message}\n{f'from {parent}' + chr(10) if parent else ''}".encode()
        ]
        for path, content in changes.items():
            if content is None:
                stream.append(b"D %b\n" % path.encode())
            else:
                stream.append(b"M 100644 inline %b\ndata %d\n%b\n" % (path.encode(), len(content), content))
        self._git("fast-import", "--quiet", "--force", "--done", input=b"".join([*stream, b"done\n"]))

    def push(self, url: str) -> None:
        self._git("push", "--quiet", "--no-verify", "--", url, f"{_OURS}:refs/heads/{BRANCH}", remote=True)
        self._git("update-ref", _THEIRS, _OURS)

    def tidy(self, *, after_purge: bool) -> None:
        """After a sync. Once anything was purged, the history before it is cut off: merges need none of it."""
        head, shallow = self.theirs(), self._git_folder / "shallow"
        roots = self._git("rev-list", "--max-parents=0", head).split() if head else []
        # A history that was fetched anew, or from another remote, has not been cut yet.
        is_cut = shallow.exists() and set(roots) <= set(shallow.read_bytes().split())
        if head and (after_purge or not is_cut) and any(map(_DELETIONS.search, self.tree(head))):
            write_file(shallow, f"{head}\n".encode())
            self._git("gc", "--quiet", "--prune=now")
        else:
            self._git("gc", "--quiet", "--auto", may_fail=True)
        self._documents.remove([_AGREED])

    def remembered_blob_ids(self) -> dict[str, str]:
        """By a fingerprint of the record, so that a record that has not changed is not rendered again."""
        with suppress(OSError, ValueError):
            checksum, _, content = self._blob_ids.read_bytes().partition(b"\n")
            if checksum.decode() == blob_id(content):
                return dict(json.loads(content))
        return {}

    def remember_blob_ids(self, ids: Mapping[str, str]) -> None:
        content = json.dumps(ids).encode()
        with suppress(OSError):
            write_file(self._blob_ids, b"%b\n%b" % (blob_id(content).encode(), content), sync=False)

    def _git(
        self, *arguments: str, input: bytes = b"", remote: bool = False, may_fail: bool = False
    ) -> bytes:
        import subprocess

        try:
            done = git.run(
                self._git_folder.parent,
                self._env,
                f"--git-dir={self._git_folder}",
                *arguments,
                input=input,
                timeout=_NETWORK_SECONDS if remote else None,
                # A push to a folder writes there, for whoever else may read it.
                umask=-1 if arguments[0] == "push" or os.name == "nt" else 0o077,
            )
        except FileNotFoundError:
            if may_fail:
                return b""
            raise SyncFailed("git is not installed.", "Install git 2.29 or newer.") from None
        except subprocess.TimeoutExpired:
            raise SyncFailed(
                "The remote did not answer in ten minutes.", "Nothing is lost. Sync again later."
            ) from None
        if done.returncode and not may_fail:
            said = " ".join(done.stderr.decode(errors="replace").split())[:400]
            hint = "Check the URL, your access and the network." if remote else f"Delete {self._git_folder}."
            raise SyncFailed(
                f"git {arguments[0]} failed: {said}", f"Nothing is lost. {hint} Then sync again."
            )
        return b"" if done.returncode else done.stdout
