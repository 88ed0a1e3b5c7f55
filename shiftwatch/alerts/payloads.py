"""A notice in the JSON that each service takes, within that service's limits."""

import html
import re
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from shiftwatch.alerts.channels import Alertmanager
from shiftwatch.alerts.notice import Notice, clip
from shiftwatch.results.audit import Alert

Json = dict[str, Any]
WEBHOOK_VERSION = 1
SLACK_HEADER = 150
SLACK_SECTION = 2000  # the limit is 3,000, but Slack also refuses about 13,000 in all
PAGERDUTY_SUMMARY = 1024
PAGERDUTY_KEY = 255


def webhook(notice: Notice) -> Json:
    payload: Json = msgspec.to_builtins(notice)
    brief = payload.pop("brief")
    del brief["figures"]
    return {"format_version": WEBHOOK_VERSION, **payload, **brief, "severity": notice.severity, "title": notice.title}


def slack(notice: Notice) -> Json:
    """Users' text goes in plain_text, where Slack reads no markup, mention or link."""
    blocks = [{"type": "header", "text": _plain(notice.title, SLACK_HEADER)}]
    blocks += [{"type": "section", "text": _plain(text, SLACK_SECTION)} for text in notice.paragraphs()]
    if address := _web_address(notice):
        link = {"type": "mrkdwn", "text": f"<{html.escape(address, quote=False)}|Open the report>", "verbatim": True}
        blocks.append({"type": "section", "text": link})
    elif notice.brief.link:
        blocks.append({"type": "section", "text": _plain(f"Report: {notice.brief.link}", SLACK_SECTION)})
    preview = _escaped(f"{notice.title}. {notice.brief.summary}", SLACK_SECTION)
    return {"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _plain(text: str, most: int) -> Json:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    """
    >>> _escaped("<!channel>", 30), _escaped("<<<<", 9)
    ('&lt;!channel&gt;', '&lt;...')
    """
    return re.sub(r"&\w*(?=\.\.\.\Z)", "", clip(html.escape(text, quote=False), most))


def _web_address(notice: Notice) -> str | None:
    address = quote(notice.brief.link, safe="%/:?#[]@!$&'()*+,;=")
    return address if address.startswith(("http://", "https://")) and len(address) < SLACK_SECTION else None


def pagerduty(notice: Notice, routing_key: str) -> list[Json]:
    """An incident for each rule, so that one which is acknowledged cannot hide the next."""
    events = []
    for alert in notice.alerts:
        event: Json = {"routing_key": routing_key, "dedup_key": _dedup_key(notice.job, alert.rule)}
        events.append(event | ({"event_action": "resolve"} if notice.status == "resolved" else _trigger(notice, alert)))
    return events


def _dedup_key(job: str, rule: str) -> str:
    key = f"shiftwatch/{job}/{rule}"
    return key if len(key.encode()) <= PAGERDUTY_KEY else f"shiftwatch/{sha256(key.encode()).hexdigest()}"


def _trigger(notice: Notice, alert: Alert) -> Json:
    address = _web_address(notice)
    return {
        "event_action": "trigger",
        "client": "shiftwatch",
        "links": [{"href": address, "text": "Open the report"}] if address else [],
        "payload": {
            "summary": clip(f"{notice.job} {notice.brief.batch}: {notice.line(alert)}", PAGERDUTY_SUMMARY),
            "source": clip(notice.job, PAGERDUTY_KEY),
            "severity": alert.severity,
            "timestamp": notice.at,
            "class": clip(alert.rule, PAGERDUTY_KEY),
            "custom_details": webhook(notice),
        },
    }


def alertmanager(notice: Notice, channel: Alertmanager) -> list[Json]:
    """Severity is a label, and so part of an alert's identity: each message also ends the other severity."""
    held_until = (datetime.now(UTC) + timedelta(days=channel.hold_days)).isoformat(timespec="seconds")
    # In the past even for a receiver whose clock is behind ours.
    started = (datetime.fromisoformat(notice.at) - timedelta(minutes=1)).isoformat()
    posts = []
    for alert in notice.alerts:
        for severity in ("warning", "critical"):
            active = notice.status == "firing" and severity == alert.severity
            labels = {"alertname": "Shiftwatch", "job": notice.job, "rule": alert.rule, "severity": severity}
            posts.append(
                {
                    "labels": channel.labels | labels,
                    "annotations": _annotations(notice, alert),
                    "startsAt": started if active else notice.at,
                    "endsAt": held_until if active else notice.at,
                    "generatorURL": _web_address(notice) or "",
                }
            )
    return posts


def _annotations(notice: Notice, alert: Alert) -> dict[str, str]:
    return {
        "summary": notice.line(alert),
        "description": "\n\n".join(replace(notice, alerts=(alert,)).paragraphs()),
        "batch": notice.brief.batch,
        "verdict": notice.brief.verdict or "none",
        "link": notice.brief.link,
    }
