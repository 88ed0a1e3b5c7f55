"""Each alert rule, on either side of its thresholds."""

import polars as pl
import pytest

import shiftwatch
from shiftwatch.cli.flags import read_rules
from shiftwatch.decision.rules import DEFAULTS, in_force, parse_rules
from shiftwatch.results.audit import Overlap, Weights
from shiftwatch.results.features import QualityIssue
from tests.decision.measurements import decided, feature, metric, segment, severities, shift
from tests.pipeline.samples import ROW, audit, fired, labelled_only, sides, wrong_on


@pytest.mark.parametrize(("auc", "severity"), [(0.605, None), (0.62, "warning"), (0.87, "critical")])
def test_shift_auc_is_judged_by_its_lower_bound(auc, severity):
    assert severities(shift=shift(auc)).get("shift_auc") == severity


@pytest.mark.parametrize(("psi", "p_value", "severity"), [(0.2, 1e-9, None), (0.3, 1e-9, "warning"), (0.3, 0.1, None)])
def test_psi_needs_size_and_significance(psi, p_value, severity):
    assert severities(features=(feature("age", psi, p_value),)).get("psi") == severity


@pytest.mark.parametrize(("share", "severity"), [(0.04, None), (0.05, "warning"), (0.3, "critical")])
def test_unknown_share(share, severity):
    assert severities(overlap=Overlap(share, (), share)).get("unknown_share") == severity


@pytest.mark.parametrize(("ess", "severity"), [(101, None), (99, "warning"), (19, "critical")])
def test_ess(ess, severity):
    assert severities({"ess": {"warning": 100, "critical": 20}}, weights=Weights(ess, 0.1, 9)).get("ess") == severity


@pytest.mark.parametrize(("rule", "drop", "critical"), [("gap", "gap", 0.051), ("expected_drop", "change", 0.101)])
def test_drops_are_graded_by_the_worst_metric(rule, drop, critical):
    def metrics(**drops):
        return {name: metric(**{drop: size}) for name, size in drops.items()}

    assert severities(metrics=metrics(accuracy=0.019)) == {}
    assert severities(metrics=metrics(accuracy=0.03)) == {rule: "warning"}
    assert severities(metrics=metrics(accuracy=critical)) == {rule: "critical"}
    assert severities({rule: {}}, metrics=metrics(accuracy=0.5)) == {}
    assert severities(metrics=metrics(accuracy=0.03, roc_auc=0.3)) == {rule: "critical"}


@pytest.mark.parametrize(("rise", "severity"), [(0.04, None), (0.06, "warning"), (0.13, "critical")])
def test_a_loss_is_graded_by_its_relative_rise(rise, severity):
    metrics = {"accuracy": metric(), "log_loss": metric(gap=rise * 0.8, loss=True)}
    assert severities(metrics=metrics).get("gap") == severity


def test_a_degraded_segment_is_a_finding_though_the_batch_holds():
    found = decided(segments=(segment(0.2),))
    assert (found.verdict.code, [alert.subject for alert in found.alerts]) == ("model_degraded", ["ward = 'east'"])


@pytest.mark.parametrize(("setting", "expected"), [("critical", {"bad_data": "critical"}), ("off", {})])
def test_bad_data_follows_its_switch(setting, expected):
    broken = (QualityIssue("nulls", "x0", "x0 is null.", broken=True),)
    assert severities({"bad_data": {"severity": setting}}, quality=broken) == expected


@pytest.mark.parametrize("name", in_force(DEFAULTS))
def test_a_table_changes_only_the_keys_that_it_names_and_an_empty_one_is_off(name):
    default, changed = getattr(DEFAULTS, name), getattr(parse_rules({name: {"for_batches": 2}}), name)
    assert [key for key in default.__struct_fields__ if getattr(default, key) != getattr(changed, key)] == [
        "for_batches"
    ]
    assert name not in in_force(parse_rules({name: {}}))


def test_one_level_replaces_both_in_a_table_and_keeps_the_other_on_the_command_line():
    assert parse_rules({"gap": {"critical": 0.2}}).gap.thresholds == [0.2]
    assert read_rules(["gap.critical=0.2"]).gap.thresholds == [0.02, 0.2]
    assert read_rules(["gap.warning=0.2"]).gap.thresholds == [0.2]


@pytest.mark.parametrize(
    ("rule", "milder", "worse"),
    [("gap", 0.1, 0.2), ("ess", 90, 20), ("floor.f1", 0.8, 0.7), ("floor.mae", 3, 4), ("floor.cost", 3, 4)],
)
def test_a_warning_level_beyond_the_critical_one_is_refused(rule, milder, worse):
    def table(warning, critical):
        name, _, metric = rule.partition(".")
        levels = {"warning": warning, "critical": critical}
        return {name: {metric: levels} if metric else levels}

    parse_rules(table(milder, worse))
    with pytest.raises(shiftwatch.SettingsError, match="beyond its critical level"):
        parse_rules(table(worse, milder))


def test_a_floor_without_a_level_is_refused():
    with pytest.raises(shiftwatch.SettingsError, match="floor:f1 has no level"):
        parse_rules({"floor": {"f1": {"for_batches": 2}}})


def test_a_floor_is_a_ceiling_for_a_loss_and_adds_its_metric():
    floor = {"accuracy": {"warning": 0.9, "critical": 0.5}, "log_loss": {"critical": 0.1}, "mcc": {"warning": 0.99}}
    found = audit(*sides(rows=1000), alerts={"floor": floor | {"roc_auc": {"warning": 0.5}}})
    assert fired(found) == {"floor:log_loss": "critical", "floor:accuracy": "warning", "floor:mcc": "warning"}
    assert found.alerts[0].severity == "critical"


def test_a_floor_on_a_misspelt_metric_is_refused():
    with pytest.raises(shiftwatch.ShiftwatchError, match="accuracy"):
        audit(*sides(rows=1000), alerts={"floor": {"acuracy": {"warning": 0.9}}})


def test_a_floor_without_labels_judges_the_expected_value():
    validation, production = sides(rows=1000)
    (alert,) = audit(validation, production.drop("label"), alerts={"floor": {"accuracy": {"warning": 0.9}}}).alerts
    assert "Expected" in alert.message


def test_one_label_does_not_break_a_floor():
    validation, production = sides(rows=1000)
    batch = labelled_only(wrong_on(production, ROW < 1), ROW < 1)
    assert audit(validation, batch, alerts={"floor": {"accuracy": {"critical": 0.5}}}).alerts == ()


def test_a_floor_counts_labelled_rows_in_unknown_territory():
    validation, production = sides(rows=1000)
    batch = wrong_on(production, ROW >= 0).with_columns(pl.col("x0") + 100)
    assert "floor:accuracy" in fired(audit(validation, batch, alerts={"floor": {"accuracy": {"critical": 0.5}}}))
