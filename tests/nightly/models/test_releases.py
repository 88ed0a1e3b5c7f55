"""Model versions and releases."""

import json

import numpy as np
import polars as pl
import pytest

import shiftwatch
from shiftwatch.errors import SettingsError
from shiftwatch.nightly.backtest import backtest
from shiftwatch.nightly.runner import Plan, run_job
from shiftwatch.nightly.store.history import job_status, latest_audit
from tests.nightly.shop import BY_TIME, Shop, cli, day, rows

ROLES = {"label": "label", "score": "score", "id": "id"}
VERSIONED = 'model_version = "version"'


def scored(version, count, seed, **how):
    """v7 sees less than v8, so each is broken by the other's standard."""
    frame = rows(count, seed, **how).with_columns(version=pl.lit(version, pl.String))
    return frame.with_columns(score=1 / (1 + (-pl.col("x") - pl.col("z")).exp())) if version == "v7" else frame


def serve(shop, job, number, *frames):
    at = pl.lit(f"{day(number)}T12:00:00").str.to_datetime()
    shop.append("predictions", pl.concat(frames).with_columns(scored_at=at))
    run_job(job, Plan(date=day(number)))
    return latest_audit(job, day(number))


def validate_on(shop, *frames):
    shop.sql("DROP TABLE validation")
    shop.append("validation", pl.concat(frames))


@pytest.fixture
def versioned(shop, hook):
    validate_on(shop, scored("v7", 800, 100), scored("v8", 800, 101))
    return shop.job(audit=VERSIONED, tail=hook.notify)


def test_each_version_equals_an_audit_of_its_own_rows():
    validation = pl.concat([scored("v6", 300, 1), scored("v7", 600, 2), scored("v8", 600, 3)])
    batch = pl.concat([scored("v7", 600, 4), scored("v8", 200, 5, broken=True), scored(None, 9, 6)])
    validation, batch = (side.sample(fraction=1, shuffle=True, seed=0) for side in (validation, batch))
    result = shiftwatch.audit(validation, batch, model_version="version", **ROLES)
    audit = result.audit
    for version in audit.versions:
        sides = [side.filter(version=version.version).drop("version") for side in (validation, batch)]
        alone = shiftwatch.audit(*sides, **ROLES)
        assert version.metrics == alone.audit.metrics
        own = result.weights[(validation["version"] == version.version).to_numpy()]
        np.testing.assert_allclose(own, alone.weights * own.mean())
        assert own.sum() / len(validation) == pytest.approx(len(sides[1]) / 800)
    assert {(alert.rule, alert.subject) for alert in audit.alerts} == {("gap", "v8"), ("unjudged", "(none)")}
    assert (audit.verdict.code, audit.version, audit.rows.production) == ("model_degraded", "v8", 809)
    assert result.unknown_rows[batch["version"].is_null().to_numpy()].all()


def test_a_missing_version_column_is_named():
    with pytest.raises(SettingsError, match=r"'version' \(model_version\) in validation"):
        shiftwatch.audit(rows(99, 0), scored("v8", 99, 1), model_version="version", **ROLES)


def test_the_command_excuses_a_tiny_canary_and_names_a_shared_fault_once(tmp_path):
    pl.concat([scored("v7", 500, 1), scored("v8", 500, 2), scored("v9", 500, 3)]).write_csv(tmp_path / "v.csv")
    batch = pl.concat([scored("v7", 300, 4), scored("v8", 300, 5), scored("v9", 4, 6)])
    batch.drop("z").write_csv(tmp_path / "p.csv")
    flags = [word for name, column in ROLES.items() for word in (f"--{name}", column)]
    printed = cli("audit", tmp_path / "v.csv", tmp_path / "p.csv", *flags, "--model-version", "version", "--json")
    alerts = [alert for alert in json.loads(printed.stdout)["alerts"] if alert["rule"] != "score_shift"]
    assert [(alert["rule"], alert["subject"]) for alert in alerts] == [("bad_data", "z")]


