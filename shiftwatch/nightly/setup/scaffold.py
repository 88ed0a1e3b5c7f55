"""`init`: a first job, from the names in a database. What the names do not settle is asked for, never guessed."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment

from shiftwatch.errors import SettingsError, suggest
from shiftwatch.resources import resource
from shiftwatch.sources.loading import open_warehouse
from shiftwatch.sources.postgres.url import Url, is_url
from shiftwatch.sources.quoting import quote_name

# For each flag, the names that people give to such a thing, likeliest first.
USUAL_NAMES = {
    "validation": (r".*valid.*|val", r".*(holdout|reference|baseline).*|(.*[_.])?(test|eval)(_.*)?"),
    "production": (r".*(prediction|production).*|prod", r".*(score|scoring|inference|serving|live|current|batch).*"),
    "labels": (r".*(label|outcome|truth|actual).*",),
    "label": (r"label|y_true|true_label|ground_truth", r"target|outcome|actual|truth|y"),
    "score": (r"score|y_score|y_pred_proba|y_prob|model_score", r"(predicted_|pred_)?prob(a|ability)?"),
    "prediction": (r"prediction|y_pred|y_hat|predicted(_label|_class|_value)?|pred",),
    "id": (r"id|(row|prediction|request|record)_id|uuid",),
    "batch-column": (r"batch(_id|_name|_date)?",),
    "time-column": (
        r"(scor|predict|infer|serv).*",
        r"(event|created|logged|request).*|ts|time(stamp)?|date(time)?|day|dt",
        r"(?!.*(birth|dob)).*",
    ),
}
CLASS_SCORE = re.compile(r"((?:y_pred_proba|score|probability|proba|prob)_).+", re.IGNORECASE)
SCHEDULES = {"hour": "10 * * * *", "day": "30 2 * * *", "week": "30 2 * * 1", "month": "30 2 1 * *"}
PASSWORD_NOTE = "The password is not in the job. Set PGPASSWORD where it runs, or use ~/.pgpass."
Columns = dict[str, str]  # name, type
Given = Mapping[str, str | None]  # by flag


class Table(NamedTuple):
    sql: str
    columns: Columns


class Scaffold(NamedTuple):
    text: str
    choices: dict[str, str]  # by flag
    notes: list[str]


def scaffold(path: Path, database: str, given: Given, period: str, timezone: str) -> Scaffold:
    tables = _tables(database)
    names = _choose_tables(tables, given)
    validation, production = tables[names["validation"]], tables[names["production"]]
    labels = tables.get(names.get("labels", ""))
    roles = _choose_roles(validation.columns, production.columns, labels.columns if labels else {}, given)
    if not (labels and {roles["id"], roles["label"]} <= labels.columns.keys()):
        if given.get("labels"):
            raise SettingsError(f"Cannot tell how to join {given['labels']}. Name its columns with --id and --label.")
        labels, names = None, {key: name for key, name in names.items() if key != "labels"}
    cut = _choose_cut(production.columns, given)
    time = cut.get("time-column") and quote_name(cut["time-column"])
    url = Url.parse(database) if is_url(database) else None
    source = {
        "database": url.public if url else _relative(Path(database), path),
        "validation": f"SELECT * FROM {validation.sql}",
        "production": f"SELECT * FROM {production.sql}"
        + (f" WHERE {time} >= $start AND {time} < $end" if time else ""),
        "labels": labels and f"SELECT * FROM {labels.sql}",
        "batch_column": cut.get("batch-column"),
    }
    jinja = Environment(trim_blocks=True, keep_trailing_newline=True)
    jinja.filters["toml"] = lambda text: json.dumps(text, ensure_ascii=False).replace("${", "$${")
    template = jinja.from_string(resource("jobs", "new.toml.jinja").read_text("utf-8"))
    audit = roles | {"time": column if (column := cut.get("time-column")) in validation.columns else None}
    notes = [PASSWORD_NOTE] if url and url.has_secrets else []
    keys = {"name": path.stem, "schedule": SCHEDULES[period], "timezone": timezone, "period": period}
    text = template.render(keys, source=source, audit=audit, notes=notes)
    return Scaffold(text, names | {role: column for role, column in roles.items() if column} | cut, notes)


def _relative(database: Path, job: Path) -> str:
    return Path(os.path.relpath(database.expanduser().resolve(), job.resolve().parent)).as_posix()


def _tables(database: str) -> dict[str, Table]:
    with open_warehouse(database, wait=10) as warehouse:
        columns = warehouse.catalog()
    tables: dict[str, Table] = {}
    for schema, table, column, kind in columns.rows():
        parts = [table] if schema is None else [schema, table]
        tables.setdefault(".".join(parts), Table(".".join(map(quote_name, parts)), {})).columns[column] = kind
    return tables


def _choose_tables(tables: dict[str, Table], given: Given) -> dict[str, str]:
    chosen: dict[str, str] = {}
    for flag in ("validation", "production", "labels"):
        free = [name for name in tables if name not in chosen.values()]
        name = _pick(flag, free, given) or (free[0] if flag == "production" and len(free) == 1 else None)
        if name:
            chosen[flag] = name
        elif flag != "labels":
            raise SettingsError(f"Cannot tell which table holds {flag}. Name it with --{flag}. {suggest('', free)}")
    return chosen


def _choose_roles(validation: Columns, production: Columns, labels: Columns, given: Given) -> dict[str, str | None]:
    shared = [name for name in validation if name in production]
    label = _pick("label", validation, given) or _only(n for n in validation if n in labels and n not in production)
    score = given["score"] if "{class}" in (given.get("score") or "") else _pick("score", shared, given)
    prefixes = [match[1] for name in shared if (match := CLASS_SCORE.fullmatch(name))]
    if score is None and len(prefixes) > 1 and len(set(prefixes)) == 1:
        score = prefixes[0] + "{class}"
    prediction = _pick("prediction", shared, given)
    key = _pick("id", production, given) or _only(n for n in production if n in labels and n.lower().endswith("id"))
    if (score or prediction) and not label:
        raise SettingsError(f"Cannot tell which column holds labels. Name it with --label. {suggest('', validation)}")
    if label and not (score or prediction):
        fix = f"Name it with --score or --prediction. {suggest('', shared)}"
        raise SettingsError(f"Cannot tell which column holds the model's output. {fix}")
    return {"label": label, "score": score, "prediction": prediction, "id": key}


def _times(columns: Columns) -> list[str]:
    return [name for name, kind in columns.items() if re.fullmatch(r"TIMESTAMP[\w ]*|DATE", kind)]


def _choose_cut(production: Columns, given: Given) -> dict[str, str]:
    times = _times(production)
    ways = {"time-column": times, "batch-column": list(production)}
    for flag in sorted(ways, key=lambda flag: not given.get(flag)):
        if column := _pick(flag, ways[flag], given):
            return {flag: column}
    if len(times) > 1:
        raise SettingsError(f"Cannot tell which column dates a row. Name it with --time-column. {suggest('', times)}")
    return {}


def _pick(flag: str, names: Iterable[str], given: Given) -> str | None:
    known = list(names)
    if wanted := given.get(flag):
        if found := _only(name for name in known if name.casefold() == wanted.casefold()):
            return found
        raise SettingsError(f"There is no {wanted!r} to use as --{flag}. {suggest(wanted, known)}")
    for pattern in USUAL_NAMES[flag]:
        if matches := [name for name in known if re.fullmatch(pattern, name, re.IGNORECASE)]:
            return _only(matches)
    return None


def _only(names: Iterable[str]) -> str | None:
    found = list(names)
    return found[0] if len(found) == 1 else None
