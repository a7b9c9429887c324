"""What the client and the resident process say to each other: tuples, marshalled, after their length.

    client                          resident
    (RUN, request)            ->
                              <-    (READY,), or (DECLINED,)
    (GO,)                     ->
                              <-    (WRITE, descriptor, bytes), (READ, size) or (ALIVE,), any number
    (INPUT, bytes)            ->    after each READ
                              <-    (EXIT, status)

Nothing runs before GO, so a client that has not sent it may safely run the command itself.
A client that hangs up has been interrupted. HOOK and MCP open as RUN does, and end with (EXIT, result).
STATUS and STOP are answered with (STATUS, facts).
"""

import _socket
import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Other versions must understand the opening of a call well enough to hand over: only add to these.
RUN, HOOK, STATUS, STOP, READY, DECLINED, GO, WRITE, READ, INPUT, ALIVE, EXIT, MCP = range(13)

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
SUPPORTED = hasattr(_socket, "AF_UNIX") and os.name == "posix"
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""For short commands. Otherwise numpy starts a thread for each core, and each spins for 0.1 s."""

_MAX_MESSAGE_BYTES = 1 << 30
_MAX_ADDRESS_BYTES = 100
_NETWORK = "/proc/self/ns/net"
_away = _thread.allocate_lock()


class Channel:
    """Every failure, from a timeout to nonsense from the other side, is an OSError."""

    def __init__(self, socket: _socket.socket) -> None:
        self.socket = socket
        self._received = bytearray()

    def send(self, *message: object, flags: int = 0) -> None:
        data = marshal.dumps(message, 4)  # type: ignore[arg-type]
        self.socket.sendall(len(data).to_bytes(4, "big") + data, flags)

    def receive(self) -> "tuple[Any, ...]":
        size = int.from_bytes(self._take(4), "big")
        try:
            message = marshal.loads(self._take(size)) if size <= _MAX_MESSAGE_BYTES else None
        except (ValueError, EOFError, TypeError):
            message = None
        if not message or not isinstance(message, tuple):
            raise ConnectionError("not a message of mnemo's")
        return message

    def _take(self, size: int) -> bytearray:
        while len(self._received) < size:
            if not (more := self.socket.recv(1 << 16)):
                raise ConnectionResetError("the other side hung up")
            self._received += more
        taken = self._received[:size]
        del self._received[:size]
        return taken


def installation() -> tuple[int, str, str]:
    """When this copy of mnemo was installed, where it is, and which Python runs it."""
    return os.stat(os.path.join(PACKAGE, "__init__.py")).st_ctime_ns, PACKAGE, sys.prefix


def surroundings(folder: str) -> tuple[object, ...]:
    """What two processes must share to give the same result. A container sees other files at one path."""
    here, root = os.stat(folder), os.stat("/")
    network = os.readlink(_NETWORK) if os.path.islink(_NETWORK) else ""
    return here.st_dev, here.st_ino, root.st_dev, root.st_ino, network, sys.getfilesystemencoding()


def caller(folder: str) -> dict[str, object]:
    """The part of a request by which the resident process decides whether to serve it."""
    return {"folder": folder, "installation": installation(), "surroundings": surroundings(folder)}


def connect(path: str, seconds: float) -> Channel:
    # A request carries the caller's environment, which no other user may see.
    if os.lstat(path).st_uid != os.geteuid():
        raise PermissionError(f"{path} belongs to another user")
    socket = _socket.socket(_socket.AF_UNIX)
    socket.settimeout(seconds)
    _at(path, socket.connect)
    return Channel(socket)


def listen(path: str) -> _socket.socket:
    """An owner-only socket in place of whatever was at `path`. Call it only while holding the lock."""
    socket = _socket.socket(_socket.AF_UNIX)
    remove(path)
    _at(path, socket.bind)
    os.chmod(path, 0o600)  # Nobody can connect before `listen`.
    socket.listen(_socket.SOMAXCONN)
    return socket


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def _at(path: str, use: "Callable[[str], None]") -> None:
    """A socket's address is limited to about 100 bytes, so a longer one is reached from its own folder."""
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        use(path)
        return
    with _away:
        before = os.getcwd()
        os.chdir(os.path.dirname(path))
        try:
            use(os.path.basename(path))
        finally:
            os.chdir(before)
