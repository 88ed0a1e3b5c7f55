"""A flag for each audit setting, made from the settings model so that the two cannot differ."""

import csv
import json
import shlex
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import click
from msgspec import inspect

from shiftwatch.decision.rules import DEFAULTS, LEVEL_KEYS, parse_rules
from shiftwatch.errors import SettingsError
from shiftwatch.settings import LEARNERS, AlertRules, AuditSettings, Levels, parse

PYTHON_ONLY = ("losses",)
PLAIN_TYPES: dict[type, click.ParamType[Any]] = {inspect.IntType: click.INT, inspect.FloatType: click.FLOAT}


def _names(values: Sequence[str]) -> list[str]:
    """`--ignore a,b` is `--ignore a --ignore b`. A name that holds a comma goes in double quotes."""
    return [name for value in values for name in next(csv.reader([value], skipinitialspace=True), []) if name]


def _challengers(values: Sequence[str]) -> list[str] | dict[str, str]:
    names = _names(values)
    if not any("=" in name for name in names):
        return names
    return {name.partition("=")[0]: name.partition("=")[2] or name for name in names}


def _costs(values: Sequence[str]) -> Any:
    try:
        if values[0].lstrip().startswith(("{", "[")):
            return json.loads(",".join(values))
        return {name.strip(): float(cost) for name, cost in (pair.split("=") for pair in _names(values))}
    except ValueError:
        raise click.BadParameter("Give costs as fp=200,fn=8000, or as JSON.", param_hint="--costs") from None


def _unlabelled_as(values: Sequence[str]) -> dict[str, Any]:
    pairs = (pair.partition("=") for pair in _names(values))
    return {name.strip(): int(value) if value.strip().isdecimal() else value for name, _, value in pairs}


READERS: dict[str, Callable[[Sequence[str]], Any]] = {
    "challengers": _challengers,
    "costs": _costs,
    "unlabelled_as": _unlabelled_as,
}


def setting_options() -> list[click.Option]:
    model = inspect.type_info(AuditSettings)
    assert isinstance(model, inspect.StructType)
    return [_option(field) for field in model.fields if field.name not in PYTHON_ONLY]


def _option(field: inspect.Field) -> click.Option:
    assert isinstance(field.type, inspect.Metadata)
    text = (field.type.extra_json_schema or {})["description"]
    kind = field.type.type
    kind = kind.types[0] if isinstance(kind, inspect.UnionType) else kind
    if isinstance(kind, inspect.BoolType):
        return click.Option([f"{_flag(field.name)}/{_flag('no_' + field.name)}"], default=None, help=text)
    choices = LEARNERS if field.name == "learner" else getattr(kind, "values", None)
    several = isinstance(kind, inspect.VarTupleType | inspect.DictType | inspect.StructType)
    return click.Option(
        [_flag(field.name)],
        type=click.Choice(choices) if choices else PLAIN_TYPES.get(type(kind), click.STRING),
        multiple=several,
        metavar="A,B,..." if several else None,
        help=text if field.default in (None, ()) else f"{text}  [default: {field.default}]",
    )


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _given(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


def read_settings(flags: Mapping[str, Any]) -> AuditSettings:
    values = {
        name: READERS.get(name, _names)(value) if isinstance(value, tuple) else value
        for name, value in _given(flags).items()
    }
    try:
        return parse(values, AuditSettings)
    except SettingsError as error:
        raise click.UsageError(str(error)) from None


def read_rules(lines: Sequence[str]) -> AlertRules:
    """Each line is one of a job's [alerts] table. What a line does not name keeps its default."""
    try:
        table = tomllib.loads("\n".join(lines))
        for name, given in table.items():
            if isinstance(default := getattr(DEFAULTS, name, None), Levels) and isinstance(given, dict):
                with suppress(SettingsError):  # the other default level gives way where it is on the wrong side
                    both = {"warning": default.warning, "critical": default.critical} | given
                    if LEVEL_KEYS & given.keys() and parse_rules({name: both}):
                        table[name] = both
        return parse_rules(table)
    except (tomllib.TOMLDecodeError, SettingsError) as error:
        raise click.BadParameter(f"{error} Give a rule as shift_auc.warning=0.7.", param_hint="--alert") from None


def command_line(words: Sequence[str], flags: Mapping[str, Any]) -> str:
    """The command with these words and flags, quoted for a shell."""
    line = ["shiftwatch", *words]
    for name, value in _given(flags).items():
        for item in value if isinstance(value, tuple) else (value,):
            line += [_flag(name if item else f"no_{name}")] if isinstance(item, bool) else [_flag(name), str(item)]
    return shlex.join(line)
