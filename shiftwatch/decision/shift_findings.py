"""Findings about how far the batch has moved. Where nights differ, a move without a consequence raises no alert."""

from collections.abc import Mapping

import numpy as np

from shiftwatch.decision.faults.fault import Fault
from shiftwatch.decision.ordinary import FEWEST_NIGHTS, HIGH_QUANTILE, Ordinary
from shiftwatch.decision.rules import adapts, grade
from shiftwatch.errors import SettingsError, suggest
from shiftwatch.formatting import show_psi
from shiftwatch.results.audit import Finding, Measurements
from shiftwatch.results.estimate import SIGNIFICANCE
from shiftwatch.results.features import FeatureDrift
from shiftwatch.settings import AlertRules

SMALLEST_SHIFT_AUC = 0.52  # a large batch makes any difference significant
SURGE = "Check whether the pipeline writes it in place of real values. If the change is real, accept it."
UNUSUAL_PSI = 5  # times the PSI of the nights at this quantile: a holiday stays within it


def shift_auc(measured: Measurements, ordinary: Ordinary, rules: AlertRules, broken: bool) -> list[Finding] | None:
    auc, low, p_value = measured.shift.auc, measured.shift.low, measured.shift.p_value
    if auc is None or low is None or p_value is None:
        return None
    earlier = ordinary.figures(lambda night: night.shift.auc)
    usual = len(earlier) >= FEWEST_NIGHTS and low <= np.quantile(earlier, HIGH_QUANTILE)
    explained = rules.shift_auc.adaptive and ordinary.known and (ordinary.differ or broken or usual)
    severity = "info" if explained else grade(rules.shift_auc, low.__ge__)
    if severity == "info" and (auc < SMALLEST_SHIFT_AUC or p_value >= SIGNIFICANCE):
        return []
    message = f"Shift AUC is {auc:.2f}, and surely above {low:.2f}: the batch differs from validation."
    return [Finding("shift_auc", None, severity, message, "shift_harmless", size=auc)]


def psi(
    measured: Measurements, ordinary: Ordinary, rules: AlertRules, faults: Mapping[str, Fault]
) -> list[Finding] | None:
    columns = [feature.name for feature in measured.features] + [column.name for column in measured.left_out]
    if unknown := [name for name in rules.psi.features if name not in columns]:
        raise SettingsError(f"psi.features names {unknown[0]!r}, which is no feature. {suggest(unknown[0], columns)}")
    if measured.shift.auc is None:
        return None
    found = (_drift(feature, ordinary, rules, faults.get(feature.name)) for feature in measured.features)
    return sorted(filter(None, found), key=lambda finding: -(finding.size or 0))


def _drift(feature: FeatureDrift, ordinary: Ordinary, rules: AlertRules, fault: Fault | None) -> Finding | None:
    name, levels = feature.name, rules.psi.features.get(feature.name, rules.psi)
    severity = grade(levels, feature.psi.__ge__)
    if not feature.drifted and (severity == "info" or feature.p_value >= SIGNIFICANCE):
        return None
    message = f"{name!r} has drifted: its PSI is {show_psi(feature.psi)}."
    if fault and fault.kind == "surge":
        return Finding("psi", name, severity, fault.message, "shift_harmless", SURGE, feature.psi, kind=fault.kind)
    usual = ordinary.columns.get(name)
    by_calendar = feature.batch_level and not (usual and ordinary.differ and not usual.calendar)
    if adapts(levels) and (fault or by_calendar):
        return None
    if adapts(levels) and usual and (summary := ordinary.measured.summary):
        high = float(np.quantile(usual.recent.of(lambda night: night.psi), HIGH_QUANTILE))
        if summary.columns[name].psi < UNUSUAL_PSI * high:
            return None
        message = f"{message[:-1]}, and on ordinary nights up to {show_psi(high).lstrip('<')}."
        severity = "info" if ordinary.differ else severity
    return Finding("psi", name, severity, message, "shift_harmless", size=feature.psi)
