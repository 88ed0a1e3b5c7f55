"""`${NAME}` in a job file, and keeping what it brought in out of everything that we write."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from shiftwatch.errors import SettingsError

VARIABLE = re.compile(r"\$(?P<escape>\$)?\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")
PRIVATE_KEYS = ("source", "notify", "heartbeat_url")  # the other keys are shown in reports by their nature
SHORTEST_SECRET = 4  # hiding a value such as "1" would garble every message


class Environment:
    """Expands parsed values, so that a quote or a line break in a variable cannot change the file's structure."""

    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}

    def expand(self, value: Any, key: str, *, required: bool) -> Any:
        if isinstance(value, dict):
            return {name: self.expand(inner, key, required=required) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.expand(inner, key, required=required) for inner in value]
        if isinstance(value, str):
            return VARIABLE.sub(partial(self._read, key=key, required=required), value)
        return value

    def _read(self, match: re.Match[str], key: str, required: bool) -> str:
        name, private = match["name"], key in PRIVATE_KEYS
        if match["escape"]:
            return match[0][1:]
        if value := os.environ.get(name):
            if private and len(value) >= SHORTEST_SECRET:
                self.secrets[value] = f"${{{name}}}"
            return value
        if match["default"] is not None:
            return match["default"]
        if private and not required:
            return match[0]
        raise SettingsError(f"The environment variable {name}, used in {key}, is not set. Set it where the job runs.")


def hide(text: str, secrets: Mapping[str, str]) -> str:
    """Put each secret's name in its place, also where a message has put it on one line or cut it short.

    >>> hide("password=hunter2 refused in: password=hunt...", {"hunter2": "${PASSWORD}"})
    'password=${PASSWORD} refused in: password=${PASSWORD}...'
    """
    forms: dict[str, str] = {}
    for secret, name in secrets.items():
        line = " ".join(secret.split())
        if "..." in text:
            forms |= {f"{line[:length]}...": f"{name}..." for length in range(SHORTEST_SECRET, len(line))}
        forms |= {secret: name, line or secret: name}
    present = sorted((form for form in forms if form in text), key=len, reverse=True)
    return re.sub("|".join(map(re.escape, present)), lambda match: forms[match[0]], text) if present else text
