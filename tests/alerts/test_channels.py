"""The shape and limits of each HTTP service's messages."""

import json
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shiftwatch.alerts.channels import Channel, PagerDuty, Slack, Webhook, by_name
from shiftwatch.alerts.channels.pagerduty import payload as pagerduty_payload
from shiftwatch.alerts.channels.slack import payload as slack_payload
from shiftwatch.alerts.notification import Notification, annotations_of
from shiftwatch.errors import SettingsError
from shiftwatch.settings import Settings, parse
from tests.alerts.audits import LINK, Nights, audit_of, day
from tests.alerts.receivers import SECRET, PagerDutyReceiver, SlackReceiver, listening

HOSTILE = "<!channel> <http://a.invalid|b> @here *bold* & "


@pytest.fixture
def slack(pauses):
    with listening(SlackReceiver(lambda: time.monotonic() + sum(pauses))) as receiver:
        yield receiver


@pytest.fixture
def pagerduty():
    with listening(PagerDutyReceiver()) as receiver:
        yield receiver


def test_a_webhook_gets_the_verdict_numbers_features_and_link(tmp_path, hook):
    Nights(tmp_path, [Webhook(url=hook.url)]).run(0, "!gap")
    (body,) = hook.accepted
    assert hook.requests[0][2]["Content-Type"] == "application/json"
    wanted = {"job": "churn", "batch": day(0), "status": "firing", "verdict": "shift_harmful", "link": LINK}
    assert body.items() >= wanted.items()
    assert body["alerts"] == [{"rule": "gap", "severity": "critical", "message": "It is age."}]
    assert body["numbers"].items() >= {"expected": 0.82, "observed": 0.75, "shift_auc": 0.71}.items()
    assert body["top_features"] == [{"name": "age", "psi": 0.42, "importance": 0.9}]


def test_slack_gets_the_same_and_at_most_a_message_a_second(tmp_path, slack):
    job = Nights(tmp_path, [Slack(url=slack.url)])
    job.run(0, "psi"), job.run(1, "gap"), job.run(2, "gap")
    assert len(slack.accepted) == len(slack.requests) == 3
    for part in ("shift_harmful", "expected 82.0%", "age (PSI 0.42)", f"<{LINK}|Open the report>"):
        assert part in json.dumps(slack.accepted[0]["blocks"])


def test_slack_is_retried_on_429_and_500(tmp_path, slack):
    slack.script, slack.last = [500], slack.clock() + 0.9
    Nights(tmp_path, [Slack(url=slack.url)]).run(0, "psi")
    assert len(slack.accepted) == 1


def test_users_text_stays_text_in_slack_and_within_its_limits(tmp_path, slack):
    job = Nights(tmp_path, [Slack(url=slack.url)], job=HOSTILE * 4)
    job.run(0, "psi", "gap", "!bad_data", feature=HOSTILE * 500, link="https://a.invalid/x|y><!here>")
    (body,) = slack.accepted
    *texts, link = (block["text"] for block in body["blocks"])
    assert {text["type"] for text in texts} == {"plain_text"}
    assert "<" not in json.dumps([texts, body["text"]])
    assert link["text"] == "<https://a.invalid/x%7Cy%3E%3C!here%3E|Open the report>"


def test_pagerduty_incidents_open_and_close_by_rule_and_subject(tmp_path, pagerduty):
    job = Nights(tmp_path, [PagerDuty(url=pagerduty.url, routing_key=SECRET)])
    pagerduty.script = [429, 500]
    job.run(-1, "psi/a", "psi/b", "gap"), job.run(0, "gap")
    assert {"shiftwatch/churn/psi/a", "shiftwatch/churn/psi/b"} < pagerduty.incidents.keys()
    job.run(1, "!gap")
    ((key, incident),) = pagerduty.incidents.items()
    assert (key, incident["severity"]) == ("shiftwatch/churn/gap", "critical")
    assert incident["custom_details"]["verdict"] == "shift_harmful"
    assert pagerduty.accepted[-1]["links"][0]["href"] == LINK
    job.recover(2)
    assert pagerduty.incidents == {}


def test_a_test_alert_leaves_no_incident_and_no_state(tmp_path, pagerduty, hook):
    job = Nights(tmp_path, [PagerDuty(url=pagerduty.url, routing_key=SECRET), Webhook(url=hook.url, name="ops")])
    assert job.alerts.send_test() == ["pagerduty: test alert sent.", "ops: test alert sent."]
    assert (len(pagerduty.accepted), pagerduty.incidents, len(hook.accepted)) == (2, {}, 1)
    assert not list(tmp_path.iterdir())


texts = st.builds(str.__mul__, st.text(min_size=1, max_size=8) | st.just("<&>"), st.sampled_from([1, 60, 3000]))


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(job=texts, feature=texts, link=texts)
def test_any_text_fits_the_services_limits(job, feature, link):
    audit = audit_of(0, ["psi", "gap", f"floor:{feature}"], feature=feature)
    annotations = annotations_of(audit, feature, f"https://{link}")
    notification = Notification(
        "id", "2026-03-03T02:30:00+00:00", job, "firing", annotations, audit.alerts, audit.alerts
    )
    assert SlackReceiver(time.monotonic).answer(slack_payload(notification)) == 200
    pagerduty = PagerDutyReceiver()
    for event in pagerduty_payload(notification, SECRET):
        event["payload"].pop("custom_details")  # JobAlerts has clipped these texts before they get here
        event["links"] = []
        assert pagerduty.answer(event) == 202
    assert len(pagerduty.incidents) == 3


class Tables(Settings, frozen=True):
    notify: tuple[Channel, ...]


MAIL = {"type": "email", "host": "localhost", "from": "a@example.org", "to": "b@example.org"}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"type": "slack", "url": f"hooks.example.org/{SECRET}"}, "not a web address"),
        ({"type": "slack", "url": f"https://example.org:{SECRET}/"}, "not a web address"),
        ({"type": "webhook", "url": f"https://example.org/{SECRET}\n"}, "not a web address"),
        ({"type": "webhook", "url": "https://example.org", "headers": {"Key": f"{SECRET}\n"}}, "header"),
        ({"type": "webhook", "ulr": SECRET}, "Did you mean 'url'"),
        ({"type": "pagerduty"}, "routing_key"),
        ({"type": "alertmanager", "url": "https://example.org", "labels": {"a-b": "c"}}, "labels"),
        (MAIL | {"to": "b@example.org\nBcc: c@example.org"}, "mail addresses"),
        (MAIL | {"to": []}, "mail addresses"),
        (MAIL | {"password": SECRET}, "both or neither"),
    ],
)
def test_a_wrong_table_names_its_cause_and_no_secret(table, cause):
    with pytest.raises(SettingsError, match=cause) as raised:
        parse({"notify": [table]}, Tables)
    assert SECRET not in str(raised.value)


def test_two_channels_cannot_share_a_name():
    with pytest.raises(SettingsError, match="Two channels"):
        by_name([Slack(url="https://example.org"), Webhook(url="https://example.org", name="slack")])
