"""When an alert starts, worsens and resolves."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shiftwatch.alerts import tracking
from shiftwatch.alerts.channels import Webhook
from shiftwatch.errors import StoreError
from shiftwatch.settings import Levels, PsiLevels, Switch
from tests.alerts.audits import Nights, day


def story(sent):
    return [
        (notification.status, notification.annotations.batch, *(alert.key for alert in notification.alerts))
        for notification in sent
    ]


def test_an_alert_is_sent_when_it_starts_worsens_or_resolves(nights, sent):
    job = nights()
    for number, alerts in enumerate([[], ["psi"], ["psi"], ["!psi"], ["!psi"], ["psi"], [], []]):
        for _ in range(2):
            assert len(job.run(number, *alerts)) == len(alerts)
    assert story(sent) == [("firing", day(1), "psi"), ("firing", day(3), "psi"), ("resolved", day(7), "psi")]
    assert [notification.severity for notification in sent] == ["warning", "critical", "critical"]
    assert [(event.status, event.delivered) for event in job.alerts.events()] == [
        ("firing", True),
        ("firing", True),
        ("resolved", True),
    ]


def test_a_resolution_comes_before_a_new_alert_and_names_what_still_fires(nights, sent):
    nights().run(-1, "psi", "shift_auc"), nights().run(0, "shift_auc")
    nights().run(1, "shift_auc", "!gap")
    assert story(sent)[1:] == [("resolved", day(1), "psi"), ("firing", day(1), "gap")]
    assert "Still firing: gap (critical), shift_auc (warning)" in sent[1].paragraphs()


def test_several_alerts_of_one_rule_are_one_at_the_worst_severity(nights):
    assert [(alert.rule, alert.severity) for alert in nights().run(0, "psi", "!psi")] == [("psi", "critical")]


def test_for_batches_counts_batches_in_a_row_and_not_reruns(nights, sent):
    job = nights(psi=PsiLevels(0.25, 1, for_batches=2))
    assert not job.run(0, "psi") + job.run(0, "psi", revision=2) + job.run(1) + job.run(2, "psi")
    assert [job.run(number, "!psi")[0].severity for number in (3, 4)] == ["warning", "critical"]
    assert story(sent) == [("firing", day(3), "psi"), ("firing", day(4), "psi")]


def test_for_batches_passes_over_a_batch_that_could_not_judge(nights, sent):
    job = nights(gap=Levels(0.02, for_batches=2))
    job.run(0, "gap"), job.run(1, labelled=0), job.run(2, "gap")
    assert story(sent) == [("firing", day(2), "gap")]


def test_late_labels_can_complete_a_row_of_batches(nights, sent):
    job = nights(gap=Levels(0.02, for_batches=3))
    job.run(0, "gap"), job.run(1, labelled=0), job.run(2, "gap"), job.run(1, "gap", revision=2)
    job.run(1, revision=3)
    assert story(sent) == [("firing", day(1), "gap")]  # batch 2 still shows it


def test_an_older_batch_never_resolves_a_newer_batch(nights, sent):
    job = nights()
    job.run(5, "psi"), job.run(3), job.run(4, quiet=True), job.run(3, revision=2)
    assert (story(sent), job.firing()) == ([("firing", day(5), "psi")], ["psi"])


def test_a_resolved_alert_does_not_come_back_with_a_revision_of_its_batch(nights, sent):
    job = nights()
    job.run(0, "psi/age", labelled=0), job.recover(1)
    assert job.run(0, "psi/age", revision=2)
    job.run(0, revision=3), job.run(0, "!psi/age", revision=4)
    assert [notification.status for notification in sent] == ["firing", "resolved"]


def test_late_labels_raise_an_alert_even_behind_a_healthy_batch(nights, sent):
    job = nights()
    job.run(0, labelled=0), job.run(1), job.run(0, "gap", revision=2), job.run(1)
    assert job.firing() == ["gap"]
    job.run(2)
    assert story(sent) == [("firing", day(0), "gap"), ("resolved", day(2), "gap")]


@pytest.mark.parametrize("rule", ["gap", "floor:accuracy"])
def test_with_labels_always_three_days_late_an_alert_starts_and_resolves_once(nights, sent, rule):
    job = nights(floor={"accuracy": Levels(0.8)})
    for tonight in range(14):
        job.run(tonight, labelled=0)
        if (late := tonight - 3) >= 0:
            job.run(late, *([rule] if 2 <= late <= 6 else []), revision=2)
    assert story(sent) == [("firing", day(2), rule), ("resolved", day(8 if rule == "gap" else 7), rule)]


def test_an_expected_value_resolves_a_floor_only_until_labels_have_shown_it(nights, sent):
    job, rule = nights(floor={"accuracy": Levels(0.8)}), "floor:accuracy"
    job.run(0, rule, labelled=0), job.run(1, labelled=0)
    job.run(0, rule, revision=2), job.run(2, rule, labelled=0)
    for number in range(3, 13):
        job.run(number, labelled=0)
    job.run(1, revision=2)
    assert story(sent) == [("firing", day(0), rule), ("resolved", day(1), rule)] * 2
    assert sent[-1].annotations.revision == 2


def test_too_small_an_effective_sample_resolves_no_rule_on_the_model(nights):
    job = nights()
    job.run(0, "gap", "expected_drop", "!bad_data"), job.run(1, "ess", verdict="inconclusive")
    job.run(2, "ess", verdict="inconclusive")
    assert job.firing() == ["ess", "expected_drop", "gap"]


def test_while_labels_trickle_in_thinly_labelled_batches_do_not_resolve_it(nights, sent):
    job = nights()
    for tonight in range(23):
        for age in (0, *range(min(tonight, 9), 0, -1)):
            seen = 2 <= tonight - age <= 11 and age >= 8  # the drop shows only once most labels are in
            job.run(tonight - age, *(["gap"] if seen else []), revision=age + 1, labelled=100 * (age + 1))
    assert story(sent) == [("firing", day(2), "gap"), ("resolved", day(13), "gap")]


def test_an_alert_still_resolves_where_labels_become_scarce_for_good(nights, sent):
    job = nights()
    job.run(0, "gap")
    for number in range(1, 9):
        job.run(number, labelled=100)
    assert story(sent)[1:] == [("resolved", day(tracking.THIN_PASSES), "gap")]


def test_an_inconclusive_audit_or_a_failed_run_resolves_nothing(nights):
    job = nights()
    job.run(0, "psi", "gap", "!bad_data")
    job.run(1, "too_few_rows", verdict="inconclusive", rows=8), job.fail(2), job.fail(3, "missing_batch")
    assert set(job.firing()) == {"psi", "gap", "bad_data", "too_few_rows", "failed_audit", "missing_batch"}
    job.recover(4)
    assert job.firing() == []


def test_a_failure_is_sent_once_and_resolved_by_a_rerun_that_finds_nothing_new(nights, sent):
    job = nights()
    job.run(0)
    assert job.fail(0) == job.fail(0) != ()
    job.run(0)
    assert story(sent) == [("firing", day(0), "failed_audit"), ("resolved", day(0), "failed_audit")]


def test_failures_obey_their_rule(nights, sent):
    job = nights(failed_audit=Switch("off"), missing_batch=Switch("warning", for_batches=2))
    assert not job.fail(0) + job.fail(1, "missing_batch")
    assert job.fail(2, "missing_batch")[0].severity == "warning"
    assert len(sent) == 1


@pytest.mark.parametrize("live", [2, 3])
def test_a_backfill_pages_no_one_and_the_next_live_run_does(nights, sent, live):
    job = nights()
    job.fail(0, quiet=True), job.run(1, "psi", quiet=True), job.run(2, "psi", quiet=True), job.run(0)
    assert not sent
    job.run(live, "psi")
    assert story(sent) == [("firing", day(live), "psi")]


def test_a_gap_that_a_backfill_found_is_notified_by_a_live_run_that_has_no_labels(nights, sent):
    nights().run(0, "gap", quiet=True), nights().run(1, labelled=0)
    assert story(sent) == [("firing", day(0), "gap")]


def test_what_no_one_was_notified_is_resolved_in_silence(nights, sent):
    (
        nights().run(0, "psi", quiet=True),
        nights().run(1),
        nights().run(-1, "gap", quiet=True),
        nights().run(2, labelled=0),
    )
    assert (sent, nights().firing()) == ([], [])


def test_an_incident_that_a_backfill_ended_is_closed_by_the_next_live_run(nights, sent):
    nights().run(0, "psi"), nights().run(1, quiet=True)
    assert len(sent) == 1
    nights().run(2)
    assert story(sent)[1:] == [("resolved", day(2), "psi")]


def test_turning_a_rule_off_resolves_its_alert(nights, sent):
    nights(floor={"f1": Levels(0.8)}).run(0, "floor:f1", "gap")
    nights(gap=Levels()).run(1, labelled=0)
    assert story(sent)[1:] == [("resolved", day(1), "floor:f1", "gap")]


def test_a_channel_for_critical_alerts_hears_of_no_warning(tmp_path, sent):
    job = Nights(tmp_path, [Webhook(url="http://127.0.0.1:1", severity="critical")])
    job.run(0, "psi"), job.run(1, "!psi"), job.run(2, "psi"), job.run(3, "psi")
    assert story(sent) == [("firing", day(1), "psi"), ("resolved", day(3), "psi")]


def test_a_new_channel_is_notified_what_is_firing(tmp_path, nights, sent):
    Nights(tmp_path, []).run(0, "psi")
    nights().run(0, "psi")
    assert story(sent) == [("firing", day(0), "psi")]


def test_the_state_stops_growing_and_a_forgotten_batch_pages_no_one(tmp_path, nights, sent, monkeypatch):
    monkeypatch.setattr(tracking, "READINGS_KEPT", 10)
    monkeypatch.setattr(tracking, "EVENTS_KEPT", 10)
    sizes = []
    for number in range(60):
        nights().run(number, *(["psi"] if number % 5 == 0 else []))
        sizes.append((tmp_path / "alerts.json").stat().st_size)
    assert sizes[59] == sizes[39]
    sent.clear()
    nights().run(0, "psi")
    assert not sent


def test_reading_writes_nothing(tmp_path, nights):
    alerts = nights().alerts
    assert (alerts.firing(), alerts.events(), alerts.undelivered(), alerts.deliver()) == ((), (), 0, 0)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "fix"), [('{"format_version": 3, "firing": 1}', "Upgrade"), ('{"fir', "begins afresh")]
)
def test_a_state_that_cannot_be_read_is_named_and_left_alone(tmp_path, nights, text, fix):
    (tmp_path / "alerts.json").write_text(text)
    with pytest.raises(StoreError, match=fix):
        nights().run(0)
    assert (tmp_path / "alerts.json").read_text() == text


steps = st.tuples(st.integers(0, 5), st.sampled_from([[], ["gap"], ["!gap"], None]), st.booleans())


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(steps, max_size=12))
def test_in_any_order_the_channel_ends_up_with_the_truth(nights, sent, history):
    sent.clear()
    with tempfile.TemporaryDirectory() as folder:
        job, judged = Nights(Path(folder), nights().channels), {}
        for revision, (number, alerts, quiet) in enumerate([*history, (6, None, False)], 1):
            details = {"revision": revision, "quiet": quiet, "labelled": 0 if alerts is None else 1000}
            before = len(sent)
            job.run(number, *(alerts or []), **details)
            after = len(sent)
            job.run(number, *(alerts or []), **details)
            assert len(sent) == after == (before if quiet else after)
            judged |= {} if alerts is None else {number: alerts}
            if judged and judged[max(judged)]:
                assert job.firing() == ["gap"]
        assert (bool(sent) and sent[-1].status == "firing") == bool(job.firing())
