"""Did the data change, or is the model broken? Covariate shift audits for deployed models."""

from typing import TYPE_CHECKING, Any

from shiftwatch.errors import DataError, SettingsError, ShiftwatchError, SourceError, StoreError
from shiftwatch.version import __version__

if TYPE_CHECKING:
    from shiftwatch.api import Result, audit

__all__ = [
    "DataError",
    "Result",
    "SettingsError",
    "ShiftwatchError",
    "SourceError",
    "StoreError",
    "__version__",
    "audit",
]


def __dir__() -> list[str]:
    return __all__  # so that help() and completion find the names that load late


def __getattr__(name: str) -> Any:
    # The modelling libraries load on first use, so that `--help` and `history` start at once.
    if name in ("Result", "audit"):
        from shiftwatch import api

        return getattr(api, name)
    raise AttributeError(f"module 'shiftwatch' has no attribute {name!r}")
