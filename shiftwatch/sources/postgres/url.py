"""A PostgreSQL URL, as people write it."""

import os
import re
from typing import NamedTuple, Self
from urllib.parse import quote, unquote

from shiftwatch.errors import SourceError

# Few options can hold an @. Before any other @, a question mark is part of the password.
_OPTIONS = r"[a-z_]+=[^@]*|(?:[^@]*&)?\w*(?:user|password|secret|key|name|host|options|file|cert)=.*"
_URL = re.compile(rf"(?is)postgres(?:ql)?(?:\+\w+)?://(?P<rest>.*?)(?:\?(?P<options>{_OPTIONS}))?")
_SECRET_OPTION = re.compile(r"(?i)[^=]*(password|secret|_key)=")
DEFAULT_OPTIONS = {
    "connect_timeout": "15",  # seconds; libpq would wait for ever
    "keepalives_idle": "60",  # with the next two, a server that has vanished is given up in two minutes
    "keepalives_interval": "10",
    "keepalives_count": "6",
    "fallback_application_name": "shiftwatch",
}


def is_url(database: object) -> bool:
    return "://" in str(database)


def without_secrets(database: str) -> str:
    return Url.parse(database).public if is_url(database) else database


class Url(NamedTuple):
    user: str
    password: str
    address: str  # the host, the port and the database
    options: tuple[str, ...]

    def __repr__(self) -> str:
        return self.public

    @classmethod
    def parse(cls, text: str) -> Self:
        """A password from a variable is seldom encoded, and libpq would quote its pieces as a wrong host or port."""
        if not (url := _URL.fullmatch(text.strip())):
            fix = "Give a DuckDB file, or postgresql://HOST/NAME. A path on S3 is a source, and needs no database."
            raise SourceError(f"The database is a URL of a kind that is not read. {fix}")
        account, _, address = url["rest"].rpartition("@")
        user, _, password = account.partition(":")
        if not all(re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", host) for host in address.partition("/")[0].split(",")):
            raise SourceError("The database's URL has a port that is no number. End it with HOST:PORT/NAME.")
        return cls(user, password, address, tuple(filter(None, (url["options"] or "").split("&"))))

    @property
    def has_secrets(self) -> bool:
        return bool(self.password) or any(map(_SECRET_OPTION.match, self.options))

    @property
    def public(self) -> str:
        """Without its secrets, which libpq then takes from PGPASSWORD or ~/.pgpass."""
        return self._written(_encoded(self.user), [each for each in self.options if not _SECRET_OPTION.match(each)])

    @property
    def private(self) -> str:
        from_environment = {"connect_timeout"} if os.environ.get("PGCONNECT_TIMEOUT") else set()
        defaults = [f"{name}={value}" for name, value in DEFAULT_OPTIONS.items() if name not in from_environment]
        given = ["=".join(map(_encoded, option.split("=", 1))) for option in self.options]
        account = _encoded(self.user) + f":{_encoded(self.password)}" * bool(self.password)
        return self._written(account, [*defaults, *given])  # of two, the later counts

    def _written(self, account: str, options: list[str]) -> str:
        return f"postgresql://{account + '@' if account else ''}{self.address}{'?' * bool(options)}{'&'.join(options)}"


def _encoded(text: str) -> str:
    return quote(unquote(text, errors="surrogateescape"), safe="", errors="surrogateescape")