def test_a_broken_canary_is_its_own_incident_until_it_is_rolled_back(shop, versioned, hook):
    assert serve(shop, versioned, 1, scored("v7", 400, 1)).alerts == ()
    audit = serve(shop, versioned, 2, scored("v7", 400, 2), scored("v8", 200, 52, broken=True))
    assert (audit.release, job_status(versioned).latest.version) == ("v8", "v7")
    for number in (3, 4):  # the other version's passes say nothing of it
        unlabelled = scored("v8", 200, 50 + number).with_columns(label=pl.lit(None, pl.Int64))
        serve(shop, versioned, number, scored("v7", 400, number), unlabelled)
    assert [alert.key for alert in job_status(versioned).firing] == ["gap/v8"]
    for number in (5, 6):
        serve(shop, versioned, number, scored("v7", 400, number))
    assert [post["status"] for post in hook.posts] == ["firing", "resolved"]
    assert "v7" not in json.dumps(hook.posts[0])
    assert [m.status for night in backtest(versioned) for m in night.messages] == ["firing", "resolved"]


def test_accepting_one_version_hides_no_other(shop, versioned):
    serve(shop, versioned, 1, scored("v7", 400, 1), scored("v8", 300, 51, broken=True))
    assert cli("accept", shop.path, "--subject", "v8", "--note", "On purpose").exit_code == 0
    audit = serve(shop, versioned, 2, scored("v7", 400, 2, broken=True), scored("v8", 300, 52, broken=True))
    assert [alert.key for alert in audit.alerts] == ["gap/v7"]


def test_a_version_without_validation_is_a_finding_until_it_has_some(shop, versioned):
    audit = serve(shop, versioned, 1, scored("v9", 400, 1))
    assert ([a.key for a in audit.alerts], audit.metrics, audit.verdict.code) == (["unjudged/v9"], {}, "inconclusive")
    assert "Version v9 has no validation rows" in cli("check", shop.path, "--date", day(1)).output
    shop.append("validation", scored("v9", 800, 102))
    run_job(versioned, Plan(date=day(1)))
    assert (latest_audit(versioned, day(1)).verdict.code, job_status(versioned).firing) == ("stable", ())


@pytest.mark.parametrize("seed", [100, 101], ids=["scored again", "other rows"])
def test_a_release_starts_the_outputs_afresh_and_more_rows_do_not(tmp_path, seed):
    shop = Shop(tmp_path)
    validate_on(shop, scored("v7", 800, 100))
    job = shop.job(audit='ignore = ["version"]')
    for number in range(1, 9):
        serve(shop, job, number, scored("v7", 300, number))
    shop.append("validation", scored("v7", 400, 102))
    grown = serve(shop, job, 9, scored("v7", 300, 9))
    assert (grown.release, grown.ordinary.observed is None) == (None, False)
    assert [alert.rule for alert in serve(shop, job, 10, scored("v7", 300, 10, broken=True)).alerts] == ["gap"]
    validate_on(shop, scored("v8", 800, seed))
    first, second = (serve(shop, job, number, scored("v8", 300, number)) for number in (11, 12))
    assert (first.release, second.release, first.alerts, job_status(job).firing) == ("new model", None, (), ())
    assert (second.ordinary.observed, second.ordinary.nights, set(second.ordinary.psi)) == (None, 11, {"x", "z"})


def test_a_vanished_column_and_a_rolling_validation_set_are_no_releases(shop):
    for number in (1, 2):
        shop.night(number)
    run_job(shop.job(), Plan(date=day(1)))
    run_job(job := shop.job(production=BY_TIME.replace("(scored_at)", "(scored_at, z)")), Plan(date=day(2)))
    assert latest_audit(job, day(2)).release is None
    releases = []
    for number in (3, 4, 5):
        validate_on(shop, rows(800, 100 + number))
        releases.append(serve(shop, shop.job(), number, rows(400, number)).release)
    assert releases == ["new model", None, None]
