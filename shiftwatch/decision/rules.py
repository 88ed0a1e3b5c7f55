"""A user's [alerts] table as rules, and what a rule makes of a size."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import msgspec

from shiftwatch.errors import SettingsError
from shiftwatch.results.audit import FindingSeverity
from shiftwatch.settings import AlertRules, AuditSettings, Levels, Switch, parse

DEFAULTS = AlertRules()
LEVEL_KEYS = {"warning", "critical"}


def parse_rules(table: Mapping[str, Any], losses: Collection[str] = ()) -> AlertRules:
    """`losses` names the user's own metrics, which a floor may be set on."""
    rules = parse(with_defaults(table), AlertRules)
    check_levels(rules, losses)
    return rules


def with_defaults(table: Mapping[str, Any]) -> dict[str, Any]:
    """A rule's table changes only the keys that it names. One level replaces both, and fixes them. {} is off.

    >>> with_defaults({"gap": {"for_batches": 2}, "psi": {"critical": 1}, "bad_data": {}})["gap"]
    {'warning': 0.02, 'critical': 0.05, 'for_batches': 2, 'adaptive': True}
    """
    defaults = msgspec.to_builtins(DEFAULTS)

    def completed(default: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        if not given:
            return {"severity": "off"} if "severity" in default else {}
        return {**({} if LEVEL_KEYS & given.keys() else default), **given}

    return {
        name: completed(defaults[name], rule) if name in defaults and isinstance(rule, Mapping) else rule
        for name, rule in table.items()
    }


def check_levels(rules: AlertRules, losses: Collection[str] = ()) -> None:
    """Refuse levels that cannot mean what their author did."""
    of_features = {f"psi.features.{name}": levels for name, levels in rules.psi.features.items()}
    for name, levels in (by_name(rules) | of_features).items():
        if not isinstance(levels, Levels):
            continue
        if not levels.thresholds and levels.for_batches > 1:
            raise SettingsError(f"The rule {name} has no level. Give it warning or critical.")
        if name in of_features and levels.for_batches > 1:
            raise SettingsError(f"The rule {name} takes levels alone. Set for_batches in psi.")
        if levels.warning is not None and levels.critical is not None:
            falls = _fires_below(name, losses)
            if falls is not None and (levels.warning < levels.critical if falls else levels.warning > levels.critical):
                raise SettingsError(
                    f"The warning level of {name}, {levels.warning:g}, lies beyond its critical level, "
                    f"{levels.critical:g}, so it could never warn. Swap the two."
                )


def _fires_below(rule: str, losses: Collection[str]) -> bool | None:
    """None for a floor on an unknown metric, which the audit refuses by name."""
    if not rule.startswith("floor:"):
        return rule == "ess"
    from shiftwatch.metrics.catalogue import catalogue

    known = catalogue((), AuditSettings()) | catalogue(("a", "b"), AuditSettings(costs=((0, 1), (1, 0))))
    known |= catalogue(("a", "b", "c"), AuditSettings())
    directions = {name: metric.higher_is_better for name, metric in known.items()} | dict.fromkeys(losses, False)
    return directions.get(rule.removeprefix("floor:"))


def by_name(rules: AlertRules) -> dict[str, Levels | Switch]:
    """Every rule, under the name that its alerts have."""
    named = {name: getattr(rules, name) for name in rules.__struct_fields__ if name != "floor"}
    return named | {f"floor:{metric}": levels for metric, levels in rules.floor.items()}


def in_force(rules: AlertRules) -> dict[str, Levels | Switch]:
    single = {"psi"} if any(levels.thresholds for levels in rules.psi.features.values()) else ()
    return {name: rule for name, rule in by_name(rules).items() if mildest(rule) != "info" or name in single}


def mildest(rule: Levels | Switch) -> FindingSeverity:
    """The least severity that a rule gives its findings. Those of a rule that is off are for information."""
    if isinstance(rule, Switch):
        return "info" if rule.severity == "off" else rule.severity
    return "warning" if rule.warning is not None else "critical" if rule.critical is not None else "info"


def grade(levels: Levels, passed: Callable[[float], bool]) -> FindingSeverity:
    if levels.critical is not None and passed(levels.critical):
        return "critical"
    return "warning" if levels.warning is not None and passed(levels.warning) else "info"


def adapts(levels: Levels) -> bool:
    """Whether a rule is judged among ordinary nights. Levels that a user writes stay fixed."""
    return levels.adaptive or not levels.thresholds


def levels_that_matter(rules: AlertRules, name: str) -> list[float]:
    """Turning a rule off silences its alert, but the verdict still goes by its default levels."""
    levels: Levels = getattr(rules, name)
    return levels.thresholds or getattr(DEFAULTS, name).thresholds
