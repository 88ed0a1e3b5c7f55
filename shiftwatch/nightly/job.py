"""A job: what to audit, when, where to keep the results and whom to notify."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from msgspec import Meta
from msgspec.structs import asdict, replace

from shiftwatch.alerts.channels import Channel, by_name
from shiftwatch.alerts.channels.base import check_url
from shiftwatch.decision.rules import check_levels, with_defaults
from shiftwatch.errors import SettingsError
from shiftwatch.nightly.cron import check_schedule
from shiftwatch.runtime.environment import Environment, hide
from shiftwatch.settings import AlertRules, AuditSettings, Count, Positive, Settings, parse
from shiftwatch.sources.files.decoding import read_text
from shiftwatch.sources.postgres.url import is_url
from shiftwatch.zones import zone_named

Period = Literal["hour", "day", "week", "month"]
Text = Annotated[str, Meta(min_length=1)]
Batches = Annotated[int, Meta(ge=0, le=10_000)]
MISSED_RUNS = 7  # that a batch whose labels are due to be filled in can wait for
USE_SLASHES = "Write paths with forward slashes, as in data/validation.parquet."


class Source(Settings, frozen=True):
    validation: Text
    production: Text
    database: Text | None = None
    labels: Text | None = None
    golden: Text | None = None
    batch_column: Text | None = None
    setup: tuple[str, ...] = ()
    wait_seconds: Annotated[float, Meta(ge=0)] = 60


class JobKeys(Settings, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    source: Source
    schedule: str | None = None
    timezone: str = "UTC"
    period: Period = "day"
    time_limit_minutes: Positive = 120
    catch_up_batches: Batches = 48
    late_label_batches: Batches = 35
    forecast_batches: Batches = 90
    keep_batches: Count | None = None
    public_url: str | None = None
    heartbeat_url: str | None = None
    evidently: bool = True
    evidently_workspace: Text | None = None
    audit: AuditSettings = AuditSettings()
    alerts: AlertRules = AlertRules()
    notify: tuple[Channel, ...] = ()


class JobFile(JobKeys, frozen=True, kw_only=True):
    output: Text = "audits"


class Job(JobKeys, frozen=True, kw_only=True):
    path: Path
    output: Path
    secrets: dict[str, str] = {}  # each value, and what to show in its place

    def __repr__(self) -> str:
        return f"Job({self.name!r})"

    @property
    def zone(self) -> ZoneInfo:
        return zone_named(self.timezone)

    @property
    def time_limit_seconds(self) -> float:
        return 60 * self.time_limit_minutes

    def locate(self, path: str | None) -> Path | None:
        return None if path is None else self.path.parent / Path(path).expanduser()

    def batch_settings(self) -> AuditSettings:
        """The audit's settings. A batch column tells any two batches apart, so it is no feature."""
        column = self.source.batch_column
        return replace(self.audit, ignore=(*self.audit.ignore, column)) if column else self.audit

    def hide(self, text: str) -> str:
        return hide(text, self.secrets)


def load_job(path: str | Path, *, read_only: bool = False) -> Job:
    """Read and check a job file. `read_only` is enough to read its history, and needs none of its secrets."""
    file, environment = Path(path).absolute(), Environment()
    try:
        values = _read(file)
        if read_only:
            values = {key: value for key, value in values.items() if key not in ("notify", "heartbeat_url")}
        values = {key: environment.expand(value, key, required=not read_only) for key, value in values.items()}
        if isinstance(values.get("alerts"), dict):
            values["alerts"] = with_defaults(values["alerts"])
        keys = asdict(parse({"name": file.stem} | values, JobFile))
        keys["name"] = unicodedata.normalize("NFC", keys["name"])  # macOS types an accent as a second character
        keys["output"] = file.parent / Path(_plain_path(keys["output"], "output")).expanduser()
        if rule := keys["audit"].unlabelled_as:
            keys["late_label_batches"] = max(keys["late_label_batches"], rule.after_batches + MISSED_RUNS)
        job = Job(**keys, path=file, secrets=environment.secrets)
        _check(job)
    except SettingsError as error:
        raise SettingsError(f"{path}: {hide(str(error), environment.secrets)}") from None
    return job


def job_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and the .toml files in the folders named."""
    files: list[Path] = []
    for path in paths:
        found = sorted(path.glob("[!.]*.toml")) if path.is_dir() else [path]
        if not found:
            raise SettingsError(f"{path} holds no .toml job file. Write one with `shiftwatch init`.")
        files += found
    return list({file.resolve(): file for file in files}.values())


def _read(file: Path) -> dict[str, Any]:
    try:
        text = read_text(file)
    except FileNotFoundError:
        raise SettingsError("There is no such file. Check the path, or write a job with `shiftwatch init`.") from None
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"Cannot read it: {cause}. Name a readable TOML file, saved as UTF-8.") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if re.search(r"Unescaped '\\'|Invalid hex value|not a Unicode scalar", str(error)):
            raise SettingsError(f"A backslash in double quotes starts an escape: {error}. {USE_SLASHES}") from None
        raise SettingsError(f"The file is not valid TOML: {error}. Correct that line.") from None


def _check(job: Job) -> None:
    zone_named(job.timezone)
    check_levels(job.alerts)
    by_name(job.notify)  # refuses two channels of one name
    for key in ("public_url", "heartbeat_url"):
        if (url := getattr(job, key)) is not None:
            check_url(url, key)
    if job.schedule is not None:
        check_schedule(job.schedule)
    if job.source.labels and not (job.audit.id and job.audit.label):
        raise SettingsError("source.labels is joined by id. Set audit.id and audit.label to its two columns.")
    if job.source.golden and not (job.audit.label and (job.audit.score or job.audit.prediction)):
        raise SettingsError("source.golden compares a label with an output. Set audit.label, and score or prediction.")
    if not is_url(job.source.database):
        _plain_path(job.source.database or "", "source.database")
    _plain_path(job.evidently_workspace or "", "evidently_workspace")
    for key in ("validation", "production", "labels", "golden"):
        source = getattr(job.source, key) or ""
        if re.search(r"\.(sql|parquet|csv|tsv|jsonl?|ndjson|xlsx|gz)\Z", source, re.I) and "'" not in source:
            _plain_path(source, f"source.{key}")


def _plain_path(path: str, key: str) -> str:
    # In double quotes, TOML has already turned the \n of "data\new.csv" into a line break.
    if re.search(r"[\b\t\n\f\r]", path) or ("\\" in path and os.sep != "\\"):
        raise SettingsError(f"The path in {key} has a backslash. {USE_SLASHES}")
    return path
