"""Every expected failure, each with a stable code and a remedy."""

import errno


class MnemoError(Exception):
    """A failure that a caller can act on: `message` says what failed, `hint` what to do."""

    code = "failed"
    exit_status = 1

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    @staticmethod
    def coded(code: str, message: str, hint: str) -> "MnemoError":
        """A failure as another process reported it."""
        error = MnemoError(message, hint)
        error.code = code
        return error

    def __str__(self) -> str:
        return f"{self.message} {self.hint}"


class UsageError(MnemoError):
    """The command was called wrongly: an unknown flag, type or date."""

    code = "usage"
    exit_status = 2


class InvalidInput(MnemoError):
    """Text or a file that cannot be taken: empty, malformed or past a limit."""

    code = "invalid_input"


class NotFound(MnemoError):
    code = "not_found"


class Ambiguous(MnemoError):
    code = "ambiguous"


class Outdated(MnemoError):
    """A write that started from a version which has been replaced since."""

    code = "outdated"


class Forbidden(MnemoError):
    code = "forbidden"


class ConfigError(MnemoError):
    code = "bad_config"


class MissingExtra(MnemoError):
    code = "missing_extra"

    @classmethod
    def named(cls, extra: str) -> "MissingExtra":
        return cls(
            f"This needs mnemo's `{extra}` extra, which is not installed.",
            f"In a clone of mnemo, run: pip install '.[{extra}]'",
        )


class ModelUnavailable(MnemoError):
    """The embedding model cannot be loaded or reached. Writes and keyword search go on without it."""

    code = "model_unavailable"


class StorageError(MnemoError):
    code = "storage"

    @classmethod
    def of(cls, error: OSError) -> "StorageError":
        hint = "Check that the path exists and that the disk is healthy."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            hint = "Free some disk space and try again."
        elif error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST):
            hint = (
                "Make it writable, or point MNEMO_HOME at a folder that is. "
                "Inside an agent's sandbox, use mnemo's MCP tools, which run outside it."
            )
        return cls(f"Cannot use {error.filename or 'the disk'}: {error.strerror or error}.", hint)


class NewerFormat(StorageError):
    code = "newer_format"


class Busy(StorageError):
    code = "busy"


class CacheDamaged(StorageError):
    """A derived index was found damaged and has been discarded; the same call will rebuild it."""

    code = "cache_damaged"
