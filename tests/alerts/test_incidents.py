"""One incident for each rule and subject, which does not flap, and which people can acknowledge or accept."""

import json
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from shiftwatch.alerts import job_alerts
from shiftwatch.alerts.notification import annotations_of
from shiftwatch.errors import SettingsError
from shiftwatch.results.history import Acknowledgement
from shiftwatch.settings import PsiLevels
from tests.alerts.audits import about, audit_of, day

RELEASED = Path(__file__).parents[1] / "nightly/released/audits/clinic/.state/alerts/alerts.json"
KNOWN = Acknowledgement("ops", "The feed is down", "2999-01-01T00:00:00+00:00")


def story(sent):
    return [(each.status, each.annotations.batch, *(alert.key for alert in each.alerts)) for each in sent]


def live(job, pattern, alert="!bad_data/a"):
    for number, night in enumerate(pattern):
        job.run(number, *{"x": [alert], "w": [alert.lstrip("!")], ".": []}[night])


def test_a_second_fault_is_sent_and_its_message_leads_with_it(nights, sent):
    nights().run(0, "!bad_data/a"), nights().run(1, "!bad_data/a", "!bad_data/b", "gap/f1")
    assert story(sent) == [("firing", day(0), "bad_data/a"), ("firing", day(1), "bad_data/b", "gap/f1")]
    assert (sent[1].annotations.summary, sent[1].annotations.action) == ("It is b.", "Fix b.")
    assert "Still firing: bad_data/a (critical)" in sent[1].paragraphs()


def test_subjects_resolve_one_by_one(nights, sent):
    nights().run(0, "psi/a", "psi/b"), nights().run(1, "psi/b"), nights().run(2, "psi/b")
    assert (story(sent)[1:], nights().firing()) == ([("resolved", day(2), "psi/a")], ["psi/b"])


def test_a_whole_table_that_breaks_is_one_incident_which_hides_no_other(nights, sent):
    many = [f"bad_data/c{number}" for number in range(300)]
    nights().run(0, *many), nights().run(1, *many[5:], "bad_data/other"), nights().recover(2)
    group, other = "bad_data/c0 and 299 more", "bad_data/other"
    assert story(sent) == [("firing", day(0), group), ("firing", day(1), other), ("resolved", day(3), group, other)]


@pytest.mark.parametrize(
    ("pattern", "messages"),
    [
        ("x.x.x.x.x..", "F.........R"),
        ("xwxwxwx..", "F.......R"),
        ("x..x..x..x...", "F.RF........R"),
        ("xxx........xxx..", "F...R......F...R"),
    ],
)
def test_incidents_do_not_flap(nights, sent, pattern, messages):
    live(nights(), pattern)
    wanted = [({"F": "firing", "R": "resolved"}[m], day(n), "bad_data/a") for n, m in enumerate(messages) if m != "."]
    assert story(sent) == wanted


def test_a_written_level_resolves_at_the_first_pass_until_it_has_come_back(nights, sent):
    live(nights(psi=PsiLevels(0.3)), "w.w.w.w..", "psi/a")
    assert [each.annotations.batch for each in sent] == [day(0), day(1), day(2), day(8)]


def test_a_corrected_batch_resolves_its_incident_at_once(nights, sent):
    live(nights(), "xxx"), nights().run(2, revision=2)
    assert story(sent)[1:] == [("resolved", day(2), "bad_data/a")]


def test_a_lasting_finding_is_sent_again_only_with_a_later_onset(nights, sent):
    job = nights()
    job.run(3, "gap/f1", onset=day(1)), job.run(4, "gap/f1", onset=day(0)), job.run(5, "gap/f1", onset=day(1))
    job.alerts.acknowledge(None, None, KNOWN)
    job.run(4, "gap/f1", onset=day(4), revision=2), job.run(6, "gap/f1", onset=day(4))
    assert story(sent) == [("firing", day(3), "gap/f1"), ("firing", day(4), "gap/f1")]
    assert job.alerts.acknowledged() == {}


def test_a_message_leads_with_the_forecast():
    audit = audit_of(0)
    audit = replace(audit, metrics={"accuracy": replace(audit.primary, forecast=about(0.77))})
    assert annotations_of(audit, "", "").figures[0].startswith("Accuracy: forecast 77.0%")


def test_an_acknowledged_incident_speaks_again_when_it_worsens_or_its_time_is_up(nights, sent, monkeypatch):
    job = nights()
    job.run(0, "psi/a", "psi/b", "gap")
    assert [alert.key for alert in job.alerts.acknowledge("psi", None, KNOWN)] == ["psi/a", "psi/b"]
    job.run(1, "!psi/a", "psi/b", "gap")
    assert (
        "psi/b (warning, acknowledged by ops until 2999-01-01 00:00 UTC: The feed is down)" in sent[1].paragraphs()[2]
    )
    monkeypatch.setattr(job_alerts, "timestamp", lambda: KNOWN.until)
    job.run(2, "!psi/a", "psi/b", "gap"), job.run(3, "!psi/a", "psi/b", "gap")
    assert story(sent)[1:] == [("firing", day(1), "psi/a"), ("firing", day(2), "psi/b")]
    with pytest.raises(SettingsError, match="psi/a, psi/b"):
        job.alerts.acknowledge(None, "c", KNOWN)


def test_an_accepted_incident_resolves_and_its_batches_do_not_raise_it_again(nights, sent):
    job = nights()
    job.run(0), job.run(1, "psi/a"), job.run(2, "psi/a", "psi/b")
    job.alerts.accept(None, "a", "ops", "A new unit", (day(2), day(2)))
    assert [alert.key for alert in job.run(2, "psi/a", "psi/b", revision=2)] == job.firing() == ["psi/b"]
    assert story(sent)[2:] == [("resolved", day(2), "psi/a")]
    assert sent[-1].annotations.summary == "Accepted by ops: A new unit."
    (span,) = job.alerts.accepted()
    assert (span.rule, span.subjects, span.first, span.last) == ("psi", ("a",), day(1), day(2))


def test_incidents_of_format_1_go_on_under_their_keys_and_hide_no_new_fault(tmp_path, nights, sent):
    shutil.copy(RELEASED, tmp_path)
    job, lasting = nights(), ("!bad_data/ward", "psi/age", "!gap/accuracy")
    job.alerts.deliver(), sent.clear()
    job.run(1, *lasting), job.run(2, *lasting, "!bad_data/age"), job.recover(3)
    job.run(1, *lasting, revision=2)
    assert story(sent) == [
        ("resolved", day(2), "unknown_share"),
        ("firing", day(2), "bad_data/age"),
        ("resolved", day(4), "bad_data", "bad_data/age", "gap", "psi"),
    ]
    assert json.loads((tmp_path / "alerts.json").read_text())["format_version"] == 2
