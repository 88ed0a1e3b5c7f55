"""Slack's incoming webhooks."""

import html
import re
import time

from shiftwatch.alerts import retry
from shiftwatch.alerts.channels.base import Endpoint, Json
from shiftwatch.alerts.notification import Notification, clip

LONGEST_HEADER = 150  # Slack's limit
LONGEST_SECTION = 2000  # the limit is 3,000, but Slack also refuses about 13,000 in all
SECONDS_BETWEEN_POSTS = 1.0  # Slack's rate limit
_free_at: dict[str, float] = {}


class Slack(Endpoint, frozen=True, kw_only=True, tag="slack"):
    def send(self, notification: Notification) -> None:
        retry.pause(max(_free_at.get(self.url, 0) - time.monotonic(), 0))
        self.post(payload(notification))
        _free_at[self.url] = time.monotonic() + SECONDS_BETWEEN_POSTS


def payload(notification: Notification) -> Json:
    """Users' text goes in plain_text, where Slack reads no markup, mention or link."""
    blocks = [{"type": "header", "text": _plain(notification.title, LONGEST_HEADER)}]
    blocks += [{"type": "section", "text": _plain(text, LONGEST_SECTION)} for text in notification.paragraphs()]
    if address := notification.web_link:
        link = {"type": "mrkdwn", "text": f"<{html.escape(address, quote=False)}|Open the report>", "verbatim": True}
        blocks.append({"type": "section", "text": link})
    elif notification.annotations.link:
        blocks.append({"type": "section", "text": _plain(f"Report: {notification.annotations.link}", LONGEST_SECTION)})
    preview = _escaped(f"{notification.title}. {notification.annotations.summary}", LONGEST_SECTION)
    return {"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _plain(text: str, most: int) -> Json:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    """
    >>> _escaped("<!channel>", 30), _escaped("<<<<", 9)
    ('&lt;!channel&gt;', '&lt;...')
    """
    return re.sub(r"&\w*(?=\.\.\.\Z)", "", clip(html.escape(text, quote=False), most))
