"""Keeping homes the same through a git remote. Start at `commands.py`."""

from mnemo.exchange.sync.commands import Synced, SyncStatus, init, status, sync

__all__ = ["SyncStatus", "Synced", "init", "status", "sync"]
