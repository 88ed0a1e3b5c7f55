"""Matches column names across spellings."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from shiftwatch.errors import SettingsError, suggest


def fold(name: str) -> str:
    """
    >>> fold(" Length of Stay") == fold("length_of_stay")
    True
    """
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def in_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (name.casefold(), name))


class Names:
    """The columns of one source. An exact spelling wins; otherwise letter case and spacing do not matter."""

    def __init__(self, columns: Iterable[str], where: str) -> None:
        self.columns = tuple(columns)
        self.where = where
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for column in self.columns:
            self._spellings[fold(column)].append(column)

    def find(self, name: str) -> str | None:
        spellings = self._spellings.get(fold(name), [])
        if name in spellings:
            return name
        if len(spellings) > 1:
            raise SettingsError(f"{name!r} could be any of {spellings} in {self.where}. Rename all but one of them.")
        return spellings[0] if spellings else None

    def require(self, name: str, setting: str) -> str:
        found = self.find(name)
        if found is None:
            raise SettingsError(f"No column {name!r} ({setting}) in {self.where}. {suggest(name, self.columns)}")
        return found
