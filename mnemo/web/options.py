"""Where a server listens and what it accepts."""

from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path

from mnemo.config.keys import LOOPBACK_NAMES


@dataclass(frozen=True, slots=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 7457
    names: tuple[str, ...] = ()
    rate: int = 3000
    """Requests a minute for each token."""
    token_file: Path | None = None

    @property
    def is_exposed(self) -> bool:
        """Whether other machines are meant to reach it, directly or through a proxy."""
        return bool(self.names) or self.host not in LOOPBACK_NAMES

    def answers_to(self, name: str) -> bool:
        """A page can point its own name at this machine, but cannot have a bare address as its name."""
        if name in (*LOOPBACK_NAMES, self.host.lower(), *map(str.lower, self.names)):
            return True
        try:
            ip_address(name)
        except ValueError:
            return False
        return self.is_exposed
