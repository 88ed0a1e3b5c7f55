"""The manual names every rule, key, verdict and gauge, and its examples are real."""

import json
import re
import tomllib
from pathlib import Path
from typing import get_args

import msgspec

from shiftwatch.alerts.channels import Channel, webhook
from shiftwatch.alerts.notification import Notification, annotations_of
from shiftwatch.nightly.job import JobFile
from shiftwatch.results.audit import VerdictCode
from shiftwatch.server.prometheus import GAUGES
from shiftwatch.settings import AlertRules, Levels, parse
from tests.alerts.audits import audit_of

ROOT = Path(__file__).parents[2]
ALERTS, OPERATIONS, RUNBOOK = ((ROOT / f"docs/{name}.md").read_text() for name in ("alerts", "operations", "runbook"))


def example(language):
    return re.search(rf"```{language}\n(.*?)```", ALERTS, re.DOTALL)[1]


def test_every_rule_has_its_defaults_and_a_runbook_entry():
    for name, rule in msgspec.structs.asdict(AlertRules()).items():
        cells = re.search(rf"^\| `{name}[`.].*", ALERTS, re.MULTILINE)[0].split("|")[2:4]
        if isinstance(rule, Levels):
            assert [float(cell) if cell.strip() else None for cell in cells] == [rule.warning, rule.critical]
        elif name != "floor":
            assert cells[0].strip() == rule.severity
        assert f"\n| `{name}" in RUNBOOK


def test_every_verdict_and_prometheus_alert_has_a_runbook_entry():
    alerts = re.findall(r"alert: (\w+)", (ROOT / "deploy/prometheus/rules.yml").read_text())
    entries = [f"### `{code}`" for code in get_args(VerdictCode)] + [f"\n| `{name}`" for name in alerts]
    assert [entry for entry in entries if entry not in RUNBOOK] == []


def test_every_channel_key_and_gauge_is_described():
    keys = {key for channel in get_args(Channel) for key in channel.__struct_encode_fields__}
    assert [key for key in keys if f"`{key}`" not in ALERTS] == []
    assert [name for name in GAUGES if f"`{name}`" not in OPERATIONS] == []


def test_the_examples_are_real():
    keys = tomllib.loads(example("toml").replace("${SLACK_URL}", "https://example.org"))
    job = parse(keys | {"name": "a", "source": {"validation": "v", "production": "p"}}, JobFile)
    assert [channel.kind for channel in job.notify] == ["slack", "pagerduty"]
    sent = webhook.payload(Notification("", "", "", "firing", annotations_of(audit_of(0), "", ""), (), ()))
    shown = json.loads(example("json"))
    assert (shown.keys(), shown["numbers"].keys()) == (sent.keys(), sent["numbers"].keys())
