"""How a terminal shows each reply. Importing this registers the views."""

from mnemo.cli.views import agents, home, memories

__all__ = ["agents", "home", "memories"]
